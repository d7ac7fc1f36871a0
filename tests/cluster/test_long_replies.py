"""Shrinks and evictions under long streamed replies, on two nodes.

The chart has only its image set, and its CronJob keeps to its own schedule.
"""

import re
import time

import pytest

from tests.lab.conditions import workers_in_sync
from tests.lab.node.drain import ONLY_WORKERS, draining, full
from tests.lab.node.evicting import (
    PATIENT,
    evict,
    losing_no_stream,
    protected_service,
    wait_until_gone,
    wait_until_spares_are_back,
)
from tests.lab.node.network import NODES
from tests.lab.node.ray import NONE, ONE, PATIENCE, TIMEOUT
from tests.lab.node.shrinking import as_a_person, holds
from tests.lab.process import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]

TWO = (2, 2, 2)


def test_an_evicted_worker_under_the_autoscaler(second_node, plane, install):
    """No version is given, so it is Ray's default."""
    with protected_service(plane, autoscaling=True, autoscaler=None, serve=(PATIENT, {})) as llm:
        llm.ns.desire(gpu=(None, 1, 1))
        install(llm.ns, pushes=False)
        (old,) = llm.pods()
        with losing_no_stream(llm):
            evict(llm, old)
            wait_until_gone(llm, [old])
            wait_until_spares_are_back(llm, pods=1)
        assert llm.counts()[1:] == (1, 1)


# The remaining tests share one service, in an order in which each finds the workers that it needs.


@pytest.fixture(scope="module")
def llm(second_node, plane):
    """Its model can run in either group, and has Serve's default timeout at first."""
    with protected_service(plane, movable=True) as service:
        yield service


def held_for(llm, words):
    def message():
        said = (workers_in_sync(llm.ns) or {}).get("message", "")
        return words in said and said

    return wait_until(message, f"a hold with {words!r}", **PATIENCE)


def node_of(llm, pod):
    return llm.pods()[pod]["spec"]["nodeName"]


def arrange(llm, replicas):
    """Gives the service that many workers in its second group, each with a replica of the model."""
    counts = (replicas,) * 3
    llm.ns.desire(gpu=NONE, spare=counts)
    llm.ns.set_counts(llm.cluster(), counts, position=1)
    llm.set_timeout(PATIENT[TIMEOUT], replicas)
    wait_until_spares_are_back(llm, pods=replicas)
    return sorted(llm.wait_for_replicas(replicas))


def test_the_first_long_request_among_short_ones_holds_a_shrink(llm, tmp_path):
    raydrift = as_a_person(llm.ns, tmp_path)

    def run(*options):
        return raydrift("run", "--timeout=90", *options, status=0)

    def is_held_by_the_watch():
        """Every run must be held, though the first may be for the count of open requests."""
        return "one has been open for" in holds(run())["workers-busy"]

    with llm.traffic():
        llm.ns.set_counts(llm.cluster(), ONE, position=1)
        llm.wait_for_workers(2)
        llm.ns.desire(gpu=NONE, spare=ONE)
        wait_until(lambda: run("--dry-run").lines("would drain"), "a drain to be safe", **PATIENCE)
        with llm.one_open_stream():
            wait_until(is_held_by_the_watch, "a hold that names the open request", **PATIENCE)
    assert llm.ns.named_for_deletion(llm.cluster()) == []


def test_a_shrink_is_held_until_the_timeout_is_raised(llm, install):
    (old,) = llm.busy_workers()
    with losing_no_stream(llm):
        llm.ns.set_counts(llm.cluster(), ONE, position=1)
        llm.wait_for_workers(2)
        llm.ns.desire(gpu=NONE, spare=ONE)
        install(llm.ns, pushes=False)
        message = held_for(llm, "whose requests have taken")
        assert "Hold workers-busy" in message
        assert workers_in_sync(llm.ns)["reason"] == "Held"
        assert llm.busy_workers() == {old}

        llm.set_timeout(int(re.search(rf"`{TIMEOUT}: (\d+)`", message)[1]))
        wait_until_gone(llm, [old])
    assert llm.counts() == NONE


def test_the_node_of_the_only_replica_is_drained(llm, plane, install):
    install(llm.ns, pushes=False)
    (old,) = arrange(llm, 1)
    with losing_no_stream(llm), draining(plane, node_of(llm, old), ONLY_WORKERS) as drain:
        held_for(llm, 'Hold replacing: Group "spare" needs a successor')
        assert llm.ns.named_for_deletion(llm.cluster(), position=1) == []
        wait_until(drain.has_ended, "the drain to end", **PATIENCE)
        wait_until_spares_are_back(llm, pods=1)
    assert llm.counts("spare") == ONE


def test_two_workers_are_evicted_half_a_minute_apart(llm, install):
    install(llm.ns, pushes=False)
    first, second = arrange(llm, 2)
    with losing_no_stream(llm):
        evict(llm, first)
        time.sleep(30)
        evict(llm, second)
        wait_until_gone(llm, [first, second])
        wait_until_spares_are_back(llm, pods=2)
    assert llm.counts("spare") == TWO


def test_a_drain_with_no_room_for_a_successor_ends_at_the_grace_period(llm, plane, install):
    """Its runs are started by hand, and go on a full node, so that the period can be short."""
    release = install(llm.ns, suspend=True, tolerations=[{"operator": "Exists"}])
    node, seconds = node_of(llm, arrange(llm, 2)[0]), 120
    (other,) = set(NODES) - {node}
    with (
        full(plane, other),
        draining(plane, node, ONLY_WORKERS, f"--grace-period={seconds}") as drain,
    ):
        drain.wait_for_its_evictions()
        began = time.monotonic()
        release.run_now()
        assert "Unschedulable" in release.run_now().message("held", reason="replacing")
        wait_until(drain.has_ended, "the drain to end", seconds=seconds + 120)
        assert time.monotonic() - began > seconds - 10
        release.run_now()
        assert llm.counts("spare") == TWO
