"""The health that `status` gives a real service, by what KubeRay and the scheduler write."""

import pytest

from tests.lab.node.ray import NONE, ONE, PATIENCE
from tests.lab.process import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]

WORKERS_METADATA = "/spec/rayClusterConfig/workerGroupSpecs/0/template/metadata"


def test_status_sees_degraded_stuck_and_down(llm, direct):
    ns, active = llm.ns, llm.cluster()

    def becomes(health, *words):
        def look():
            (shown,) = direct("status", f"{ns.name}/llm", "-o", "json", status=0).json["services"]
            said = shown["healthMessage"]
            print(shown["health"], said)  # pytest shows it if the test fails
            return shown["health"] == health and all(each in said for each in words)

        wait_until(look, f"{health}, with {words}", seconds=180, every=2)

    def kill(kind):
        selector = f"--selector=ray.io/cluster={active},ray.io/node-type={kind}"
        ns.plane.kubectl("delete", "pods", selector, "-n", ns.name, "--grace-period=1")

    config = ns.get("RayService", "llm")["spec"]["rayClusterConfig"]  # other stories change it
    ns.desire(gpu=ONE)
    becomes("healthy")
    with llm.no_room_for_new_pods():
        ns.set_counts(active, ONE, position=1)
        becomes("degraded", 'Group "spare" has 0 of 1', "Unschedulable")
        ns.set_counts(active, NONE, position=1)

        rolls = {"op": "add", "path": WORKERS_METADATA, "value": {"annotations": {"roll": "1"}}}
        ns.patch("RayService", "llm", [rolls])
        becomes("stuck", "Unschedulable: 0/1 nodes are available", "Add nodes")

        kill("head")
        becomes("down", "ZeroServeEndpoints", "The head pod")

        # A revert alone would start a third cluster.
        pending = llm.cluster("pending")
        revert = {"op": "replace", "path": "/spec/rayClusterConfig", "value": config}
        ns.patch("RayService", "llm", [revert])

        def roll_is_undone():
            ns.patch("RayService", "llm/status", {"status": {"pendingServiceStatus": None}})
            for each in ns.all("RayCluster"):
                if (name := each["metadata"]["name"]) != active:
                    ns.delete("RayCluster", name)
            return llm.cluster("pending") is None and len(ns.all("RayCluster")) == 1

        wait_until(roll_is_undone, f"{pending} to go", **PATIENCE)
        kill("worker")  # its Ray has lost its head, and would take a minute to notice
    becomes("healthy")
    llm.wait_until_serving()
    assert llm.cluster() == active
