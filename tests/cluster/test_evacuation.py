"""`kubectl drain` on two real nodes, under load, with only the chart's CronJob at work."""

import pytest

from tests.cluster.test_graceful import holds, serving, size
from tests.lab.conditions import workers_in_sync
from tests.lab.evictions import eviction_of
from tests.lab.node.drain import ONLY_WORKERS, draining, full
from tests.lab.node.network import NODE_NAME
from tests.lab.node.ray import ON_TWO_WORKERS_WITH_NO_PROXY, ONE, PATIENCE
from tests.lab.node.release import Release
from tests.lab.process import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]


def evacuating(**more):
    """Runs are started by hand, so that no story waits a minute for each."""
    return {"suspend": True, "evacuation": {"enabled": True} | more}


def runs_until(release, condition, what):
    """The reasons of every hold on the way."""
    seen = set()

    def run():
        seen.update(holds(release.run_now()))
        return condition()

    wait_until(run, what, seconds=420, every=3)
    return seen


def drained_under_load(llm, release, node):
    """It ends by itself, with the workers on the other node and every request answered."""
    counts, old = llm.counts(), llm.workers_on(node)
    assert (old, release.run_now().summary["in_sync"]) == (set(llm.pods()), 1)
    with llm.traffic() as requests, draining(llm.ns.plane, node) as drain:
        drain.wait_for_its_evictions()
        assert "replacing" in runs_until(release, drain.has_ended, "the drain to end")
        wait_until(lambda: release.run_now().summary["in_sync"], "the usual counts", **PATIENCE)
        llm.wait_for_workers(len(old))
        assert requests.answers[-1] in llm.workers_on(NODE_NAME)
    assert (requests.lost, llm.counts(), llm.workers_on(node)) == ([], counts, set())


def test_a_drain_is_called_off_then_times_out_and_then_finds_room(
    second_node, plane, gateway, tmp_path, llm
):
    """One story, because each step leaves the worker where the next one needs it."""
    if llm.workers_on(second_node):
        with draining(plane, second_node) as drain:
            wait_until(drain.has_ended, "the worker to go to the first node")
            llm.wait_for_workers(1)
        llm.wait_until_serving()
    llm.ns.desire(gpu=ONE)
    release = Release(llm.ns, "drift", gateway, tmp_path)
    values = {"tolerations": [{"operator": "Exists"}]}  # since no node will take other pods
    try:
        release.apply(**values, **evacuating())
        with full(plane, second_node):
            a_drain_is_called_off(llm, release)
        release.apply(**values, **evacuating(timeout="45s"))
        with_no_room_the_worker_is_let_go_at_the_timeout(llm, release, second_node)
        release.apply(**evacuating())
        llm.ns.desire(gpu=ONE, spare=ONE)  # an idle worker
        release.run_now()
        llm.wait_for_workers(2)
        drained_under_load(llm, release, second_node)
        the_watchdog_ends_a_wait_that_no_run_does(llm, release)
        release.run_now()
        assert llm.ns.all("PodDisruptionBudget")
    finally:
        release.uninstall()
    wait_until(lambda: not llm.ns.all("PodDisruptionBudget"), "the budgets to go with it")


def a_drain_is_called_off(llm, release):
    (old,) = llm.pods()
    release.run_now()
    with llm.traffic() as requests:
        with draining(llm.ns.plane, NODE_NAME, ONLY_WORKERS) as drain:
            drain.wait_for_its_evictions()
            assert "roll" in release.run_now().message("finding", kind="head-on-leaving-node")
            wait_until(lambda: len(llm.pods()) == 2, "the spare", **PATIENCE)
            held = holds(release.run_now())["replacing"]
            assert [f"to evacuate {NODE_NAME}" in held, "Unschedulable" in held] == [True, True]
            assert workers_in_sync(llm.ns)["reason"] == "Progressing"  # a node may yet come
        runs_until(release, lambda: llm.counts() == ONE, "the spare to go")
        llm.wait_for_workers(1)
    assert (requests.lost, llm.ready_workers()) == ([], {old})


def with_no_room_the_worker_is_let_go_at_the_timeout(llm, release, second_node):
    (old,) = llm.pods()
    plane = llm.ns.plane
    with full(plane, NODE_NAME):  # so that the next worker goes to the second
        with full(plane, second_node), draining(plane, NODE_NAME, ONLY_WORKERS) as drain:
            drain.wait_for_its_evictions()
            with llm.traffic() as requests:
                assert "replacing" in holds(release.run_now())
            assert (requests.lost, llm.counts(), drain.has_ended()) == ([], (2, 1, 2), False)
            runs_until(release, lambda: llm.ns.events("EvacuationTimedOut"), "the timeout")
            assert release.metrics().value("finding", kind="evacuation-timed-out") == 1
            assert f"{old} on {NODE_NAME}" in llm.ns.events("EvacuationTimedOut")[0]
            wait_until(drain.has_ended, "the drain to end", **PATIENCE)
            assert llm.counts() == ONE
        llm.wait_for_workers(1)
    llm.wait_until_serving()


def the_watchdog_ends_a_wait_that_no_run_does(llm, release):
    plane, (worker,) = llm.ns.plane, llm.busy_workers()
    assert eviction_of(llm.ns, worker) == 429
    long_ago = {"key": "karpenter.sh/disrupted", "effect": "PreferNoSchedule"}
    long_ago["timeAdded"] = "2020-01-01T00:00:00Z"
    plane.patch(f"/api/v1/nodes/{NODE_NAME}", {"spec": {"taints": [long_ago]}})
    try:
        source = f"--from=cronjob/{release.name}-raydrift-watchdog"
        plane.kubectl("create", "job", "watchdog", source, "-n", llm.ns.name)
        wait_until(lambda: eviction_of(llm.ns, worker) == 201, "the watchdog", **PATIENCE)
    finally:
        plane.patch(f"/api/v1/nodes/{NODE_NAME}", {"spec": {"taints": None}})


def test_under_the_autoscaler(second_node, plane, install):
    with serving(plane, autoscaling=True) as llm:
        llm.ns.desire(gpu=(None, 1, 1))
        release = install(llm.ns, **evacuating())
        release.run_now()
        drained_under_load(llm, release, second_node)


def test_a_model_that_spans_two_workers(second_node, plane, install):
    with serving(plane, workers=2, serve=ON_TWO_WORKERS_WITH_NO_PROXY) as llm:
        llm.ns.desire(gpu=size(2))
        drained_under_load(llm, install(llm.ns, **evacuating(maxSurge=2)), second_node)
