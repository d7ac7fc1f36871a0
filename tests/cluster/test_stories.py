"""The chart's image, service account and schedule, beside KubeRay and Ray Serve under load."""

import json
from dataclasses import replace
from datetime import datetime

import pytest

from reconciler.observe.decode import decode_cluster
from reconciler.plan.permits import AUTOSCALER
from tests.lab.command import replace_workers
from tests.lab.conditions import workers_in_sync
from tests.lab.namespace import counts_entry
from tests.lab.node.ray import NONE, ONE, PATIENCE, Serving
from tests.lab.process import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]

TWO = (2, 2, 2)


def test_one_worker_becomes_two_in_place(llm, install, direct):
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
    assert llm.counts() == TWO
    assert llm.identity() == identity
    assert first in llm.pods()
    assert requests.lost == []
    assert metrics.states() == {"llm": "patched"}
    assert metrics.value("last_run_success") == 1
    assert metrics.value("live_replicas", field="replicas") == 2
    # The operator has written the status since, for the new worker.
    assert workers_in_sync(llm.ns)["reason"] == "InSync"
    row = direct("status", f"{llm.ns.name}/llm", status=0).stdout.splitlines()[1].split()
    name, state, _health, workers, *_, installation = row
    assert name == "llm"
    assert state == "in-sync"
    assert workers == "2/2"
    assert installation == f"{llm.ns.name}.{release.name}"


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
    assert llm.identity() == identity
    assert requests.lost == []


@pytest.fixture
def autoscaled(ns):
    yield Serving(ns, gpu=(1, 1, 2), autoscaling=True)
    ns.delete("RayService", "llm")


def test_new_bounds_land_and_hold_and_replicas_stays_the_autoscalers(autoscaled, install, direct):
    llm, identity = autoscaled, autoscaled.identity()
    with llm.traffic() as requests:
        llm.ns.desire(gpu=(4, 2, 4))
        release = install(llm.ns, suspend=True)
        changes = release.run_now().lines("changed")
        assert {c["field"]: c["new"] for c in changes} == {"minReplicas": 2, "maxReplicas": 4}
        llm.wait_for_workers(2)

        llm.scale_model(3)  # which the old maximum would not have allowed
        wait_until(lambda: llm.counts() == (3, 2, 4), "the autoscaler's own count", **PATIENCE)
        assert release.run_now().summary["in_sync"] == 1
        llm.wait_for_workers(3)
        # The order of permits rests on this name.
        writer = decode_cluster(llm.ns.get("RayCluster", llm.cluster())).last_writer
        assert writer.manager == AUTOSCALER
        assert llm.counts() == (3, 2, 4)

        llm.ns.desire(gpu=(None, 4, 4))
        direct("run", status=0)
        llm.wait_for_workers(4)
        busy = llm.wait_for_replicas(3)
        llm.ns.desire(gpu=(None, 1, 1))
        assert direct("run", status=0).lines("held", reason="workers-busy")
        assert workers_in_sync(llm.ns)["reason"] == "Held"
        llm.wait_for_workers(3)
        assert llm.counts()[1:] == (1, 3)
        assert set(llm.pods()) == busy

        llm.ns.desire(gpu=(None, 1, 3))
        replace_workers(direct, min(busy))
        llm.wait_for_workers(3)
    assert llm.counts()[1:] == (1, 3)
    assert set(llm.pods()) & busy == busy - {min(busy)}
    assert llm.identity() == identity
    assert requests.lost == []


@pytest.fixture
def at_hand(llm, direct):
    """The command as a person has it, aimed at the shared service."""
    command = replace(direct, environment=direct.environment | {"RAYDRIFT_NAMESPACE": llm.ns.name})
    yield command
    llm.ns.annotate("llm", "raydrift.io/override", None)


def test_a_scale_is_waited_for_survives_a_roll_and_ends_by_itself(llm, install, at_hand):
    old = llm.cluster()
    llm.ns.desire(gpu=(1, None, None))  # so only the override's end can bring the maximum back
    with llm.traffic() as requests:
        with llm.no_room_for_new_pods():
            at_hand("scale", "llm", "gpu=2", "--for", "1h", status=0)
            missing = at_hand("wait", "llm", "--timeout", 10, status=5).stdout
            assert "1 of 2 worker pods running, 1 pending" in missing
            failed = at_hand("run", "llm", "--wait", 1, "--fail-on", "workers-missing", status=5)
            assert "workers-missing" in failed.message("fail-on")
        at_hand("wait", "llm", "--timeout", 110, status=0)
        assert len(llm.pods()) == 2
        assert len(llm.ready_workers()) == 1

        template = "/spec/rayClusterConfig/workerGroupSpecs/0/template/metadata"
        roll = {"op": "add", "path": template, "value": {"annotations": {"after": old}}}
        llm.ns.patch("RayService", "llm", [roll])  # the service says 1, so the new cluster has 1
        following = at_hand.start("run", "llm", "--wait", 420, "--fail-on", "workers-missing")
        try:
            sized = next(e for e in map(json.loads, following.stderr) if e["event"] == "changed")
            new = llm.cluster("pending")
            assert sized["cluster"] == new
            assert sized["source"] == "override"
            created = llm.ns.get("RayCluster", new)["metadata"]["creationTimestamp"]
            delay = datetime.fromisoformat(sized["timestamp"]) - datetime.fromisoformat(created)
            print(f"The new cluster was sized {delay.total_seconds():.1f} s after it was made")
            release = install(llm.ns)
            log = following.communicate(timeout=500)[1]
        finally:
            following.kill()
        assert following.returncode == 0, log
        assert llm.cluster() == new
        assert llm.counts() == (2, 1, 2)
        assert len(llm.pods()) == 2
        wait_until(lambda: requests.answers[-1] in llm.pods(), "answers from the new cluster")

        busy = llm.wait_for_replicas(1)
        at_hand("scale", "llm", "gpu=2", "--for", "3s", status=0)
        wait_until(lambda: llm.counts() == ONE, "the CronJob to end the override", **PATIENCE)
        at_hand("wait", "llm", "--timeout", 110, status=0)
    assert set(llm.pods()) == busy
    assert llm.cluster("pending") is None
    assert requests.lost == []
    assert release.metrics().by("raycluster", "drift_remaining") == {new: 0}
    wait_until(lambda: not llm.ns.get("RayCluster", old), "the old cluster to go", **PATIENCE)
