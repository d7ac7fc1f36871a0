"""Turns a network error into one sentence. Its own words are not used: they may quote a header."""

import re
import ssl
from collections.abc import Iterator
from dataclasses import dataclass

from reconciler.base.errors import RaydriftError, TransientError
from reconciler.base.text import printable


class SilenceError(TransientError):
    """The server sent nothing for longer than the request's patience."""


@dataclass(frozen=True, slots=True)
class Wording:
    """How messages speak of a server."""

    name: str  # as in "Cannot reach the API server at host:6443"
    if_unreachable: str
    if_untrusted: str


def describe_failure(error: Exception, wording: Wording, proxy: str | None) -> RaydriftError:
    causes = list(_causes(error))
    name = f"{wording.name} through the proxy {proxy}" if proxy else wording.name

    def unreachable(reason: str) -> str:
        return f"Cannot reach {name} ({printable(reason)}); {wording.if_unreachable}."

    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return RaydriftError(
                f"The certificate of {name} is not trusted ({cause.verify_message}); "
                f"{wording.if_untrusted}."
            )
        if isinstance(cause, TimeoutError):
            return SilenceError(unreachable("no answer in time"))
        tunnel = re.match(r"Tunnel connection failed: (\d+)", str(cause))
        # By name, so that only runs with a SOCKS proxy import its library.
        if type(cause).__name__ == "SOCKS5AuthError" or (tunnel and tunnel[1] == "407"):
            return proxy_login_refused(proxy)
        if tunnel:
            return TransientError(unreachable(f"the proxy answered HTTP {tunnel[1]}"))
    reasons = [cause.strerror for cause in causes if isinstance(cause, OSError) and cause.strerror]
    return TransientError(unreachable(reasons[-1] if reasons else "the connection broke"))


def proxy_login_refused(proxy: str | None) -> RaydriftError:
    return RaydriftError(
        f"The proxy {proxy} does not accept the login; put the right user:password@ in its URL."
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yields an error and its causes, up to any RaydriftError, which is from an earlier failure."""
    while error and not isinstance(error, RaydriftError):
        yield error
        error = error.__cause__ or error.__context__
