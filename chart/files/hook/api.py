"""Requests to the API server, as the pod's service account."""

from __future__ import annotations

import http.client
import json
import os
import ssl
from pathlib import Path
from urllib.parse import quote

from hook.report import ApiError
from reconciler.rules.base import Json, dig

FAILED_TEST = "the server rejected our request due to an error in our request"


def ray_path(namespace: str, plural: str, name: str) -> str:
    return f"/apis/ray.io/v1/namespaces/{namespace}/{plural}/{quote(name, safe='')}"


class Api:
    """A client that follows no redirect and uses no proxy, so the token goes nowhere else."""

    def __init__(self, credentials: Path, seconds: float) -> None:
        # Not the default context: from Python 3.13 that rejects the CAs of older clusters.
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.load_verify_locations(credentials / "ca.crt")
        self._token = (credentials / "token").read_text().strip()
        self._address = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
        self._seconds = seconds

    def get(self, path: str) -> Json | None:
        try:
            return self.send("GET", path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def items(self, namespace: str, plural: str, selector: str) -> list[Json] | None:
        """Lists the objects that match. Returns None if this account may not list them."""
        path = f"/api/v1/namespaces/{namespace}/{plural}?labelSelector={quote(selector)}"
        try:
            return list(self.send("GET", path)["items"])
        except ApiError as error:
            if error.status != 403:
                raise
            return None

    def send(self, method: str, path: str, body: list[Json] | None = None) -> Json:
        host, port = self._address
        link = http.client.HTTPSConnection(
            host, int(port), timeout=self._seconds, context=self._tls
        )
        headers = {"Authorization": f"Bearer {self._token}", "User-Agent": "raydrift"}
        headers["Content-Type"] = "application/json-patch+json"
        try:
            link.request(
                method,
                path,
                json.dumps(body, ensure_ascii=False).encode() if body else None,
                headers,
            )
            reply = link.getresponse()
            content: Json = json.loads(reply.read())
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise ApiError(
                f"{method} {path} got no usable reply: {error}", transient=True
            ) from None
        finally:
            link.close()
        if reply.status == 200:
            return content
        said = dig(content, "message")
        raced = method == "PATCH" and (reply.status in {404, 409} or said == FAILED_TEST)
        transient = raced or reply.status == 429 or reply.status >= 500
        said = "the cluster changed meanwhile" if raced else said
        message = f"{method} {path} failed (HTTP {reply.status}: {said})."
        raise ApiError(message, reply.status, transient=transient)
