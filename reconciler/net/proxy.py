"""Decides whether a request goes through a proxy, by the rules of Go and so of kubectl."""

import ipaddress
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def proxy_for(url: str, environment: Mapping[str, str]) -> str | None:
    """None means a direct connection."""

    def variable(name: str) -> str:
        return environment.get(name.upper()) or environment.get(name) or ""

    parts = urlsplit(url)
    proxy = variable(f"{parts.scheme}_proxy")
    host = parts.hostname or ""
    address = _address(host)
    if not proxy or host == "localhost" or (address and address.is_loopback):
        return None
    port = parts.port or (443 if parts.scheme == "https" else 80)
    rules = filter(None, map(str.strip, variable("no_proxy").lower().split(",")))
    return None if any(_covers(rule, host, port) for rule in rules) else proxy


def _covers(rule: str, host: str, port: int) -> bool:
    if rule == "*":
        return True
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):([0-9]+)", rule):
        if int(with_port[2]) != port:
            return False
        rule = with_port[1]
    if address := _address(host):
        try:
            return address in ipaddress.ip_network(rule.strip("[]"), strict=False)
        except ValueError:
            return False
    if rule.startswith((".", "*.")):  # only the names below it
        return host.endswith(rule.removeprefix("*"))
    return host == rule or host.endswith(f".{rule}")


def _address(host: str) -> _Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
