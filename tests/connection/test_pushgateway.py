"""Reaching the Pushgateway. Whatever happens to the push, the patch stands."""

import pytest

from tests.lab.command import timeout
from tests.lab.monitoring import PASSWORD, guarded_pushgateway, pushgateway
from tests.lab.process import free_port
from tests.lab.proxy import trickle_headers


@pytest.fixture
def push_to(ns, raydrift):
    ns.managed()

    def run(url, status, *flags):
        result = raydrift("run", "--pushgateway", url, "--log-level=debug", *flags, status=status)
        assert ns.counts() == (2, 2, 2)
        assert result.summary["pushed"] == (status == 0)
        assert "p@ss" not in result.stderr
        assert "p%40ss" not in result.stderr
        return result

    return run


def test_it_pushes_with_basic_auth_a_custom_ca_and_a_path_prefix(ns, push_to, tmp_path):
    (tmp_path / "password").write_text(PASSWORD + "\n")
    login = ("--pushgateway-username", "ops", "--pushgateway-password-file", "password")
    with guarded_pushgateway(tmp_path) as gateway:
        trust = ("--pushgateway-ca-file", gateway.authority.certificate)
        root = gateway.url.removesuffix("/push")
        assert "is not trusted" in push_to(f"{root}/push", 4, *login).message("push failed")
        assert "HTTP 401" in push_to(f"{root}/push", 4, *trust).message("push failed")
        assert "path prefix" in push_to(root, 4, *trust, *login).message("push failed")
        push_to(f"{root}/push/", 0, *trust, *login)
        push_to(root.replace("//", "//ops:p%40ss%20word@") + "/push", 0, *trust)
        assert gateway.metrics(ns.name).states() == {"llm": "in-sync"}


def test_it_sends_a_bearer_token_from_a_file(push_to, gateway_proxy, tmp_path):
    flags = ("--pushgateway-token-file", "token")
    assert "Cannot read" in push_to(gateway_proxy.url, 4, *flags).message("push failed")
    (tmp_path / "token").write_text("p@ss-token\r\n")
    push_to(gateway_proxy.url.removeprefix("http://"), 0, *flags)
    assert [r.headers["Authorization"] for r in gateway_proxy.requests] == ["Bearer p@ss-token"]


def test_a_gateway_that_never_finishes_cannot_outlast_the_timeout(push_to, gateway_proxy):
    gateway_proxy.on("PUT", trickle_headers)
    message = push_to(gateway_proxy.url, 4, timeout(6)).message("push failed")
    assert "did not take the metrics in time" in message


def test_a_gateway_that_was_down_or_restarted_is_filled_by_the_next_run(ns, push_to, tmp_path):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    assert "Connection refused" in push_to(url, 4).message("push failed")
    for _ in range(2):
        with pushgateway(tmp_path, port=port) as gateway:
            assert gateway.metrics(ns.name).samples == []
            push_to(url, 0)
            assert gateway.metrics(ns.name).states() == {"llm": "in-sync"}
