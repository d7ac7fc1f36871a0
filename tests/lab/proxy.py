"""A proxy on loopback that records requests to a real server, and spoils chosen ones."""

import json
import re
import socket
import struct
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_HOP_BY_HOP = {"connection", "content-length", "host", "transfer-encoding"}


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes
    reply_headers: dict = field(default_factory=dict)

    @property
    def json(self):
        return json.loads(self.body)


class Exchange(BaseHTTPRequestHandler):
    """A fault is a function of the exchange. It answers, or breaks the connection."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.seen = Request(self.command, self.path, dict(self.headers), body)
        self.server.fault_for(self.seen)(self)

    do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = serve  # noqa: N815

    def upstream(self):
        headers = {k: v for k, v in self.headers.items() if k.lower() not in _HOP_BY_HOP}
        reply = self.server.http.request(
            self.command,
            self.server.target + self.path,
            body=self.seen.body or None,
            headers=headers,
            decode_content=False,
        )
        headers = {k: v for k, v in reply.headers.items() if k.lower() not in _HOP_BY_HOP}
        self.seen.reply_headers = headers
        return reply.status, headers, reply.data

    def begin(self, status, headers, length):
        self.send_response_only(status)
        for name, value in (headers | {"Content-Length": length}).items():
            self.send_header(name, str(value))
        self.end_headers()

    def answer(self, status, headers, body):
        self.begin(status, headers, len(body))
        self.wfile.write(body)

    def drop(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True
        self.connection.close()

    def log_message(self, *_):
        pass


def forward(exchange):
    exchange.answer(*exchange.upstream())


def status(code, reason="", **headers):
    """What the API server itself sends for an error."""
    body = {"kind": "Status", "metadata": {}, "code": code, "reason": reason, "message": "injected"}
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda exchange: exchange.answer(code, headers, json.dumps(body).encode())


def html(code):
    def fault(exchange):
        page = f"<html><body>Sign in. You sent {exchange.headers}</body></html>"
        exchange.answer(code, {"Content-Type": "text/html"}, page.encode())

    return fault


def reset(exchange):
    exchange.drop()


def hang(exchange):
    exchange.server.closing.wait(120)
    exchange.drop()


def lose_reply(exchange):
    exchange.upstream()
    exchange.drop()


def cut_off(exchange):
    code, headers, body = exchange.upstream()
    exchange.begin(code, headers, len(body))
    exchange.wfile.write(body[: len(body) // 2])
    exchange.close_connection = True


def trickle(exchange):
    code, headers, body = exchange.upstream()
    exchange.begin(code, headers, len(body))
    _drip(exchange, body)


def steadily(seconds):
    """The whole reply, in twenty even parts over that time."""

    def fault(exchange):
        code, headers, body = exchange.upstream()
        exchange.begin(code, headers, len(body))
        for part in range(20):
            exchange.server.closing.wait(seconds / 20)
            exchange.wfile.write(body[len(body) * part // 20 : len(body) * (part + 1) // 20])

    return fault


def stall(exchange):
    """Half of the reply, and then silence."""
    code, headers, body = exchange.upstream()
    exchange.begin(code, headers, len(body))
    exchange.wfile.write(body[: len(body) // 2])
    hang(exchange)


def trickle_headers(exchange):
    _drip(exchange, b"HTTP/1.1 200 OK\r\nX-Slow: " + b"z" * 500)
    exchange.drop()


def _drip(exchange, data):
    for position in range(min(len(data), 500)):
        if exchange.server.closing.wait(0.2):
            break
        exchange.wfile.write(data[position : position + 1])
    exchange.close_connection = True


def after(action, fault=forward):
    """Something else happens while the request is on its way."""

    def delayed(exchange):
        action()
        fault(exchange)

    return delayed


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, target, http):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.target = target
        self.http = http
        self.requests = []
        self.closing = threading.Event()
        self._rules = []
        self._lock = threading.Lock()

    def on(self, pattern, fault, times=None):
        """`pattern` is searched for in `METHOD /path?query`. Without `times` it lasts."""
        self._rules.append([re.compile(pattern), fault, times])

    def heal(self):
        self._rules.clear()

    def seen(self, pattern):
        return [r for r in self.requests if re.search(pattern, f"{r.method} {r.path}")]

    def fault_for(self, request):
        with self._lock:
            self.requests.append(request)
            for rule in self._rules:
                pattern, fault, times = rule
                if times != 0 and pattern.search(f"{request.method} {request.path}"):
                    rule[2] = times and times - 1
                    return fault
        return forward

    def handle_error(self, request, client_address):
        with suppress(OSError):  # clients hang up on the faults
            raise  # noqa: PLE0704


@contextmanager
def proxy(target, http, tls=None):
    with Proxy(target, http) as running:
        if tls:
            running.socket = tls.wrap_socket(running.socket, server_side=True)
        threading.Thread(target=running.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield running
        finally:
            running.closing.set()
            running.shutdown()
