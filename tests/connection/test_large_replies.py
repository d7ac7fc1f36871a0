"""A reply of any size is read in little memory."""

import functools
import gzip
import tracemalloc

import pytest
from prometheus_client import CollectorRegistry

from reconciler.base.errors import RaydriftError
from reconciler.kube.api import Api
from reconciler.kube.credentials import load_credentials
from reconciler.kube.resources import CONFIGMAPS
from reconciler.kube.transport import Transport
from reconciler.model.outcome import Report
from reconciler.report.publish.metrics import publish
from reconciler.report.publish.pushgateway import Pushgateway
from reconciler.report.render.metrics import RunFacts
from tests.lab.identity import within

MIB = 1 << 20
PARTS = 96


@functools.cache
def bomb():
    return gzip.compress(b"x" * (PARTS * MIB), 1)


def plain(code, part=b"x" * MIB, end=b""):
    def fault(exchange):
        exchange.begin(code, {}, PARTS * len(part) + len(end))
        for _ in range(PARTS):
            exchange.wfile.write(part)
        exchange.wfile.write(end)

    return fault


def packed(code):
    body = bomb()
    return lambda exchange: exchange.answer(code, {"Content-Encoding": "gzip"}, body)


def peak_of(work):
    """The most MiB that it held at once."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / MIB
    finally:
        tracemalloc.stop()


@pytest.fixture
def client(gateway_proxy, tmp_path):
    return Pushgateway(gateway_proxy.url, tmp_path.name)


@pytest.mark.parametrize("reply", [plain, packed])
def test_the_reply_to_a_push(client, gateway_proxy, reply):
    gateway_proxy.on("PUT", reply(400))

    def push():
        with pytest.raises(RaydriftError, match="HTTP 400"):
            client.push(CollectorRegistry(), within(60), replace_all=True)

    assert peak_of(push) < 8


@pytest.mark.parametrize(
    ("reply", "expected"),
    [(lambda: plain(200, end=b"\na 1\nb 2"), [b"a 1", b"b 2"]), (lambda: packed(200), [])],
    ids=["plain", "packed"],
)
def test_an_endless_line_is_skipped(client, gateway_proxy, reply, expected):
    gateway_proxy.on("GET", reply())
    lines = []
    assert peak_of(lambda: client.read(lines.extend, within(60))) < 8
    assert lines == expected


@pytest.mark.parametrize("length", [1, 60_000])
def test_a_failed_run_pushes_though_its_old_series_are_huge_or_broken(
    client, gateway_proxy, length
):
    line = f'raydrift_x{{installation="{client.installation}",{"x" * length}\n'.encode()
    gateway_proxy.on("GET", plain(200, line * 16))
    gateway_proxy.on("POST", lambda exchange: exchange.answer(200, {}, b""))
    report = Report(unread={None: "It is down."}, nothing_read=True)
    assert peak_of(lambda: publish(report, RunFacts(0, 0), client, within(60))) < 40
    assert len(gateway_proxy.seen("POST")) == 1


@pytest.mark.parametrize("reply", [plain, packed])
@pytest.mark.parametrize(("code", "cause"), [(200, "not from Kubernetes"), (500, "HTTP 500")])
def test_an_object_or_an_error_from_the_api_server(plane, api, tmp_path, reply, code, cause):
    kubeconfig = plane.write_kubeconfig(tmp_path / "kubeconfig", url=api.url)
    server = Api(Transport(load_credentials(str(kubeconfig), None)), within(60), attempts=1)
    api.on("GET", reply(code))

    def get():
        with pytest.raises(RaydriftError, match=cause):
            server.get(CONFIGMAPS, "default", "any")

    assert peak_of(get) < 40
