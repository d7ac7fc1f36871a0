"""The logins that the Kubernetes client reads for us: a pod's, and a kubeconfig's plain ones."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kubernetes import client, config

from reconciler.base.errors import RaydriftError
from reconciler.kube.kubeconfig import Entry, unusable
from reconciler.kube.login import Login

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_REREAD_SECONDS = 60  # a token in a file may be replaced at any time
_LOGIN_KEYS = ("auth-provider", "token", "username", "password")


def pod_login() -> tuple[str, Callable[[], Login]]:
    """The API server's URL, and what gives the token as the kubelet rotates it."""
    configuration = client.Configuration()

    def log_in() -> Login:
        try:
            config.load_incluster_config(configuration, try_refresh_token=False)
        except (config.ConfigException, OSError):
            raise no_service_account() from None
        return _login(configuration)

    log_in()
    return configuration.host, log_in


def no_service_account() -> RaydriftError:
    return RaydriftError(
        "The pod has no usable service account credentials; set automountServiceAccountToken: true."
    )


def plain_login(user: Entry) -> Login:
    """A token, a token file, a password or the old `gcp` provider."""
    settings = {key: user.settings[key] for key in _LOGIN_KEYS if user.settings.get(key)}
    if user.settings.get("tokenFile") and "token" not in settings:
        settings["tokenFile"] = str(user.path("tokenFile"))
    # The client is shown no certificate, since it would copy each into a temporary folder.
    only_the_login = {
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": {}}],
        "users": [{"name": "only", "user": settings}],
    }
    configuration = client.Configuration()
    try:
        config.load_kube_config_from_dict(only_the_login, "only", configuration)
    except config.ConfigException:
        raise unusable(user.file, "its auth-provider failed") from None
    return _login(configuration)


def _login(configuration: Any) -> Login:  # noqa: ANN401 - the client is untyped
    header = configuration.get_api_key_with_prefix("BearerToken") or ""
    return Login(header.strip(), time.time() + _REREAD_SECONDS)
