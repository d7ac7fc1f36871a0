"""Workers give way to new ones under load. test_several_hosts.py replaces wider ones."""

import json

import pytest

from reconciler.ray.head import command_for
from tests.lab.command import finish
from tests.lab.conditions import workers_in_sync
from tests.lab.node.network import NODE_NAME
from tests.lab.node.ray import ONE, PATIENCE
from tests.lab.process import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]


def test_the_cronjob_finishes_a_replacement_whose_command_was_killed(llm, install, direct):
    (old,) = llm.pods()
    llm.ns.desire(gpu=(1, None, None))  # so only the record can bring the maximum back
    release = install(llm.ns, suspend=True, tolerations=[{"operator": "Exists"}])  # of the cordon
    with llm.traffic() as requests:
        with llm.no_room_for_new_pods():
            killed = direct.start("replace", f"{llm.ns.name}/llm", "--node", NODE_NAME)
            wait_until(lambda: len(llm.pods()) == 2, "the spare", **PATIENCE)
            killed.kill()
            finish(killed)
            held = release.run_now().message("held", reason="replacing")
            assert "serve on while" in held
            assert "Unschedulable" in held
            assert workers_in_sync(llm.ns)["reason"] == "Progressing"  # a node may yet come
            assert release.metrics().value("drift_detected", group="gpu") == 0
            assert llm.counts() == (2, 1, 2)
            assert llm.busy_workers() == {old}
        llm.wait_for_workers(2)
        wait_until(lambda: release.run_now() and llm.counts() == ONE, "its end", 420, every=5)
        llm.wait_for_workers(1)
    assert old not in llm.pods()
    assert requests.lost == []
    assert workers_in_sync(llm.ns)["reason"] == "InSync"


def test_no_spare_is_added_that_the_cronjob_could_not_take_back(llm, install, direct):
    llm.ns.desire(gpu=ONE)
    install(llm.ns, scaleDown="any")

    def is_refused():
        """At first Serve's metrics may hold the worker back, so that no spare is needed yet."""
        said = direct("replace", f"{llm.ns.name}/llm", "--group=gpu", "--timeout=30").stdout
        assert llm.counts() == ONE
        return "with scaleDown `any` it may not list Pods" in " ".join(said.split())

    wait_until(is_refused, "the refusal", **PATIENCE)


def test_the_probe_drains_no_replica_of_which_serve_has_said_nothing(llm):
    """Given the head's address, as by the hook script, the probe does not ask Serve."""

    def probe(*drains):
        command = ("env", "RAYDRIFT_HEAD=127.0.0.1:6379", *command_for("probe.py"), "60", *drains)
        return json.loads(llm.in_head(*command).rpartition("\nraydrift ")[2])

    (pod,) = llm.pods()
    (node,) = (name for name, its in probe()["nodes"].items() if its["pod"] == pod)
    after = probe(f"busy:{node}")
    assert node in after["refused"]
    assert after["nodes"][node]["status"] == "RUNNING"
