"""HTTP to the Pushgateway: credentials, TLS and retries, and no redirects."""

import base64
import http.client
import ssl
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote, urlsplit

from prometheus_client import push_to_gateway, pushadd_to_gateway
from prometheus_client.registry import Collector

from reconciler.deadline import Deadline
from reconciler.errors import RaydriftError, TransientError, UsageError
from reconciler.retry import is_transient, parse_retry_after, with_retries
from reconciler.text import printable, quote, shorten

T = TypeVar("T")

JOB = "raydrift"
_ATTEMPTS = 3


@dataclass(frozen=True, slots=True)
class Pushgateway:
    """Files are read at the push, so that a missing one cannot prevent a patch."""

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
        """Without `replace_all`, metrics that are not in this push stay as they are."""

        def handler(
            url: str, method: str, timeout: object, headers: list[tuple[str, str]], data: bytes
        ) -> Callable[[], None]:
            del timeout  # the deadline decides
            request = urllib.request.Request(url, data, dict(headers), method=method)  # noqa: S310
            return lambda: self._exchange(request, self._expect_no_page, deadline)

        send = push_to_gateway if replace_all else pushadd_to_gateway
        send(self._base_url, JOB, metrics, {"installation": self.installation}, handler=handler)

    def read(self, consume: Callable[[Iterable[bytes]], T], deadline: Deadline) -> T:
        """Stream the lines of everything that it holds."""

        def read_lines(response: http.client.HTTPResponse) -> T:
            self._expect_no_page(response)
            result = consume(response)
            if response.length:
                raise http.client.IncompleteRead(b"")
            return result

        request = urllib.request.Request(f"{self._base_url}/metrics")  # noqa: S310
        return self._exchange(request, read_lines, deadline)

    @property
    def _full_url(self) -> str:
        return self.url if "://" in self.url else f"http://{self.url}"

    @property
    def _base_url(self) -> str:
        """Without credentials, so it is safe to show."""
        parts = urlsplit(self._full_url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")

    def _exchange(
        self,
        request: urllib.request.Request,
        read: Callable[[http.client.HTTPResponse], T],
        deadline: Deadline,
    ) -> T:
        if authorization := self._authorization():
            request.add_header("Authorization", authorization)
        opener = urllib.request.build_opener(_NoRedirects, *self._tls_handlers())

        def attempt() -> T:
            try:
                with opener.open(request, timeout=deadline.check()) as response:
                    return read(response)
            except urllib.error.HTTPError as error:
                raise self._rejection(error) from None
            except (OSError, http.client.HTTPException) as error:
                cause = error.reason if isinstance(error, urllib.error.URLError) else error
                if isinstance(cause, ssl.SSLCertVerificationError):
                    what = f"is not trusted ({cause.verify_message}); set --pushgateway-ca-file"
                    raise RaydriftError(self._say(what)) from None
                broke = "timed out" if isinstance(cause, TimeoutError) else "the connection broke"
                reason = getattr(cause, "strerror", None) or broke
                what = f"cannot be reached ({reason}); check that it runs, and --pushgateway"
                raise TransientError(self._say(what)) from None

        return with_retries(attempt, deadline, _ATTEMPTS)

    def _expect_no_page(self, response: http.client.HTTPResponse) -> None:
        if response.headers.get_content_type() == "text/html":
            raise RaydriftError(self._say("answered with a web page; check the URL and the login"))

    def _rejection(self, error: urllib.error.HTTPError) -> RaydriftError:
        if is_transient(error.code):
            delay = parse_retry_after(error.headers.get("Retry-After"))
            return TransientError(self._say(f"answered HTTP {error.code}; check its health"), delay)
        if error.code < 400:
            advice = "a redirect is not followed, so give the final URL and any credentials"
        elif error.code in {401, 403}:
            advice = "check its credentials"
        elif error.code == 400 and (body := error.read(2000)).startswith(b"pushed metrics"):
            advice = printable(shorten(body.decode(errors="replace").strip(), 400))
        else:
            advice = "check the URL and its path prefix"
        return RaydriftError(self._say(f"answered HTTP {error.code}; {advice}"))

    def _say(self, what: str) -> str:
        return f"The Pushgateway at {self._base_url} {what}."

    def _authorization(self) -> str | None:
        if self.token_file:
            token = _read_secret(self.token_file).strip()
            if not (token and token.isascii() and token.isprintable()):
                raise RaydriftError(f"{quote(str(self.token_file))} must hold one token.")
            return f"Bearer {token}"
        parts = urlsplit(self._full_url)
        username = self.username or unquote(parts.username or "")
        file = self.password_file
        if not username:
            if file:
                raise RaydriftError("The Pushgateway's password needs --pushgateway-username.")
            return None
        password = _read_secret(file).rstrip("\r\n") if file else unquote(parts.password or "")
        return "Basic " + base64.b64encode(f"{username.strip()}:{password}".encode()).decode()

    def _tls_handlers(self) -> list[urllib.request.BaseHandler]:
        if not self._full_url.lower().startswith("https"):
            return []  # loading the system's CAs takes time
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError:
            raise RaydriftError(f"Cannot read a CA from {quote(str(self.ca_file))}.") from None
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # as for the API server
        return [urllib.request.HTTPSHandler(context=context)]


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A login page behind a redirect would answer 200 with nothing stored."""

    def redirect_request(self, *_args: object, **_kwargs: object) -> None:
        return None


def _read_secret(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise RaydriftError(f"Cannot read {quote(str(file))} ({error.strerror}).") from None
