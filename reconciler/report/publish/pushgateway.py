"""Pushes metrics to the Pushgateway and reads them back: credentials, gzip and retries."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, push_to_gateway, pushadd_to_gateway
from prometheus_client.registry import Collector

from reconciler.base.deadline import Deadline
from reconciler.base.errors import RaydriftError, TransientError, UsageError
from reconciler.base.retry import is_transient, parse_retry_after, with_retries
from reconciler.base.text import printable, quote, shorten
from reconciler.net.failures import Wording
from reconciler.net.http import HttpClient, Reply, Request, new_configuration
from reconciler.net.proxy import basic_authorization, login_in, proxy_for, public_url
from reconciler.report.publish.exposition import as_gzip, as_text

T = TypeVar("T")

JOB = "raydrift"
_ATTEMPTS = 3
_LONGEST_ANSWER = 4096  # of which only the start is ever shown
_LONGEST_LINE = 1 << 16  # far above any of ours
_INCONSISTENT = b"pushed metrics"  # how a 400 begins when the gateway could read the push


@dataclass(frozen=True, slots=True)
class Pushgateway:
    """A Pushgateway client. It reads its files at the push, so a missing one prevents no patch."""

    url: str = field(repr=False)
    installation: str
    username: str | None = None
    password_file: Path | None = None
    token_file: Path | None = None
    ca_file: Path | None = None

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self._full_url)
            usable = parts.scheme in {"http", "https"} and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        plain = self.url.isascii() and self.url.isprintable() and not set(self.url) & set(" ?#")
        # The URL is not quoted, since it may hold a password. One with a "/" ends up in the path.
        if not (usable and plain) or "@" in parts.path:
            raise UsageError(
                "--pushgateway must look like http://host:9091 or https://host/prefix."
            )
        if self.token_file and (self.username or parts.username):
            raise UsageError("Give the Pushgateway either a token or a username, not both.")

    def push(self, metrics: Collector, deadline: Deadline, *, replace_all: bool) -> None:
        """Pushes the metrics. Without `replace_all`, those not in this push stay as they are."""

        def handler(
            url: str, method: str, timeout: object, headers: list[tuple[str, str]], data: bytes
        ) -> Callable[[], None]:
            # The library's own handler takes a redirect to a login page for success.
            del timeout, data  # the deadline decides, and the text is written in parts
            target = url.removeprefix(self._base_url)
            request = Request(method, target, dict(headers) | self._login())
            return lambda: self._deliver(request, metrics, deadline)

        send = push_to_gateway if replace_all else pushadd_to_gateway
        group = {"installation": self.installation}
        send(self._base_url, JOB, CollectorRegistry(), group, handler=handler)

    def read(self, consume: Callable[[Iterable[bytes]], T], deadline: Deadline) -> T:
        """Streams the lines of all the gateway's metrics to `consume`, and returns its result."""
        request = Request("GET", "/metrics", self._login())
        client, patience = self._client(), _patience(deadline)

        def attempt() -> T:
            with client.open(request, deadline, patience, growing=True) as reply:
                self._check(reply, b"")
                return consume(reply.lines(_LONGEST_LINE))

        return with_retries(attempt, deadline, _ATTEMPTS)

    @property
    def _full_url(self) -> str:
        return self.url if "://" in self.url else f"http://{self.url}"

    @property
    def _base_url(self) -> str:
        return public_url(self._full_url)

    def _deliver(self, empty: Request, metrics: Collector, deadline: Deadline) -> None:
        client = self._client()
        headers = {**empty.headers, "Content-Encoding": "gzip"}
        request = packed = replace(empty, headers=headers, body=as_gzip(metrics))
        patience = _patience(deadline)

        def attempt() -> None:
            nonlocal request
            with client.open(request, deadline, patience, growing=True) as reply:
                said = reply.read(_LONGEST_ANSWER)
            # Before 1.5 a gateway parses gzip as if it were text, answers 400 and stores nothing.
            unread = reply.status in {400, 415} and not said.startswith(_INCONSISTENT)
            if unread and request is packed:
                request = replace(empty, body=as_text(metrics))
                return attempt()
            return self._check(reply, said)

        with_retries(attempt, deadline, _ATTEMPTS)

    def _client(self) -> HttpClient:
        url = self._base_url
        wording = Wording(
            f"the Pushgateway at {url}",
            if_unreachable="check that it runs, and --pushgateway",
            if_untrusted="set --pushgateway-ca-file",
        )
        proxy = proxy_for(url, os.environ) or ""
        try:
            return HttpClient(
                new_configuration(host=url, ssl_ca_cert=self.ca_file, proxy=proxy), wording
            )
        except OSError:
            raise RaydriftError(f"Cannot read a CA from {quote(str(self.ca_file))}.") from None

    def _check(self, response: Reply, body: bytes) -> None:
        said = f"The Pushgateway at {self._base_url} answered"
        if is_transient(response.status):
            delay = parse_retry_after(response.headers.get("Retry-After"))
            raise TransientError(f"{said} HTTP {response.status}; check its health.", delay)
        if response.status >= 300:
            raise RaydriftError(f"{said} HTTP {response.status}; {_advice(response.status, body)}.")
        if response.headers.get("Content-Type", "").lower().startswith("text/html"):
            raise RaydriftError(f"{said} with a web page; check the URL and the login.")

    def _login(self) -> dict[str, str]:
        if self.token_file:
            token = _read_secret(self.token_file).strip()
            if not (token and token.isascii() and token.isprintable()):
                raise RaydriftError(f"{quote(str(self.token_file))} must hold one token.")
            return {"Authorization": f"Bearer {token}"}
        user_in_url, password_in_url = login_in(urlsplit(self._full_url))
        username = self.username or user_in_url
        file = self.password_file
        if not username:
            if file:
                raise RaydriftError("The Pushgateway's password needs --pushgateway-username.")
            return {}
        password = _read_secret(file).rstrip("\r\n") if file else password_in_url
        return {"Authorization": basic_authorization(username.strip(), password)}


def _patience(deadline: Deadline) -> float:
    """Gives the first try a third of the time. Doubled after a silence, that is all the rest."""
    return max(0.5, deadline.remaining / 3)


def _advice(status: int, body: bytes) -> str:
    if status < 400:  # a login page behind it would answer 200, with nothing stored
        return "a redirect is not followed, so give the final URL and any credentials"
    if status in {401, 403}:
        return "check its credentials"
    if status == 413:
        return (
            "the push is too large for a proxy in front of it, so raise that proxy's body size "
            "limit, and run Pushgateway 1.5 or newer, which takes gzip"
        )
    if status == 400 and body.startswith(_INCONSISTENT):
        return printable(shorten(body.decode(errors="replace").strip(), 400))
    return "check the URL and its path prefix"


def _read_secret(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise RaydriftError(f"Cannot read {quote(str(file))} ({error.strerror}).") from None
