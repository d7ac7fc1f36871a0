"""Finds the server and credentials the way kubectl does, and renews them in time."""

import os
import ssl
import threading
import time
from collections.abc import Callable
from functools import partial
from urllib.parse import urlsplit

from reconciler.base.errors import RaydriftError
from reconciler.kube import client_logins
from reconciler.kube.impersonation import Headers, impersonation_headers
from reconciler.kube.kubeconfig import (
    MISSHAPEN,
    Context,
    choose_context,
    read_kubeconfigs,
    unusable,
)
from reconciler.kube.login import Login
from reconciler.net.http import Server
from reconciler.net.proxy import proxy_for
from reconciler.net.tls import Tls

_RENEW_EARLY_SECONDS = 10  # for the request's way, and a clock that is slightly off
_LEAST_USE_SECONDS = 15  # a plugin may hand out one expiring token again and again
_NEARLY_DUE_SECONDS = 5  # enough for a read and the patch that rests on it


class Credentials:
    def __init__(
        self,
        server: Server,
        namespace: str,
        log_in: Callable[[], Login],
        impersonation: Headers = (),
    ) -> None:
        self.server = server
        self.namespace = namespace  # the context's or the pod's
        self.impersonation = impersonation
        self._log_in = log_in
        self._lock = threading.Lock()
        self._renew()

    def login(self) -> Login:
        self._renew_if_due(within=0)
        return self._login

    def renew_if_nearly_due(self) -> None:
        self._renew_if_due(within=_NEARLY_DUE_SECONDS)

    def refused(self, login: Login) -> None:
        """The server answered 401. If that is because the login has expired, stop using it."""
        if login is self._login and login.expires <= time.time():
            self._renew_at = 0.0

    def _renew_if_due(self, within: float) -> None:
        if time.time() + within >= self._renew_at:
            with self._lock:
                if time.time() + within >= self._renew_at:  # unless another thread just did
                    self._renew()

    def _renew(self) -> None:
        self._login = self._log_in()
        self._renew_at = max(
            self._login.expires - _RENEW_EARLY_SECONDS, time.time() + _LEAST_USE_SECONDS
        )


def load_credentials(kubeconfig: str | None, context: str | None) -> Credentials:
    if documents := read_kubeconfigs(kubeconfig):
        files = os.pathsep.join(map(str, documents))
        try:
            return _from_context(choose_context(documents, context))
        except ssl.SSLError:
            raise unusable(files, "a certificate or key is not valid") from None
        except OSError as error:
            raise unusable(files, str(error.strerror)) from None
        except MISSHAPEN:
            raise unusable(files, "it is incomplete") from None
    if context or "KUBERNETES_SERVICE_HOST" not in os.environ:
        raise RaydriftError(
            "No Kubernetes credentials were found; pass --kubeconfig, set KUBECONFIG, "
            "or run in a pod with a service account."
        )
    return _from_pod()


def _from_pod() -> Credentials:
    url, log_in = client_logins.pod_login()
    tls = Tls(ca=client_logins.SERVICE_ACCOUNT / "ca.crt")
    file = client_logins.SERVICE_ACCOUNT / "namespace"
    try:
        namespace = file.read_text().strip() if file.exists() else "default"
        tls.context()  # to fail here, where the cure is known
    except OSError:
        raise client_logins.no_service_account() from None
    return Credentials(Server(url, tls, _environment_proxy(url)), namespace, log_in)


def _from_context(context: Context) -> Credentials:
    cluster, user = context.cluster, context.user
    url = cluster.settings["server"]
    parts = urlsplit(url)
    if parts.scheme not in {"http", "https"} or not parts.hostname or parts.port == 0:
        raise unusable(cluster.file, "its server must look like https://host:6443")
    tls = Tls()
    if parts.scheme == "https":
        tls = Tls(
            ca=cluster.pem("certificate-authority"),
            certificate=user.pem("client-certificate"),
            key=user.pem("client-key"),
            server_name=cluster.settings.get("tls-server-name") or None,
            verify=not cluster.settings.get("insecure-skip-tls-verify"),
        )
        if tls.ca or tls.certificate:
            tls.context()  # to fail here, where the file is known
    # proxy-url is used whatever NO_PROXY says, and for loopback too.
    server = Server(url, tls, cluster.settings.get("proxy-url") or _environment_proxy(url))
    impersonation = impersonation_headers(user)
    return Credentials(server, context.namespace, _login_method(context), impersonation)


def _environment_proxy(url: str) -> str | None:
    """kubectl ignores ALL_PROXY, but installations of raydrift may depend on it."""
    fallback = os.environ.get("ALL_PROXY") or os.environ.get("all_proxy", "")  # noqa: SIM112
    return proxy_for(url, {"http_proxy": fallback, "https_proxy": fallback, **os.environ})


def _login_method(context: Context) -> Callable[[], Login]:
    """The rarer methods are imported only by the runs that use them."""
    settings = context.user.settings
    provider = (settings.get("auth-provider") or {}).get("name")
    if provider == "oidc":
        from reconciler.kube.oidc import OidcLogin

        return OidcLogin(context.user)
    has_token = provider == "gcp" or settings.get("token") or settings.get("tokenFile")
    if settings.get("exec") and not has_token:
        from reconciler.kube.plugin import plugin_login

        return partial(plugin_login, context.user, context.cluster)
    return partial(client_logins.plain_login, context.user)
