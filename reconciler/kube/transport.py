"""One HTTP exchange over the Kubernetes client's connections, bounded in time."""

import json
import ssl
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

import urllib3
from kubernetes.client import Configuration, rest

from reconciler import __version__
from reconciler.deadline import Deadline
from reconciler.errors import RaydriftError, TransientError
from reconciler.kube.credentials import Credentials
from reconciler.text import printable

_CONNECTIONS = 32  # more than are ever in use, so that none is thrown away
_CHUNK_BYTES = 1 << 20
_GO_ESCAPES = {ord(char): f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"}
_HEADERS = {
    "Accept": "application/json",
    "Accept-Encoding": "gzip",
    "User-Agent": f"raydrift/{__version__}",
}


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    body: bytes
    retry_after: str | None


class Transport:
    """Skips the client's generated APIs and models, which cost seconds to import and to fill."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        server = credentials.server
        self._address = urlsplit(server.url).netloc.rpartition("@")[2]
        configuration = Configuration(host=server.url.rstrip("/"), proxy=server.proxy)
        configuration.verify_ssl = server.tls.verify
        configuration.tls_server_name = server.tls.server_name
        configuration.retries = False
        configuration.connection_pool_maxsize = _CONNECTIONS
        self._host = configuration.host
        self._connections = rest.RESTClientObject(configuration).pool_manager
        if self._host.startswith("https"):
            tls = credentials.tls(credentials.login())
            self._connections.connection_pool_kw["ssl_context"] = tls.context()

    def send(
        self, method: str, target: str, body: object, content_type: str | None, deadline: Deadline
    ) -> Reply:
        headers = dict(_HEADERS)
        if authorization := self._credentials.login().authorization:
            headers["Authorization"] = authorization
        if content_type:
            headers["Content-Type"] = content_type
        # A third of the time at most, so that a request that hangs can be tried again.
        patience = min(deadline.check(), max(2.0, deadline.length / 3), 30.0)
        give_up = time.monotonic() + patience
        try:
            response = self._connections.urlopen(
                method,
                self._host + target,
                body=None if body is None else _encode(body),
                headers=headers,
                timeout=urllib3.Timeout(total=patience),
                redirect=False,
                preload_content=False,
            )
            chunks = []
            while chunk := response.read1(_CHUNK_BYTES, decode_content=True):
                chunks.append(chunk)
                if time.monotonic() > give_up:
                    response.close()
                    raise self._unreachable("its reply came too slowly")
            response.release_conn()
        except (urllib3.exceptions.HTTPError, OSError) as error:
            deadline.check()
            raise self._failure(error) from None
        return Reply(response.status, b"".join(chunks), response.headers.get("Retry-After"))

    def _failure(self, error: BaseException) -> RaydriftError:
        while cause := error.__cause__ or error.__context__:
            error = cause
        if isinstance(error, ssl.SSLCertVerificationError):
            return RaydriftError(
                f"The certificate of the API server at {self._address} is not trusted "
                f"({error.verify_message}); check the server address and its CA."
            )
        if isinstance(error, TimeoutError):
            return self._unreachable("no answer in time")
        reason = error.strerror if isinstance(error, OSError) else None
        return self._unreachable(printable(reason or "the connection broke"))

    def _unreachable(self, reason: str) -> TransientError:
        return TransientError(
            f"Cannot reach the API server at {self._address} ({reason}); "
            "check the address, the network and any NetworkPolicy."
        )


def _encode(body: object) -> bytes:
    """Spelled as Go spells it: the API server compares the bytes of a JSON Patch's `test`."""
    return json.dumps(body, ensure_ascii=False).translate(_GO_ESCAPES).encode()
