"""Each network fault, once. Slow is not dead: only silence counts against the patience."""

import json
import time

import pytest

from reconciler.base.errors import OutOfTimeError, TransientError
from reconciler.net.failures import SilenceError
from tests.lab import identity
from tests.lab import proxy as faults
from tests.lab.identity import connect, within
from tests.lab.process import free_port


@pytest.fixture
def get(api, kubeconfig):
    transport = connect(kubeconfig(url=api.url))

    return lambda deadline=None, patience=None: identity.get(
        transport, "/version", deadline, patience
    )


def stall(exchange):
    exchange.begin(200, {}, 100)
    faults.hang(exchange)


@pytest.mark.parametrize("fault", [faults.reset, faults.cut_off])
def test_a_broken_connection_is_transient_and_the_next_one_works(api, get, fault):
    api.on("GET", fault, times=1)
    with pytest.raises(TransientError, match="Cannot reach the API server") as failure:
        get()
    assert not isinstance(failure.value, SilenceError)
    assert len(api.requests) == 1
    assert get().status == 200


@pytest.mark.parametrize("fault", [faults.hang, stall])
def test_silence_before_or_within_a_reply_ends_the_patience(api, get, fault):
    api.on("GET", fault, times=1)
    with pytest.raises(SilenceError, match="no answer in time"):
        get(patience=0.2)
    assert "gitVersion" in json.loads(get().body)


def test_a_steady_reply_may_outlast_the_patience(api, get):
    def steady(exchange):
        exchange.begin(200, {}, 30)
        for _ in range(30):
            time.sleep(0.05)
            exchange.wfile.write(b"x")

    api.on("GET", steady)
    assert get(patience=1).body == b"x" * 30


@pytest.mark.parametrize("fault", [faults.trickle, faults.hang])
def test_no_reply_outlasts_the_deadline(api, get, fault):
    api.on("GET", fault)
    with pytest.raises(OutOfTimeError):
        get(within(0.5))


def test_a_server_that_is_slow_to_begin_gets_longer_at_the_next_try(api, get):
    api.on("GET", faults.hang, times=1)
    api.on("GET", faults.after(lambda: time.sleep(2.2)))
    with pytest.raises(SilenceError):
        get(within(6))  # which makes the patience 2 s
    assert get(within(6)).status == 200


def test_a_reply_under_way_is_still_read_after_a_signal(api, get):
    deadline = within(60)
    api.on("GET", faults.after(lambda: deadline.cut(0, "Stopped.")))
    assert get(deadline).status == 200


def test_a_redirect_or_a_delay_is_left_to_the_caller(api, get):
    api.on("GET", faults.status(302, Location="/login", Retry_After=7))
    reply = get()
    assert reply.status == 302
    assert reply.headers["Retry-After"] == "7"
    assert len(api.requests) == 1


def test_an_unreachable_server_gets_one_sentence(kubeconfig):
    address = f"127.0.0.1:{free_port()}"
    transport = connect(kubeconfig(url=f"https://ops:hunter2@{address}"))
    with pytest.raises(TransientError) as failure:
        identity.get(transport, "/version")
    assert str(failure.value) == (
        f"Cannot reach the API server at {address} (Connection refused); "
        "check the address, the network and any NetworkPolicy."
    )
