"""Finds the server and the login the way kubectl does, and renews the login in time."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from reconciler.base.errors import RaydriftError
from reconciler.kube import loader
from reconciler.kube.impersonation import Headers, impersonation_headers
from reconciler.kube.kubeconfig import (
    MISSHAPEN,
    Context,
    choose_context,
    read_kubeconfigs,
    unusable,
)
from reconciler.kube.loader import Login
from reconciler.kube.oidc import oidc_login

_RENEW_EARLY_SECONDS = 5  # for the request's way, and a clock that is slightly off
_NEARLY_DUE_SECONDS = 4  # enough for a read and the patch that rests on it
_LEAST_USE_SECONDS = 15  # a plugin may hand out one expiring token again and again


class Credentials:
    def __init__(
        self, log_in: Callable[[], Login], namespace: str, impersonation: Headers = ()
    ) -> None:
        self.namespace = namespace  # the context's or the pod's
        self.impersonation = impersonation
        self._log_in = log_in
        self._lock = threading.Lock()
        self._renew_at = 0.0
        self.login()

    def login(self, *, early: bool = False) -> Login:
        """Returns the login, renewed if it is due. With `early`, also if it is nearly due."""
        with self._lock:
            if time.time() + early * _NEARLY_DUE_SECONDS >= self._renew_at:
                self._login = self._log_in()
                due = self._login.expires - _RENEW_EARLY_SECONDS
                is_new = due > time.time() + _NEARLY_DUE_SECONDS
                self._renew_at = due if is_new else time.time() + _LEAST_USE_SECONDS
            return self._login

    def refused(self, login: Login) -> None:
        """Handles a 401 by having the login renewed, if it has expired."""
        if login is self._login and login.expires <= time.time():
            self._renew_at = 0.0


def load_credentials(kubeconfig: str | None, context: str | None) -> Credentials:
    if documents := read_kubeconfigs(kubeconfig):
        files = os.pathsep.join(map(str, documents))
        try:
            return _from_context(choose_context(documents, context), list(documents))
        except OSError as error:
            raise unusable(files, str(error.strerror)) from None
        except MISSHAPEN:
            raise unusable(files, "it is incomplete") from None
    if context or "KUBERNETES_SERVICE_HOST" not in os.environ:
        raise RaydriftError(
            "No Kubernetes credentials were found; pass --kubeconfig, set KUBECONFIG, "
            "or run in a pod with a service account."
        )
    file = loader.SERVICE_ACCOUNT / "namespace"
    return Credentials(loader.pod_login, file.read_text().strip() if file.exists() else "default")


def _from_context(context: Context, files: Sequence[Path]) -> Credentials:
    server = urlsplit(context.cluster.settings["server"])
    if server.scheme not in {"http", "https"} or not server.hostname or server.port == 0:
        raise unusable(context.cluster.file, "its server must look like https://host:6443")
    log_in = partial(loader.kubeconfig_login, context)
    if (context.user.settings.get("auth-provider") or {}).get("name") == "oidc":
        log_in = partial(oidc_login, context, files)
    return Credentials(log_in, context.namespace, impersonation_headers(context.user))
