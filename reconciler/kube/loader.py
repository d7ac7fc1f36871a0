"""Logs in through the Kubernetes client, as a pod or with a kubeconfig's context."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path

from kubernetes import config
from kubernetes.config import kube_config

from reconciler.base.errors import RaydriftError
from reconciler.kube.kubeconfig import Context, Entry, read_pem, unusable
from reconciler.kube.plugin import run_plugin
from reconciler.net.http import Configuration, new_configuration
from reconciler.net.tls import Certificate

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_REREAD_SECONDS = 60  # a token in a file may be replaced at any time
# All that the client is shown. It would copy an embedded key into a temporary file.
_CLUSTER_SETTINGS = ("server", "insecure-skip-tls-verify", "tls-server-name", "proxy-url")
_TOKEN_SETTINGS = ("auth-provider", "token", "tokenFile")
_PASSWORD_SETTINGS = ("username", "password")


@dataclass(frozen=True, slots=True)
class Login:
    configuration: Configuration = field(repr=False)
    expires: float  # Unix time
    certificate: Certificate | None = None

    @property
    def authorization(self) -> str:
        """The value of the Authorization header.

        The client's own hook would log in again for each request in a token's last minutes.
        """
        header = str(self.configuration.api_key.get("BearerToken", "")).strip()
        if not (header.isascii() and header.isprintable()):  # urllib3's complaint would quote it
            raise RaydriftError("The token has characters that no token has; renew it.")
        return header


def pod_login() -> Login:
    configuration = new_configuration()
    try:
        config.load_incluster_config(configuration, try_refresh_token=False)
    except (config.ConfigException, OSError):
        raise RaydriftError(
            "The pod has no usable service account credentials; "
            "set automountServiceAccountToken: true."
        ) from None
    return Login(configuration, time.time() + _REREAD_SECONDS)


def kubeconfig_login(context: Context) -> Login:
    has_plugin = bool(context.user.settings.get("exec"))  # it outranks a password, but no token
    user_settings = _TOKEN_SETTINGS if has_plugin else _TOKEN_SETTINGS + _PASSWORD_SETTINGS
    configuration, expires = _load(context, user_settings)
    certificate = None
    if has_plugin and not configuration.api_key:
        granted = run_plugin(context)
        certificate, expires = granted.certificate, min(expires, granted.expires)
        if granted.token:
            configuration.api_key["BearerToken"] = f"Bearer {granted.token}"
    if configuration.host.startswith("https"):
        if ca := read_pem(context.cluster, "certificate-authority"):
            configuration.ca_cert_data = ca.decode("ascii", "ignore")  # comments may be any text
        certificate = certificate or _own_certificate(context.user)
    return Login(configuration, expires, certificate)


def _load(context: Context, user_settings: tuple[str, ...]) -> tuple[Configuration, float]:
    """Has the client load the context. Returns its configuration, and when the login expires."""
    only_this_context = {
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [_node("cluster", context.cluster, _CLUSTER_SETTINGS)],
        "users": [_node("user", context.user, user_settings)],
    }
    configuration = new_configuration()
    loader = kube_config.KubeConfigLoader(only_this_context, "only", config_base_path=None)
    try:
        loader.load_and_set(configuration)
    except config.ConfigException:
        raise unusable(context.user.file, "its auth-provider failed") from None
    if expiry := getattr(loader, "expiry", None):
        return configuration, expiry.timestamp()
    from_a_file = "tokenFile" in context.user.settings
    return configuration, time.time() + _REREAD_SECONDS if from_a_file else math.inf


def _node(kind: str, entry: Entry, settings: tuple[str, ...]) -> object:
    """Wraps an entry for the client, with only these settings. Relative paths start at its file."""
    given = {key: entry.settings[key] for key in settings if entry.settings.get(key)}
    return kube_config.ConfigNode(kind, {"name": "only", kind: given}, str(entry.file))


def _own_certificate(user: Entry) -> Certificate | None:
    chain, key = read_pem(user, "client-certificate"), read_pem(user, "client-key")
    return Certificate(chain, key or chain) if chain else None  # one file may hold both
