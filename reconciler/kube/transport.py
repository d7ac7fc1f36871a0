"""One request to the API server, as the right user.

It uses the client's `call_api`, because its generated APIs take seconds and 80 MiB to import.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from urllib3 import HTTPHeaderDict

from reconciler.base.deadline import Deadline
from reconciler.base.errors import RaydriftError
from reconciler.kube.clock import ServerClock
from reconciler.kube.credentials import Credentials
from reconciler.kube.loader import Login
from reconciler.net.failures import Wording
from reconciler.net.http import HttpClient, Reply, Request
from reconciler.net.proxy import address_of, proxy_for
from reconciler.net.tls import Certificate


class Transport:
    def __init__(self, credentials: Credentials) -> None:
        self.clock = ServerClock()
        self._credentials = credentials
        self._lock = threading.Lock()
        # By client certificate: a connection keeps the one that it began with.
        self._clients: dict[Certificate | None, HttpClient] = {}

    def authenticate(self) -> None:
        """Renew the login now if it is nearly due, so that the next requests need not wait."""
        self._credentials.login(early=True)

    @contextmanager
    def open(
        self, request: Request, deadline: Deadline, patience: float | None = None
    ) -> Iterator[Reply]:
        """Sends a request and yields the reply. The server may be silent for `patience` s."""
        login = self._credentials.login()
        headers = HTTPHeaderDict(self._credentials.impersonation, **request.headers)
        if authorization := login.authorization:
            headers["Authorization"] = authorization
        request, growing = replace(request, headers=headers), patience is None
        # By default a third of the time, so that a request that hangs can be tried again.
        patience = patience or min(max(2.0, deadline.length / 3), 30.0)
        client, sent = self._client_for(login), time.time()
        with client.open(request, deadline, patience, growing=growing) as reply:
            self.clock.adjust(reply.headers.get("Date"), sent)
            if reply.status == 401:
                self._credentials.refused(login)
            yield reply

    def _client_for(self, login: Login) -> HttpClient:
        with self._lock:
            if login.certificate not in self._clients:
                self._clients[login.certificate] = _new_client(login)
            return self._clients[login.certificate]


def _new_client(login: Login) -> HttpClient:
    configuration = login.configuration
    fallback = os.environ.get("ALL_PROXY") or os.environ.get("all_proxy", "")  # noqa: SIM112
    environment = {"http_proxy": fallback, "https_proxy": fallback, **os.environ}
    # A kubeconfig's proxy-url is used whatever NO_PROXY says, and for loopback too.
    configuration.proxy = configuration.proxy or proxy_for(configuration.host, environment)
    wording = Wording(
        f"the API server at {address_of(configuration.host)}",
        if_unreachable="check the address, the network and any NetworkPolicy",
        if_untrusted="check the server address and its CA",
    )
    try:
        return HttpClient(configuration, wording, login.certificate)
    except OSError:
        raise RaydriftError(
            "A CA, a client certificate or its key is not valid; check the kubeconfig, "
            "or log in again."
        ) from None
