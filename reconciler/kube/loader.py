"""The Kubernetes client's own logins, corrected where they would silently do the wrong thing."""

import functools
import math
import os
import sys
import time
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

from kubernetes import config
from kubernetes.config import exec_provider, kube_config

from reconciler.base.errors import RaydriftError
from reconciler.kube.kubeconfig import MISSHAPEN, Context, Entry, Settings, unusable
from reconciler.net.http import Configuration, new_configuration

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_REREAD_SECONDS = 60  # a token in a file may be replaced at any time


@dataclass(frozen=True, slots=True)
class Login:
    configuration: Configuration = field(repr=False)
    expires: float  # Unix time

    @property
    def authorization(self) -> str:
        """Not through the client's hook, which in its last minutes logs in for each request."""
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
    only_this_context = {
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [_node("cluster", context.cluster)],
        "users": [_node("user", context.user)],
    }
    configuration = new_configuration()
    loader = _Loader(only_this_context, "only", config_base_path=None)
    try:
        loader.load_and_set(configuration)
    except config.ConfigException as error:
        is_missing = str(error).startswith("File does not exist")  # its "name" may be a key
        flaw = "a certificate or key file is missing" if is_missing else "its auth-provider failed"
        raise unusable(context.user.file, flaw) from None
    if expiry := getattr(loader, "expiry", None):
        return Login(configuration, expiry.timestamp())
    from_a_file = "tokenFile" in context.user.settings
    return Login(configuration, time.time() + _REREAD_SECONDS if from_a_file else math.inf)


def _node(kind: str, entry: Entry) -> object:
    """It keeps the entry's file, at whose folder relative paths start."""
    given = {key: value for key, value in entry.settings.items() if value}
    return kube_config.ConfigNode(kind, {"name": "only", kind: given}, str(entry.file))


class _Loader(kube_config.KubeConfigLoader):  # type: ignore[misc]
    def _load_from_exec_plugin(self) -> bool:
        """The client's own goes on as an anonymous user if the plugin fails, and drops a
        certificate that comes with a token."""
        if "exec" not in self._user:
            return False
        folder = self._get_base_path(self._cluster.path)
        ca = kube_config.FileOrData(self._cluster, "certificate-authority", file_base_path=folder)
        described = self._cluster.value | {"certificate-authority-data": ca.as_data()}
        cluster = kube_config.ConfigNode("cluster", described)
        try:
            plugin = exec_provider.ExecProvider(
                self._user["exec"], self._get_base_path(self._user.path), cluster
            )
            self._take_from_plugin(plugin.run())
        except (config.ConfigException, OSError, *MISSHAPEN):
            raise RaydriftError(
                "The kubeconfig's credential plugin failed; log in again, and run "
                "`kubectl get rayservices` to see its own message."
            ) from None
        return True

    def _take_from_plugin(self, status: Settings) -> None:
        if token := status.get("token"):
            self.token = f"Bearer {token}"
        if status.get("clientCertificateData") or not token:
            pair = status["clientCertificateData"], status["clientKeyData"]
            self.cert_file, self.key_file = map(kube_config._create_temp_file_with_content, pair)
        if expiry := status.get("expirationTimestamp"):
            self.expiry = datetime.fromisoformat(expiry)


@functools.cache
def _file_in_memory(content: str | bytes, *_: object, **__: object) -> str:
    memory = os.memfd_create("pem")
    os.write(memory, content.encode() if isinstance(content, str) else content)
    return f"/proc/self/fd/{memory}"


# The client copies embedded keys into temporary files, which a killed run would leave behind.
if hasattr(os, "memfd_create"):
    kube_config._create_temp_file_with_content = _file_in_memory
# It hides a plugin's prompt unless stdout is a terminal, so `raydrift adopt | kubectl` would hang.
exec_provider.sys = SimpleNamespace(**vars(sys) | {"stdout": sys.stderr})
