"""One HTTP exchange with one server, bounded in time. It neither retries nor follows redirects.

Slow is not dead: a request's patience limits each silence, and only the deadline limits the whole.
"""

import io
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import urllib3

from reconciler import __version__
from reconciler.base.deadline import Deadline
from reconciler.base.errors import RaydriftError
from reconciler.net.failures import SilenceError, Wording, describe_failure, proxy_login_refused
from reconciler.net.pool import Server, open_pool

__all__ = [
    "HttpClient",
    "Request",
    "Response",
    "Server",
    "SilenceError",
    "TooLargeError",
    "Wording",
]

_READ_BYTES = 1 << 20
_WRITE_BYTES = 1 << 14
_HEADERS = {"Accept-Encoding": "gzip", "User-Agent": f"raydrift/{__version__}"}


class TooLargeError(RaydriftError):
    """The reply was dropped when it passed the request's `most_bytes`."""


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    target: str  # the path and query, below the server's own path
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    body: bytes | None = field(default=None, repr=False)
    most_bytes: int | None = None  # of the reply, once it is unpacked


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    headers: Mapping[str, str]  # their names match in any case
    body: bytes = field(repr=False)


class HttpClient:
    """Threads may share it. A network fault is raised as a TransientError."""

    def __init__(self, server: Server, wording: Wording) -> None:
        self._pool = open_pool(server)
        self._wording = wording

    def exchange(self, request: Request, deadline: Deadline, patience: float) -> Response:
        # Noted now, so that a reply under way when a signal cuts the deadline is still read.
        give_up = time.monotonic() + deadline.remaining
        body = io.BytesIO()  # it hands over its bytes without a copy
        with self.stream(request, deadline, patience) as response:
            while chunk := response.read1(_READ_BYTES, decode_content=True):
                body.write(chunk)
                if request.most_bytes and body.tell() > request.most_bytes:
                    raise TooLargeError(f"The reply of {self._wording.name} is too large.")
                if time.monotonic() > give_up:
                    deadline.check()
        return Response(response.status, response.headers, body.getvalue())

    @contextmanager
    def stream(
        self, request: Request, deadline: Deadline, patience: float
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """For a reply too large to hold. Whoever reads it checks the deadline as they go."""
        patience = min(patience, deadline.check())
        try:
            response = self._begin(request, patience)
            try:
                if response.status == 407 and self._pool.proxy_address:
                    raise proxy_login_refused(self._pool.proxy_address)
                yield response
            finally:
                response.close()  # a connection whose reply was read whole is back in the pool
                response.release_conn()
        except (urllib3.exceptions.HTTPError, OSError) as error:
            deadline.check()
            raise describe_failure(error, self._wording, self._pool.proxy_address) from None

    def _begin(self, request: Request, patience: float) -> urllib3.BaseHTTPResponse:
        headers = urllib3.HTTPHeaderDict(_HEADERS)
        headers.extend(request.headers)
        if request.body:
            headers["Content-Length"] = str(len(request.body))
        return self._pool.connections.urlopen(
            request.method,
            self._pool.prefix + request.target,
            body=_in_pieces(request.body) if request.body else None,
            headers=headers,
            timeout=urllib3.Timeout(connect=patience, read=patience),
            retries=False,
            redirect=False,
            assert_same_host=False,  # the pool's host may be a proxy
            preload_content=False,
        )


def _in_pieces(body: bytes) -> Iterator[bytes]:
    """A socket's timeout covers a whole write, so one large write would pass for silence."""
    return (body[start : start + _WRITE_BYTES] for start in range(0, len(body), _WRITE_BYTES))
