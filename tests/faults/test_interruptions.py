"""A command that is stopped halfway says what it did, and records it."""

import signal
import threading

import pytest

from tests.lab.command import finish, timeout
from tests.lab.namespace import cluster_spec
from tests.lab.process import wait_until
from tests.lab.proxy import after, forward, hang

NAMES = {f"s{number}" for number in range(20)}
PAUSED_UNTIL = "raydrift.io/paused-until"
PATCH = "PATCH .*/rayservices/"
AT_ONCE = 12  # patches, in one namespace


def make_services(ns, annotations=None):
    for name in NAMES:
        ns.service(name, cluster_spec({"gpu": (1, 1, 1)}), annotations=annotations)


def paused(ns):
    metas = (each["metadata"] for each in ns.all("RayService"))
    return {meta["name"] for meta in metas if PAUSED_UNTIL in meta.get("annotations", {})}


def with_event(ns):
    return {each["involvedObject"]["name"] for each in ns.all("Event")}


def named_in(stdout):
    lines = (line for line in stdout.splitlines() if not line.startswith("warning:"))
    return {line.split()[0].rstrip(":").partition("/")[2] for line in lines}


def not_reached(result):
    return {line["service"] for line in result.lines("failed") if "Not reached" in line["message"]}


def stopped(api, raydrift, arguments, stop=signal.SIGTERM, pattern=PATCH, requests=1):
    """Sends the signal while that many requests are on their way. They land after it."""
    arrived, signalled = threading.Semaphore(0), threading.Event()

    def wait_for_the_signal():
        arrived.release()
        signalled.wait(60)
        api.closing.wait(0.5)  # for the handler to run

    api.on(pattern, after(wait_for_the_signal))
    process = raydrift.start(*arguments.split())
    for _ in range(requests):
        assert arrived.acquire(timeout=60)
    process.send_signal(stop)
    signalled.set()
    return finish(process)


@pytest.mark.parametrize(
    "stop", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT], ids=lambda each: each.name
)
def test_a_stopped_pause_accounts_for_every_service(ns, api, raydrift, stop):
    make_services(ns)
    result = stopped(api, raydrift, "pause --all --for 1h", stop, requests=AT_ONCE)
    assert result.status == 4
    assert len(paused(ns)) == AT_ONCE
    assert named_in(result.stdout) == paused(ns)
    assert with_event(ns) == paused(ns)
    assert not_reached(result) == NAMES - paused(ns)
    assert f"Stopped by {stop.name}; run the command again" in result.stderr


def test_a_stopped_resume_accounts_for_every_service(ns, api, raydrift):
    make_services(ns, {PAUSED_UNTIL: "2999-01-01T00:00:00Z"})
    result = stopped(api, raydrift, "resume --all", requests=AT_ONCE)
    assert result.status == 4
    assert named_in(result.stdout) == NAMES - paused(ns)
    assert with_event(ns) == NAMES - paused(ns)
    assert not_reached(result) == paused(ns)


def test_a_pause_that_runs_out_of_time_accounts_for_every_service(ns, api, raydrift):
    make_services(ns)
    api.on(PATCH, forward, times=3)
    api.on(PATCH, hang)
    result = raydrift("pause", "--all", "--for=1h", timeout(4), status=4)
    assert len(paused(ns)) == 3
    assert named_in(result.stdout) == paused(ns)
    assert with_event(ns) == paused(ns)
    assert result.stderr.count("may have been stored") == AT_ONCE
    assert len(not_reached(result)) == len(NAMES) - 3 - AT_ONCE


def test_the_events_of_a_pause_do_not_wait_for_its_last_patch(ns, api, raydrift):
    make_services(ns)
    others_recorded = after(lambda: wait_until(lambda: len(with_event(ns)) == 19, "the Events"))
    api.on(PATCH, others_recorded, times=1)
    raydrift("pause", "--all", "--for=1h", status=0)
    assert with_event(ns) == NAMES


def test_a_scale_stopped_as_it_stores_says_so_and_records_it(ns, api, raydrift):
    ns.managed()
    result = stopped(api, raydrift, "scale llm gpu=3 --for 1h", signal.SIGHUP)
    assert result.status == 4
    assert "stored the override" in result.stdout
    assert "not applied yet" in result.stdout
    assert len(ns.events("Overridden")) == 1


def test_a_scale_stopped_before_it_stores_says_so(ns, api, raydrift):
    ns.managed()
    versions = ns.versions()
    result = stopped(api, raydrift, "scale llm gpu=3 --for 1h", pattern="resourcequotas")
    assert "Nothing was stored" in result.message("failed")
    assert ns.versions() == versions


def test_a_stopped_replacement_says_what_is_left(ns, api, raydrift):
    ns.managed(live={"gpu": (2, 2, 2)})
    ns.worker("stuck", "pending")
    result = stopped(api, raydrift, "replace llm stuck", signal.SIGHUP, "PATCH .*/rayclusters/")
    assert result.status == 4
    assert "the replacement has not ended" in result.stdout
    assert "Stopped by SIGHUP" in result.stderr
    assert "removes stuck" in ns.events("DriftCorrected")[0]


def test_a_stopped_adopt_says_so_and_prints_nothing_to_apply(ns, api, raydrift):
    ns.managed()
    result = stopped(api, raydrift, "adopt llm --output-dir out", pattern="GET .*/rayservices")
    assert "Stopped by SIGTERM" in result.message("failed")
    assert result.stdout == ""
