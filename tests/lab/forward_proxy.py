"""HTTP, HTTPS and SOCKS5 proxies on loopback. They know one name, and lead only to loopback."""

import base64
import select
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from http.client import parse_headers
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

NAME = "server.test"


class Tunnel(StreamRequestHandler):
    rbufsize = 0  # so that nothing meant for the server stays in a buffer

    def relay(self, host, port, first=b""):
        self.server.asked_for.append(host)
        assert host in {NAME, "127.0.0.1"}
        with socket.create_connection(("127.0.0.1", port)) as upstream, suppress(OSError):
            upstream.sendall(first)
            other_end = {self.connection: upstream, upstream: self.connection}
            while True:
                ready = select.select(list(other_end), [], [])[0][0]
                if not (data := ready.recv(1 << 16)):
                    return
                other_end[ready].sendall(data)


class Http(Tunnel):
    def handle(self):
        method, target, _ = self.rfile.readline().decode().split()
        headers = parse_headers(self.rfile)
        given = base64.b64decode(headers.get("Proxy-Authorization", "").removeprefix("Basic "))
        if given.decode() != self.server.login:
            self.rfile.read(int(headers.get("Content-Length", 0)))
            self.wfile.write(b"HTTP/1.1 407 Log in\r\nContent-Length: 0\r\n\r\n")
        elif method == "CONNECT":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            url = urlsplit(f"//{target}")
            self.relay(url.hostname, url.port)
        else:
            url = urlsplit(target)
            lines = [f"{method} {url.path} HTTP/1.1", *map(": ".join, headers.items()), "", ""]
            self.relay(url.hostname, url.port, "\r\n".join(lines).encode())


class Socks(Tunnel):
    def handle(self):
        self.rfile.read(1)
        self.counted()  # the ways to log in that the client knows
        self.wfile.write(b"\x05\x02" if self.server.login else b"\x05\x00")
        if self.server.login:
            self.rfile.read(1)
            accepted = (self.counted() + b":" + self.counted()).decode() == self.server.login
            self.wfile.write(b"\x01\x00" if accepted else b"\x01\x01")
            if not accepted:
                return
        by_name = self.rfile.read(4)[3] == 3
        host = self.counted().decode() if by_name else socket.inet_ntoa(self.rfile.read(4))
        port = int.from_bytes(self.rfile.read(2))
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        self.relay(host, port)

    def counted(self):
        return self.rfile.read(self.rfile.read(1)[0])


@contextmanager
def serving(server, authority=None):
    """Runs a socket server in the background, behind TLS if it is given a CA."""
    if authority:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*authority.issue("helper"))
        server.socket = context.wrap_socket(server.socket, server_side=True)
    server.daemon_threads = True
    server.address = f"127.0.0.1:{server.server_address[1]}"
    with server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def forward_proxy(scheme, login="", authority=None):
    server = ThreadingTCPServer(("127.0.0.1", 0), Socks if scheme == "socks5" else Http)
    server.login, server.asked_for = login, []
    return serving(server, authority if scheme == "https" else None)
