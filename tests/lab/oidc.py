"""An OIDC issuer on loopback that accepts each refresh token once."""

import base64
import json
import secrets
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, unquote_plus

from tests.lab.forward_proxy import serving

EXPIRED = "e30." + base64.urlsafe_b64encode(b'{"exp":1}').decode() + ".unsigned"


class Endpoints(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/realm/.well-known/openid-configuration":
            self.answer(200, {"token_endpoint": f"https://{self.server.address}/token"})
        else:
            self.answer(404, {})

    def do_POST(self):
        issuer = self.server
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        client = form.get("client_id"), form.get("client_secret")
        if login := self.headers.get("Authorization"):
            pair = base64.b64decode(login.removeprefix("Basic ")).decode()
            client = tuple(map(unquote_plus, pair.split(":")))
        if client != ("cli", issuer.secret):
            self.answer(401, {"error": "invalid_client"})
        elif form["refresh_token"] != issuer.refresh_token:
            self.answer(400, {"error": "invalid_grant", "error_description": form["refresh_token"]})
        else:
            issuer.refresh_token = secrets.token_hex(8)
            issuer.refreshes += 1
            tokens = {"id_token": issuer.id_token, "refresh_token": issuer.refresh_token}
            self.answer(200, tokens | {"access_token": "unused", "token_type": "Bearer"})

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def oidc_issuer(authority, id_token):
    """Its one client, `cli`, has no secret until `secret` is set."""
    server = HTTPServer(("127.0.0.1", 0), Endpoints)
    server.id_token, server.refresh_token = id_token, "first-refresh-token"
    server.secret, server.refreshes = None, 0
    return serving(server, authority)
