"""One HTTP exchange with the API server, as the right user.

The Kubernetes client's generated APIs and models are skipped: they cost seconds to import and fill.
"""

import json
import threading
import time
from dataclasses import dataclass, replace

from urllib3 import HTTPHeaderDict

from reconciler.base.deadline import Deadline
from reconciler.base.errors import RaydriftError
from reconciler.kube.clock import ServerClock
from reconciler.kube.credentials import Credentials
from reconciler.kube.login import Login
from reconciler.net.http import HttpClient, Request, Response, SilenceError, Wording
from reconciler.net.pool import address_of

_GO_ESCAPES = {ord(char): f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"}


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    body: bytes
    retry_after: str | None


class Transport:
    def __init__(self, credentials: Credentials) -> None:
        self.clock = ServerClock()
        self._credentials = credentials
        self._wording = Wording(
            f"the API server at {address_of(credentials.server.url)}",
            if_unreachable="check the address, the network and any NetworkPolicy",
            if_untrusted="check the server address and its CA",
        )
        self._lock = threading.Lock()
        self._client: HttpClient | None = None
        self._certificate: bytes | None = None  # the plugin's, which `_client` shows
        self._silences: dict[str, int] = {}  # how many in a row, for each target

    def authenticate(self) -> None:
        """Renew the login now if it is nearly due, so that the next requests need not wait."""
        self._credentials.renew_if_nearly_due()

    def send(  # noqa: PLR0913 - the parts of one request
        self,
        method: str,
        target: str,
        body: object,
        content_type: str | None,
        deadline: Deadline,
        *,
        patience: float | None = None,
        accept: str = "application/json",
        most_bytes: int | None = None,
    ) -> Reply:
        """`patience` is how many seconds the server may stay silent."""
        login = self._credentials.login()
        headers = self._headers(login, {"Accept": accept})
        if content_type:
            headers["Content-Type"] = content_type
        encoded = None if body is None else _encode(body)
        request = Request(method, target, headers, encoded, most_bytes)
        silences = self._silences.pop(target, 0)
        if patience is None:
            patience = _default_patience(deadline, silences)
        sent = time.time()
        try:
            response = self._client_for(login).exchange(request, deadline, patience)
        except SilenceError:
            self._silences[target] = silences + 1
            raise
        self.clock.adjust(response.headers.get("Date"), sent)
        return self._reply(response, login)

    def listen(
        self, target: str, protocol: str, deadline: Deadline, patience: float, most_bytes: int
    ) -> list[bytes] | Reply:
        """The messages of a WebSocket, or the reply that refuses it."""
        from reconciler.net import websocket  # few runs need its library

        login = self._credentials.login()
        headers = self._headers(login, websocket.upgrade_headers(protocol))
        request = Request("GET", target, headers, None, most_bytes)
        heard = websocket.listen(self._client_for(login), request, deadline, patience)
        return self._reply(heard, login) if isinstance(heard, Response) else heard

    def _headers(self, login: Login, own: dict[str, str]) -> HTTPHeaderDict:
        headers = HTTPHeaderDict(self._credentials.impersonation, **own)
        if login.authorization:
            headers["Authorization"] = login.authorization
        return headers

    def _reply(self, response: Response, login: Login) -> Reply:
        if response.status == 401:
            self._credentials.refused(login)
        return Reply(response.status, response.body, response.headers.get("Retry-After"))

    def _client_for(self, login: Login) -> HttpClient:
        """A connection keeps the certificate that it began with, so a new one needs a new pool."""
        with self._lock:
            if not self._client or login.certificate != self._certificate:
                server = self._credentials.server
                if login.certificate:
                    tls = replace(server.tls, certificate=login.certificate, key=login.key)
                    server = replace(server, tls=tls)
                try:
                    self._client = HttpClient(server, self._wording)
                except OSError:
                    raise RaydriftError(
                        "The client certificate or its key is not valid; log in again."
                    ) from None
                self._certificate = login.certificate
            return self._client


def _default_patience(deadline: Deadline, silences: int) -> float:
    """A third of the time, so that a request that hangs can be tried again.

    It doubles with each silence, since the server may only be slow to begin a large list.
    """
    return min(max(2.0, deadline.length / 3), 30.0) * 2.0**silences


def _encode(body: object) -> bytes:
    """Spelled as Go spells it: the API server compares the bytes of a JSON Patch's `test`."""
    return json.dumps(body, ensure_ascii=False).translate(_GO_ESCAPES).encode()
