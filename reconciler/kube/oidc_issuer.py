"""Trades a refresh token for new tokens at an OIDC issuer, whose certificate is always checked."""

import json
import os
import time
from urllib.parse import quote_plus, urlencode, urljoin, urlsplit

from reconciler.base.deadline import Deadline
from reconciler.base.errors import RaydriftError
from reconciler.kube.kubeconfig import MISSHAPEN, Entry, Settings
from reconciler.net.http import HttpClient, Request, Response, Server, Wording
from reconciler.net.pool import address_of, basic_authorization
from reconciler.net.proxy import proxy_for
from reconciler.net.tls import Tls

_PATIENCE_SECONDS = 30
_MOST_REDIRECTS = 5


def new_tokens(provider: Entry) -> dict[str, str]:
    config = provider.settings
    tls = Tls(ca=provider.pem("idp-certificate-authority"))
    endpoint = _token_endpoint(config["idp-issuer-url"], tls)
    client, secret = str(config["client-id"]), str(config.get("client-secret") or "")
    grant = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    # Issuers differ in where they want the client named. Like kubectl, try both places.
    login = {"Authorization": basic_authorization(quote_plus(client), quote_plus(secret))}
    response = _call(endpoint, tls, grant, login)
    if 400 <= response.status < 500:
        named = {"client_id": client} | ({"client_secret": secret} if secret else {})
        response = _call(endpoint, tls, grant | named)
    reply = _json_object(response)
    return {
        "id-token": reply.get("id_token") or config.get("id-token") or "",
        "refresh-token": reply.get("refresh_token") or config["refresh-token"],
    }


def _token_endpoint(issuer: str, tls: Tls) -> str:
    url = issuer.rstrip("/") + "/.well-known/openid-configuration"
    for _ in range(_MOST_REDIRECTS):
        response = _call(url, tls)
        if not 300 <= response.status < 400:
            break
        url = urljoin(url, response.headers.get("Location"))
    return str(_json_object(response).get("token_endpoint"))


def _call(
    url: str, tls: Tls, form: dict[str, str] | None = None, login: dict[str, str] | None = None
) -> Response:
    parts = urlsplit(url)
    if parts.scheme != "https":
        raise cannot_renew("the issuer and its token endpoint must be https URLs")
    wording = Wording(
        f"the OIDC issuer at {address_of(url)}",
        if_unreachable="check idp-issuer-url in the kubeconfig, and the network",
        if_untrusted="set idp-certificate-authority in the kubeconfig",
    )
    client = HttpClient(Server(f"https://{parts.netloc}", tls, proxy_for(url, os.environ)), wording)
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    request = Request("GET", target)
    if form:
        headers = {"Content-Type": "application/x-www-form-urlencoded"} | (login or {})
        request = Request("POST", target, headers, urlencode(form).encode())
    reason = "The OIDC issuer did not answer in time; check it."
    deadline = Deadline(time.monotonic() + _PATIENCE_SECONDS, reason)
    return client.exchange(request, deadline, _PATIENCE_SECONDS)


def _json_object(response: Response) -> Settings:
    if response.status != 200:
        raise cannot_renew(f"the issuer answered HTTP {response.status}")
    try:
        return dict(json.loads(response.body))
    except MISSHAPEN:
        raise cannot_renew("the issuer's answer is not JSON") from None


def cannot_renew(cause: str) -> RaydriftError:
    return RaydriftError(f"The kubeconfig's OIDC login cannot be renewed ({cause}); log in again.")
