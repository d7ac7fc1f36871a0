"""The chart's image, service account and schedule, beside KubeRay and Ray Serve under load."""

import pytest

from reconciler.plan.allocation import AUTOSCALER
from reconciler.read.decode import decode_cluster
from tests.lab.namespace import counts_entry
from tests.lab.node.ray import NONE, ONE, PATIENCE, Serving
from tests.lab.process import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]

TWO = (2, 2, 2)


def test_one_worker_becomes_two_in_place(llm, install):
    llm.ns.desire(gpu=ONE)
    identity, (first,) = llm.identity(), llm.pods()
    with llm.traffic() as requests:
        llm.ns.set_counts("llm", TWO, kind="RayService")
        llm.ns.desire(gpu=TWO)
        release = install(llm.ns)
        run = release.next_run()
        metrics = release.metrics()
        llm.wait_for_workers(2)
    assert [(line["old"], line["new"]) for line in run.lines("changed")] == [(1, 2)] * 3
    assert (llm.counts(), llm.identity(), first in llm.pods()) == (TWO, identity, True)
    assert requests.lost == []
    assert (metrics.states(), metrics.value("last_run_success")) == ({"llm": "patched"}, 1)
    assert metrics.value("live_replicas", field="replicas") == 2


def test_the_hook_lands_an_upgrade_and_its_rollback(llm, install):
    def values(spare):
        groups = [counts_entry("gpu", ONE), counts_entry("spare", spare)]
        return {"hook": {"enabled": True}, "services": {"llm": {"workerGroupSpecs": groups}}}

    identity = llm.identity()
    with llm.traffic() as requests:
        release = install(llm.ns, **values(NONE))
        # Helm starts just after a scheduled run, so only the hook can have done it when it ends.
        assert release.next_run().summary["in_sync"] == 1
        release.apply(**values(ONE))
        assert llm.counts("spare") == ONE
        llm.wait_for_workers(2)

        assert release.next_run().summary["in_sync"] == 1
        release.helm("rollback", release.name)
        assert llm.counts("spare") == NONE
        llm.wait_for_workers(1)
    assert (llm.identity(), requests.lost) == (identity, [])


@pytest.fixture
def autoscaled(ns):
    yield Serving(ns, gpu=(1, 1, 2), autoscaling=True)
    ns.delete("RayService", "llm")


def test_new_bounds_land_and_hold_and_replicas_stays_the_autoscalers(autoscaled, install):
    llm, identity = autoscaled, autoscaled.identity()
    with llm.traffic() as requests:
        llm.ns.desire(gpu=(4, 2, 4))
        release = install(llm.ns)
        changes = release.next_run().lines("changed")
        assert {c["field"]: c["new"] for c in changes} == {"minReplicas": 2, "maxReplicas": 4}
        llm.wait_for_workers(2)

        llm.scale_model(3)  # which the old maximum would not have allowed
        wait_until(lambda: llm.counts() == (3, 2, 4), "the autoscaler's own count", **PATIENCE)
        assert release.next_run().summary["in_sync"] == 1
        llm.wait_for_workers(3)
    # The order of permits rests on this name.
    writer = decode_cluster(llm.ns.get("RayCluster", llm.cluster())).last_writer
    assert writer.manager == AUTOSCALER
    assert (llm.counts(), llm.identity(), requests.lost) == ((3, 2, 4), identity, [])


def test_a_roll_ends_with_the_desired_counts_on_the_new_cluster(llm, install):
    old = llm.cluster()
    with llm.traffic() as requests:
        llm.ns.desire(gpu=TWO)  # the service still says 1, and so the new cluster starts with 1
        release = install(llm.ns)
        template = "/spec/rayClusterConfig/workerGroupSpecs/0/template/metadata"
        roll = {"op": "add", "path": template, "value": {"annotations": {"after": old}}}
        llm.ns.patch("RayService", "llm", [roll])
        wait_until(lambda: llm.cluster() != old, "KubeRay to promote a new cluster", **PATIENCE)
        llm.wait_for_workers(2)
        wait_until(lambda: requests.answers[-1] in llm.pods(), "answers from the new cluster")
        assert release.next_run().summary["in_sync"] == 1
    assert (llm.counts(), llm.cluster("pending"), requests.lost) == (TWO, None, [])
    assert release.metrics().by("raycluster", "drift_remaining") == {llm.cluster(): 0}
    wait_until(lambda: not llm.ns.get("RayCluster", old), "the old cluster to go", **PATIENCE)
