"""With no raydrift image and no CronJob: the hook script and the guardrails, under load."""

import pytest

from tests.lab.containers import DEBIAN_BASE
from tests.lab.guardrails import VERSION, wait_until_counts_are_kept
from tests.lab.namespace import FIELDS
from tests.lab.node import images
from tests.lab.node.ray import ONE, PATIENCE
from tests.lab.process import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]

TWO = (2, 2, 2)


def values(counts):
    """The image runs as root. With this volume it has Ray, though not in its `python3`."""
    ray = {"path": str(images.ray_library(images.RAY_VERSION))}
    return {
        "cronJob": {"enabled": False},
        "hook": {"script": {"enabled": True, "image": DEBIAN_BASE}},
        "extraVolumes": [{"name": "ray", "hostPath": ray}],
        "extraVolumeMounts": [
            {"name": "ray", "mountPath": images.RAY_FOLDER},
            {"name": "ray", "mountPath": "/usr/local/bin/ray", "subPath": "bin/ray"},
        ],
        "networkPolicy": {"enabled": True},
        "services": {"llm": {"groups": {"gpu": dict(zip(FIELDS, counts, strict=True))}}},
    }


def test_the_script_takes_the_idle_workers_and_no_other(llm, install):
    llm.ns.set_counts(llm.cluster(), (4, 0, 4))
    llm.wait_for_workers(4)
    llm.scale_model(2)  # now, so that the busy ones need not be the oldest
    busy = llm.wait_for_replicas(2)
    assert {pod["spec"]["containers"][0]["name"] for pod in llm.pods().values()} == {"proxy"}
    with llm.traffic() as requests:
        install(llm.ns, **values((1, 0, 4)))
        assert llm.counts() == (2, 0, 4)
        llm.wait_for_workers(2)
    assert set(llm.pods()) == busy
    assert requests.lost == []
    assert not [name for name in llm.ns.named_for_deletion(llm.cluster()) if "draining" in name]


def test_the_scripts_counts_outlast_a_rewrite_and_a_roll(llm, install):
    ns, old = llm.ns, llm.cluster()

    def annotations():
        return ns.get("RayCluster", old)["metadata"]["annotations"]

    release = install(ns, **values(ONE))
    wait_until_counts_are_kept(ns)
    with llm.traffic() as requests:
        release.apply(**values(TWO))  # the service still says 1
        assert llm.counts() == TWO
        llm.wait_for_workers(2)
        workers = set(llm.pods())

        ns.patch("RayCluster", old, {"metadata": {"annotations": {VERSION: "v1.2.0"}}})
        wait_until(lambda: annotations()[VERSION] != "v1.2.0", "KubeRay to rewrite the cluster")
        assert llm.counts() == TWO

        template = "/spec/rayClusterConfig/workerGroupSpecs/0/template/metadata"
        roll = {"op": "add", "path": template, "value": {"annotations": {"after": old}}}
        ns.patch("RayService", "llm", [roll])
        new = wait_until(
            lambda: (name := llm.cluster("pending")) and ns.get("RayCluster", name), "a new cluster"
        )["metadata"]
        assert ns.counts(new["name"]) == TWO
        assert new["generation"] == 1
        assert {
            n for n, pod in llm.pods().items() if "deletionTimestamp" not in pod["metadata"]
        } == workers
        wait_until(lambda: llm.cluster() != old, "KubeRay to promote it", **PATIENCE)
        llm.wait_for_workers(2)
        wait_until(lambda: requests.answers[-1] in llm.pods(), "answers from the new cluster")
    assert requests.lost == []
    ns.delete("RayCluster", old)  # sooner than KubeRay would, to free the machine

    release.helm("rollback", release.name, "1")
    assert llm.counts() == ONE
