"""One request through the Kubernetes client, bounded in time. No retry, and no redirect.

Slow is not dead: a request's patience limits each silence, and only the deadline limits the whole.
"""

import io
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import SplitResult

import urllib3
from kubernetes import client

from reconciler import __version__
from reconciler.base.deadline import Deadline
from reconciler.net.failures import SilenceError, Wording, describe_failure, proxy_login_refused
from reconciler.net.proxy import (
    address_of,
    basic_authorization,
    login_in,
    parse_proxy,
    public_url,
    with_encoded_login,
)
from reconciler.net.tls import Certificate, load_certificate, trusting
from reconciler.net.upgrade import reading_upgrades

Configuration = Any  # the client's, which is untyped

_CONNECTIONS = 128  # more than are ever in use, so that none is thrown away
_READ_BYTES = 1 << 18
_HEADERS = {"Accept-Encoding": "gzip", "User-Agent": f"raydrift/{__version__}"}


def new_configuration(**settings: object) -> Configuration:
    """Makes a client configuration that ignores the proxy variables, which `proxy_for` reads."""
    usual = {"proxy": "", "no_proxy": "", "retries": False, "connection_pool_maxsize": _CONNECTIONS}
    return client.Configuration(**usual | settings)


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    target: str  # the path and query, below the server's own path
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    body: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Reply:
    """An HTTP response. Its body can be read once, while the request is open."""

    status: int
    headers: Mapping[str, str]  # their names match in any case
    chunks: Iterator[bytes]

    def read(self, most: int = 16 << 20) -> bytes:
        """Returns the body, cut off after `most` bytes. Any object or schema fits the default."""
        body = io.BytesIO()
        for chunk in self.chunks:
            body.write(chunk[: most - body.tell()])
            if body.tell() == most:
                break
        return body.getvalue()

    def lines(self, longest: int) -> Iterator[bytes]:
        """Yields the body's lines without their ends, and skips those above `longest` bytes."""
        rest = b""
        for chunk in self.chunks:
            *whole, rest = (rest + chunk).split(b"\n")
            yield from (line for line in whole if len(line) <= longest)
            rest = rest[: longest + 1]  # enough to know that it is too long
        if 0 < len(rest) <= longest:
            yield rest


class HttpClient:
    """An HTTP client that threads may share. It raises a network fault as a TransientError."""

    def __init__(
        self, configuration: Configuration, wording: Wording, certificate: Certificate | None = None
    ) -> None:
        """Connects only at the first request. Raises OSError if the TLS files are unusable."""
        self._url, self._wording = public_url(configuration.host), wording
        proxy = parse_proxy(configuration.proxy) if configuration.proxy else None
        self._proxy = address_of(proxy.geturl()) if proxy else None
        self._client = _open_client(configuration, proxy, certificate)
        self._silences: dict[str, int] = {}  # how many in a row, for each target

    @contextmanager
    def open(
        self, request: Request, deadline: Deadline, patience: float, *, growing: bool
    ) -> Iterator[Reply]:
        """Sends a request and yields the reply. The server may be silent for `patience` seconds.

        If `growing`, that doubles with each silence, since the server may only be slow to begin.
        """
        silences = self._silences.pop(request.target, 0)
        patience *= 2**silences if growing else 1
        # Noted now, so that a reply under way when a signal cuts the deadline is still read.
        give_up = time.monotonic() + (left := deadline.check())
        headers = urllib3.HTTPHeaderDict(_HEADERS)
        headers.extend(request.headers)

        def chunks() -> Iterator[bytes]:
            while chunk := response.read1(_READ_BYTES, decode_content=True):
                yield chunk
                if time.monotonic() > give_up:
                    deadline.check()

        try:
            response = self._client.call_api(
                request.method,
                self._url + request.target,
                headers,
                request.body,
                _request_timeout=(min(patience, left),) * 2,  # documented, despite its name
            ).response
            try:
                if response.status == 407 and self._proxy:
                    raise proxy_login_refused(self._proxy)
                yield Reply(response.status, response.headers, chunks())
            finally:
                response.close()  # a connection whose reply was read whole is back in the pool
                response.release_conn()
        except (urllib3.exceptions.HTTPError, OSError, client.ApiException) as error:
            deadline.check()
            failure = describe_failure(error, self._wording, self._proxy)
            if isinstance(failure, SilenceError):
                self._silences[request.target] = silences + 1
            raise failure from None


def _open_client(
    configuration: Configuration, proxy: SplitResult | None, certificate: Certificate | None
) -> Any:  # noqa: ANN401 - the client is untyped
    ca = configuration.ssl_ca_cert, configuration.ca_cert_data
    if proxy:
        configuration.proxy = with_encoded_login(proxy)
        if proxy.scheme.startswith("http") and proxy.username:  # the client would drop the login
            login = basic_authorization(*login_in(proxy))
            configuration.proxy_headers = {"Proxy-Authorization": login}
        if proxy.scheme == "https":  # its certificate may be the server's CA's, or public
            configuration.proxy_ssl_context = trusting(*ca, verify=configuration.verify_ssl)
            configuration.proxy_ssl_context.load_default_certs()
    opened = client.ApiClient(configuration)
    pools = opened.rest_client.pool_manager
    pools.pool_classes_by_scheme = {
        scheme: reading_upgrades(pool) for scheme, pool in pools.pool_classes_by_scheme.items()
    }
    if configuration.host.startswith("https"):
        tls = trusting(*ca, verify=configuration.verify_ssl)
        if certificate:
            load_certificate(tls, certificate)
        pools.connection_pool_kw.update(ssl_context=tls, ca_certs=None, ca_cert_data=None)
    return opened
