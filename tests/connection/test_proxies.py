"""Requests take the way that kubectl's take."""

import json

import pytest
from prometheus_client import CollectorRegistry
from wsproto.connection import Connection, ConnectionType

from reconciler.base.errors import RaydriftError, TransientError
from reconciler.net.failures import SilenceError
from reconciler.net.http import Request
from reconciler.net.proxy import proxy_for
from reconciler.report.publish.pushgateway import Pushgateway
from tests.lab.forward_proxy import NAME, forward_proxy
from tests.lab.identity import connect, kubectl_whoami, whoami, within
from tests.lab.monitoring import fetch
from tests.lab.process import free_port

LOGIN, IN_URL = "ops:p@ss/word", "ops:p%40ss%2Fword"


@pytest.fixture
def behind(plane, kubeconfig):
    """A kubeconfig whose server has a name that only the tests' proxies know."""

    def write(proxy_url=None):
        cluster = {"certificate-authority": str(plane.authority.certificate)}
        cluster |= {"tls-server-name": "127.0.0.1", "proxy-url": proxy_url}
        return kubeconfig(url=f"https://{NAME}:{plane.port}", cluster=cluster)

    return write


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_proxy_url_takes_a_login_and_outranks_no_proxy(plane, behind, monkeypatch, scheme):
    monkeypatch.setenv("NO_PROXY", "*")
    with forward_proxy(scheme, LOGIN, plane.authority) as proxy:
        file = behind(f"{scheme}://{IN_URL}@{proxy.address}")
        transport = connect(file)
        assert whoami(transport) == whoami(transport)
        assert proxy.asked_for == [NAME]  # once, since the connection is kept
        assert whoami(transport) == kubectl_whoami(file, NO_PROXY="*")


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize(("password", "in_url"), [("a\\b@c:d", "a\\b@c:d"), ("5%/é", "5%%2Fé")])
def test_a_proxys_password_may_be_only_partly_encoded(behind, scheme, password, in_url):
    with forward_proxy(scheme, f"ops:{password}") as proxy:
        transport = connect(behind(f"{scheme}://ops:{in_url}@{proxy.address}"))
        assert whoami(transport)["username"] == "admin"


@pytest.mark.parametrize("scheme", [None, "http", "https", "socks5"])
def test_a_websocket_is_read_as_it_arrives_until_it_falls_silent(
    plane, ns, kubeconfig, behind, scheme
):
    """A watch stands in for an exec, which the API server upgrades only if there is a kubelet."""
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Origin": "http://localhost"}
    upgrade |= {"Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": "A" * 22 + "=="}
    # With no version, the server may first wait 3 s for its cache, which would count as silence.
    target = f"{ns.path('ConfigMap')}?watch=true&resourceVersion=0"
    frames = Connection(ConnectionType.CLIENT)

    def next_name(chunks):
        text = ""
        for chunk in chunks:
            frames.receive_data(chunk)
            for event in frames.events():
                text += event.data
                if event.message_finished:
                    return json.loads(text)["object"]["metadata"]["name"]
        return None

    ns.configmap("before", "x")
    with forward_proxy(scheme or "http", "", plane.authority) as proxy:
        transport = connect(behind(f"{scheme}://{proxy.address}") if scheme else kubeconfig())
        watch = transport.open(Request("GET", target, upgrade), within(60), patience=2)
        names = []
        with pytest.raises(SilenceError), watch as reply:  # noqa: PT012 - closing it raises
            assert reply.status == 101
            names.append(next_name(reply.chunks))
            ns.configmap("after", "x" * 100_000)
            names.append(next_name(reply.chunks))
            next_name(reply.chunks)
        assert names == ["before", "after"]
        assert whoami(transport)["username"] == "admin"


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy", "ALL_PROXY"])
def test_a_proxy_in_the_environment_needs_no_scheme(behind, monkeypatch, variable):
    with forward_proxy("http") as proxy:
        monkeypatch.setenv(variable, proxy.address)
        assert whoami(connect(behind()))["username"] == "admin"


def test_loopback_is_reached_directly(kubeconfig, monkeypatch):
    dead = f"http://127.0.0.1:{free_port()}"
    monkeypatch.setenv("HTTPS_PROXY", dead)
    assert whoami(connect(kubeconfig())) == kubectl_whoami(kubeconfig(), HTTPS_PROXY=dead)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_push_goes_through_the_proxy(gateway, monkeypatch, scheme):
    pushing = Pushgateway(f"{NAME}:{gateway.port}", f"through-{scheme}")
    with forward_proxy(scheme, LOGIN) as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"{scheme}://ops:wrong@{proxy.address}")
        with pytest.raises(RaydriftError, match="does not accept the login"):
            pushing.push(CollectorRegistry(), within(60), replace_all=True)
        monkeypatch.setenv("HTTP_PROXY", f"{scheme}://{IN_URL}@{proxy.address}")
        pushing.push(CollectorRegistry(), within(60), replace_all=True)
    assert f'installation="through-{scheme}"' in fetch(f"{gateway.url}/metrics")


@pytest.mark.parametrize(
    ("url", "sentence"),
    [
        ("http://ops:hunter2@{live}", "does not accept the login"),
        ("http://ops:hunter2@{dead}", r"through the proxy 127.0.0.1:\d+ \(Connection refused"),
        ("socks5://ops:hunter2@{dead}", r"through the proxy 127.0.0.1:\d+ \(Connection refused"),
        ("ftp://ops:hunter2@{live}", "must look like"),
        ("http://hunter2:1/x@{live}", "percent-encoded"),
    ],
)
def test_a_proxy_that_fails_is_named_without_its_password(behind, url, sentence):
    with forward_proxy("http", LOGIN) as proxy:
        file = behind(url.format(live=proxy.address, dead=f"127.0.0.1:{free_port()}"))
        with pytest.raises(RaydriftError, match=sentence) as failure:
            whoami(connect(file))
    assert "hunter2" not in str(failure.value)
    assert isinstance(failure.value, TransientError) == ("dead" in url)


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("localhost:6443", "", True),
        ("127.8.0.1", "", True),
        ("[::1]:6443", "", True),
        ("api.corp.test", "", False),
        ("api.corp.test", "*", True),
        ("api.corp.test", "other.test, CORP.test", True),
        ("api.corp.test", ".corp.test", True),
        ("api.corp.test", "*.corp.test", True),
        ("corp.test", "corp.test", True),
        ("corp.test", ".corp.test", False),
        ("corp.test:6443", ".corp.test:6443", False),
        ("notcorp.test", "corp.test,,", False),
        ("api.corp.test", "corp.test:443", True),
        ("api.corp.test:6443", "corp.test:443", False),
        ("192.0.2.7", "corp.test,192.0.2.0/24", True),
        ("192.0.2.7", "192.0.2.8,2001:db8::/32", False),
        ("192.0.2.7:6443", "192.0.2.7:6443", True),
        ("[2001:db8::1]", "2001:db8::1", True),
        ("[2001:db8::1]", "[2001:db8::1]:443", True),
    ],
)
def test_which_hosts_are_reached_directly(host, no_proxy, direct):
    environment = {"HTTPS_PROXY": "upper", "https_proxy": "lower", "no_proxy": no_proxy}
    assert proxy_for(f"https://{host}/prefix", environment) == (None if direct else "upper")
    assert proxy_for(f"http://{host}", environment) is None
