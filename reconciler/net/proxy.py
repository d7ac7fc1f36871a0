"""Chooses the proxy that kubectl would, and gives it to the Kubernetes client."""

import base64
from collections.abc import Mapping
from urllib.parse import SplitResult, quote, unquote, urlsplit

from kubernetes.client.rest import should_bypass_proxies
from urllib3.util import parse_url

from reconciler.base.errors import RaydriftError

_SCHEMES = {"http", "https", "socks4", "socks4a", "socks5", "socks5h"}
_LOOPBACK = ("localhost", "127.0.0.0/8", "::1")


def proxy_for(url: str, environment: Mapping[str, str]) -> str | None:
    """Returns the proxy for a URL, or None for a direct connection.

    Left to itself, the client lets lower case win, and sends loopback through the proxy.
    """

    def variable(name: str) -> str:
        return environment.get(name.upper()) or environment.get(name) or ""

    parts = urlsplit(public_url(url))
    port = "" if parts.port else ":443" if parts.scheme == "https" else ":80"
    rules = (rule.strip().replace("*.", ".") for rule in variable("no_proxy").lower().split(","))
    only_below = f".{parts.hostname}"
    direct = ",".join([*_LOOPBACK, *(rule for rule in rules if rule.split(":")[0] != only_below)])
    if should_bypass_proxies(f"//{parts.netloc}{port}", direct):
        return None
    return variable(f"{parts.scheme}_proxy") or None


def parse_proxy(text: str) -> SplitResult:
    try:
        proxy = urlsplit(text if "://" in text else f"http://{text}")
        usable = proxy.scheme in _SCHEMES and proxy.hostname and proxy.port != 0
        parse_url(public_url(proxy.geturl()))
    except ValueError:
        usable = False
    # A password with a bare "/", "?" or "#" would be taken for the address, and shown.
    if not usable or "@" in proxy.path + proxy.query + proxy.fragment:
        raise RaydriftError(
            "The proxy must look like http://host:3128 or socks5://host:1080, with any password "
            "percent-encoded; check proxy-url in the kubeconfig, HTTPS_PROXY and HTTP_PROXY."
        )
    # As in kubectl, the proxy looks up the server's name: often only it can.
    return proxy._replace(scheme="socks5h") if proxy.scheme == "socks5" else proxy


def login_in(url: SplitResult) -> tuple[str, str]:
    return unquote(url.username or ""), unquote(url.password or "")


def with_encoded_login(url: SplitResult) -> str:
    """Percent-encodes the URL's login, so that urllib3 reads it as `login_in` does."""
    login = ":".join(quote(part, safe="") for part in login_in(url))
    return f"{url.scheme}://{login}@{address_of(url.geturl())}"


def address_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def public_url(url: str) -> str:
    """Returns the URL without credentials, so that it is safe to show."""
    return urlsplit(url)._replace(netloc=address_of(url)).geturl().rstrip("/")


def basic_authorization(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()
