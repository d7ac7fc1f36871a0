"""Each way in which a push or a read-back can fail, below the command."""

import gzip

import pytest
from prometheus_client import CollectorRegistry, Gauge

from reconciler.base.errors import RaydriftError
from reconciler.report.publish.pushgateway import Pushgateway
from tests.lab.identity import within
from tests.lab.proxy import cut_off, forward, hang, html, reset, status


@pytest.fixture
def client(gateway_proxy, tmp_path):
    return Pushgateway(gateway_proxy.url, tmp_path.name)


@pytest.fixture
def push(client, gateway):
    """Returns how many of the series the real gateway then holds."""

    def push(series=1, seconds=60):
        registry = CollectorRegistry()
        gauge = Gauge("raydrift_sample", "A sample.", ["number"], registry=registry)
        for number in range(series):
            gauge.labels(number).set(1)
        client.push(registry, within(seconds), replace_all=True)
        return len(gateway.metrics(client.installation).samples)

    yield push
    direct = Pushgateway(gateway.url, client.installation)
    direct.push(CollectorRegistry(), within(60), replace_all=True)


def size_limit(most):
    return lambda exchange: (html(413) if len(exchange.seen.body) > most else forward)(exchange)


def test_gzip_takes_a_large_push_under_a_proxys_limit(push, gateway_proxy):
    gateway_proxy.on("PUT", size_limit(50_000))
    assert push(series=8000) == 8000
    (sent,) = gateway_proxy.requests
    assert len(gzip.decompress(sent.body)) > 250_000


def test_a_gateway_that_knows_no_gzip_gets_plain_text(push, gateway_proxy):
    def ignore_encoding(exchange):
        """The real gateway then parses the compressed bytes, as those before 1.5 do."""
        del exchange.headers["Content-Encoding"]
        forward(exchange)

    gateway_proxy.on("PUT", ignore_encoding)
    assert push() == 1
    assert [r.headers.get("Content-Encoding") for r in gateway_proxy.requests] == ["gzip", None]


@pytest.mark.parametrize("fault", [status(503), reset, hang], ids=["503", "reset", "hang"])
def test_a_push_that_fails_once_is_tried_again(push, gateway_proxy, fault):
    gateway_proxy.on("PUT", fault, times=1)
    assert push(seconds=4) == 1
    assert len(gateway_proxy.requests) == 2


@pytest.mark.parametrize(
    ("fault", "sentence", "requests"),
    [
        (status(301, Location="/login"), "a redirect is not followed", 1),
        (status(307, Location="/login"), "a redirect is not followed", 1),
        (html(200), "a web page", 1),
        (html(400), "HTTP 400", 2),
        (size_limit(10), "HTTP 413; the push is too large .* raise that proxy's body size", 1),
        (html(502), "HTTP 502", 3),
        (reset, "Cannot reach the Pushgateway", 3),
    ],
)
def test_a_lasting_fault_is_named(push, gateway_proxy, fault, sentence, requests):
    gateway_proxy.on("PUT", fault)
    with pytest.raises(RaydriftError, match=sentence):
        push()
    assert len(gateway_proxy.requests) == requests


def test_metrics_that_the_gateway_rejects_are_not_sent_again(client, gateway_proxy):
    registry = CollectorRegistry()
    Gauge("go_gc_duration_seconds", "It has this as a summary.", registry=registry)
    with pytest.raises(RaydriftError, match="pushed metrics are invalid"):
        client.push(registry, within(60), replace_all=True)
    assert len(gateway_proxy.requests) == 1


def test_a_read_back_that_is_cut_off_starts_again(client, push, gateway_proxy):
    push(series=500)
    gateway_proxy.on("GET", cut_off, times=1)
    lines = client.read(list, within(60))
    assert sum(line.startswith(b"raydrift_sample{") for line in lines) == 500
    assert [r.reply_headers["Content-Encoding"] for r in gateway_proxy.seen("GET")] == ["gzip"] * 2
