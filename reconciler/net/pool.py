"""Opens the connections to one server: directly, or through an HTTP, HTTPS or SOCKS proxy."""

import base64
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

import urllib3

from reconciler.base.errors import RaydriftError
from reconciler.net.tls import Tls

_CONNECTIONS = 32  # more than are ever in use, so that none is thrown away
_PROXY_SCHEMES = {"http", "https", "socks4", "socks4a", "socks5", "socks5h"}


@dataclass(frozen=True, slots=True)
class Server:
    """Both URLs may hold a password."""

    url: str = field(repr=False)  # may end in a path prefix
    tls: Tls = field(default_factory=Tls)
    proxy: str | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Pool:
    connections: urllib3.HTTPConnectionPool
    prefix: str  # what goes before each request's target
    proxy_address: str | None  # safe to show


def open_pool(server: Server) -> Pool:
    """Connects only at the first request. Raises OSError if the TLS files are unusable."""
    url = urlsplit(public_url(server.url))
    options: dict[str, Any] = {"maxsize": _CONNECTIONS}
    if url.scheme == "https":  # only then, since loading the system's CAs takes time
        context = server.tls.context()
        options["ssl_context"], options["cert_reqs"] = context, context.verify_mode
        options["server_hostname"] = server.tls.server_name
    if not server.proxy:
        return Pool(
            urllib3.PoolManager(**options).connection_from_url(url.geturl()), url.path, None
        )
    proxy = _parse_proxy(server.proxy)
    connections = _through(proxy, server.tls, options).connection_from_url(url.geturl())
    # Without a tunnel, an HTTP proxy learns where a request goes from its whole URL.
    tunnelled = url.scheme == "https" or proxy.scheme.startswith("socks")
    return Pool(connections, url.path if tunnelled else url.geturl(), address_of(proxy.geturl()))


def address_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def public_url(url: str) -> str:
    """Without credentials, so it is safe to show."""
    return urlsplit(url)._replace(netloc=address_of(url)).geturl().rstrip("/")


def basic_authorization(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def _parse_proxy(text: str) -> SplitResult:
    try:
        proxy = urlsplit(text if "://" in text else f"http://{text}")
        usable = proxy.scheme in _PROXY_SCHEMES and proxy.hostname and proxy.port != 0
        urllib3.util.parse_url(public_url(proxy.geturl()))
    except ValueError:
        usable = False
    # A password with a bare "/", "?" or "#" would be taken for the address, and shown.
    if not usable or "@" in proxy.path + proxy.query + proxy.fragment:
        raise RaydriftError(
            "The proxy must look like http://host:3128 or socks5://host:1080, with any password "
            "percent-encoded; check proxy-url in the kubeconfig, HTTPS_PROXY and HTTP_PROXY."
        )
    return proxy


def _through(proxy: SplitResult, tls: Tls, options: dict[str, Any]) -> urllib3.PoolManager:
    address = address_of(proxy.geturl())
    username, password = unquote(proxy.username or ""), unquote(proxy.password or "")
    if proxy.scheme.startswith("socks"):
        from urllib3.contrib.socks import SOCKSProxyManager

        # As in kubectl, the proxy looks up the server's name: often only it can.
        scheme = "socks5h" if proxy.scheme == "socks5" else proxy.scheme
        return SOCKSProxyManager(f"{scheme}://{address}", username, password, **options)
    login = {"Proxy-Authorization": basic_authorization(username, password)} if username else {}
    return urllib3.ProxyManager(
        f"{proxy.scheme}://{address}",
        proxy_headers=login,
        proxy_ssl_context=tls.proxy_context() if proxy.scheme == "https" else None,
        **options,
    )
