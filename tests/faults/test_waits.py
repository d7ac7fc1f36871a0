"""After any wait a run reads and plans again, and what it reports is what happened."""

import time

import pytest

from tests.lab.command import timeout
from tests.lab.proxy import after, forward, hang, reset, status

ONE, TWO, SIX = (1, 1, 1), (2, 2, 2), (6, 0, 6)
PATCH, READ_SPEC = "PATCH .*/rayclusters/", "GET .*/configmaps/llm-workers"
BUSY = status(429, Retry_After=1)
SECOND_THOUGHTS = {
    "restored": lambda ns: ns.desire(gpu=SIX),
    "paused": lambda ns: ns.annotate("llm", "raydrift.io/paused-until", "2999-01-01T00:00:00Z"),
}


def slowly(exchange):
    reply = exchange.upstream()
    time.sleep(2.5)
    exchange.answer(*reply)


@pytest.mark.parametrize("change", SECOND_THOUGHTS.values(), ids=SECOND_THOUGHTS)
@pytest.mark.parametrize(
    ("request_kind", "fault"),
    [(PATCH, BUSY), (READ_SPEC, BUSY), (READ_SPEC, slowly)],
    ids=["429 on the patch", "429 on a read", "a slow read"],
)
def test_a_change_of_mind_during_a_wait_costs_no_worker(
    ns, api, raydrift, change, request_kind, fault
):
    ns.managed(live={"gpu": SIX}, desired={"gpu": (0, 0, 6)})
    api.on(request_kind, after(lambda: change(ns), fault), times=1)
    result = raydrift("run", status=0)
    assert ns.get("RayCluster", "llm-active")["metadata"]["generation"] == 1
    assert ns.counts() == SIX
    assert result.summary["patches"] == 0


def test_a_pause_during_the_first_clusters_patch_spares_the_second(ns, api, raydrift):
    ns.managed(roles=["active", "pending"])
    api.on(PATCH, after(lambda: SECOND_THOUGHTS["paused"](ns)), times=1)
    raydrift("run", status=0)
    assert ns.counts() == TWO
    assert ns.counts("llm-pending") == ONE


def test_a_server_that_is_always_slow_still_gets_its_patch(ns, api, raydrift):
    ns.managed()
    api.on(READ_SPEC, slowly)
    raydrift("run", status=0)
    assert ns.counts() == TWO


@pytest.mark.parametrize("fault", [status(403), hang], ids=["403", "hang"])
def test_a_patch_that_landed_is_no_failure_when_the_next_read_fails(
    ns, api, raydrift, metrics, fault
):
    ns.managed()
    api.on(READ_SPEC, forward, times=1)
    api.on(READ_SPEC, fault)
    result = raydrift("run", timeout(6), status=0)
    assert metrics().states() == {"llm": "patched"}
    assert metrics().value("drift_remaining") == 0
    assert result.lines("unconfirmed", service="llm")
    assert [event["reason"] for event in ns.all("Event")] == ["DriftCorrected"]


@pytest.mark.parametrize(
    "pushgateway", [{}, {"RAYDRIFT_PUSHGATEWAY": None}], ids=["push", "no push"]
)
def test_warning_events_survive_a_run_that_times_out(ns, api, raydrift, pushgateway):
    ns.managed()
    ns.managed("bad", desired={"gpu": (1, 2, 1)})
    api.on("GET .*/rayservices.*fieldSelector", hang)
    api.on("GET .*/configmaps/", hang)
    ns.managed("unread", labelled_configmap=False)
    assert "Time ran out" in raydrift("run", timeout(5), status=4, **pushgateway).stderr
    assert {event["involvedObject"]["name"]: event["reason"] for event in ns.all("Event")} == {
        "llm": "DriftCorrectionFailed",
        "bad": "InvalidDesiredSpec",
    }


def test_a_large_round_is_confirmed_by_lists_and_a_rollback_in_it_still_wins(ns, api, raydrift):
    names = [f"s{number}" for number in range(60)]
    for name in names:
        ns.managed(name)
    api.on(PATCH + "s7-", after(lambda: ns.desire("s7", gpu=ONE)), times=1)
    raydrift("run", "--max-scale-down=0", status=0)
    assert [name for name in names if ns.counts(f"{name}-active") != TWO] == ["s7"]
    assert ns.counts("s7-active") == ONE
    assert len(api.seen("GET .*/configmaps/")) < 1.5 * len(names)  # one each, and not two


def test_a_step_whose_reply_was_lost_is_not_repeated_after_a_revert(ns, api, raydrift):
    def land_and_revert(exchange):
        exchange.upstream()
        ns.set_counts("llm-active", SIX)
        exchange.drop()

    ns.managed(live={"gpu": SIX}, desired={"gpu": (0, 0, 6)})
    api.on(PATCH, land_and_revert, times=1)
    assert "may have been applied" in raydrift("run", "--max-scale-down=2", status=4).stderr
    assert ns.counts() == SIX
    assert len(api.seen(PATCH)) == 1


def test_a_patch_with_no_answer_is_reported_although_it_is_no_longer_wanted(ns, api, raydrift):
    ns.managed(live={"gpu": SIX}, desired={"gpu": (0, 0, 6)})
    api.on(PATCH, after(lambda: ns.desire(gpu=SIX), reset), times=1)
    assert "may have been applied" in raydrift("run", status=4).message("failed")


def test_a_patch_that_hangs_does_not_keep_a_freed_permit_from_its_next_cluster(ns, api, raydrift):
    ns.managed("growing")
    for name in "ab":
        ns.managed(name, live={"gpu": SIX}, desired={"gpu": (5, 0, 6)})
    api.on(PATCH + "growing", hang)
    api.on(PATCH + "a-", status(403))
    api.on("GET .*/configmaps/b-", slowly, times=1)
    raydrift("run", "--max-shrinks=1", timeout(20), status=4)
    assert ns.counts("b-active") == (5, 0, 6)
