"""Which Pods the real operator deletes. There is no kubelet, so the tests set their states."""

import time

import pytest

from reconciler.rules.removal import DRAIN_MARK
from tests.lab.admission import slow_new_pods
from tests.lab.namespace import cluster_spec, worker_group
from tests.lab.process import wait_until
from tests.lab.story import CONFIG, SEVERAL_RECONCILES, Story

pytestmark = [pytest.mark.operator, pytest.mark.usefixtures("running_operator", "idle_first")]


def serving(ns, counts, **more):
    story = Story(ns, counts, **more)
    story.promote()
    for pod in story.pods("worker"):
        ns.set_state(pod, "ready")
    return story


def test_undoing_a_stuck_scale_up_keeps_the_workers_that_run(ns, raydrift):
    story = serving(ns, (3, 0, 8))
    running = story.pods("worker")
    for replicas in (8, 3):
        ns.desire(gpu=(replicas, 0, 8))
        raydrift("run", status=0)
        story.wait_for_workers(replicas)
    assert story.pods("worker") == running


@pytest.mark.parametrize("mode", ["graceful", "idle-first"])
def test_a_growth_that_is_corrected_at_once_keeps_the_workers_that_run(ns, raydrift, mode):
    story = serving(ns, (4, 0, 60))
    running = story.pods("worker")
    with slow_new_pods(ns):
        ns.desire(gpu=(20, 0, 60))
        raydrift("run", status=0)
        ns.desire(gpu=(6, 0, 60))
        held = raydrift("run", f"--scale-down={mode}", status=0).message("held")
        assert "KubeRay may still be creating" in held
        wait_until(
            lambda: raydrift("run", f"--scale-down={mode}").summary["patched"], "the fall", 90
        )
    story.wait_for_workers(6)
    time.sleep(SEVERAL_RECONCILES / 2)
    assert running < story.pods("worker")


def test_a_step_of_one_costs_one_pod_however_long_pods_take_to_end(ns, raydrift):
    story = serving(ns, (10, 0, 10))
    for pod in story.pods("worker"):
        ns.patch("Pod", pod, {"metadata": {"finalizers": ["example.com/slow-to-end"]}})
    ns.desire(gpu=(5, 0, 10))
    raydrift("run", "--max-scale-down=1", status=0)
    time.sleep(SEVERAL_RECONCILES)
    assert len(story.pods("worker")) == 9
    raydrift("run", "--max-scale-down=1", status=0)  # while the first is still ending
    first, second = ns.named_for_deletion(story.name)
    time.sleep(2)  # KubeRay miscounts a named pod that vanishes in the middle of a reconcile
    ns.patch("Pod", first, {"metadata": {"finalizers": None}})
    story.wait_for_workers(8)
    time.sleep(SEVERAL_RECONCILES)
    assert len(story.pods("worker")) == 8
    ns.desire(gpu=(8, 0, 10))
    raydrift("run", status=0)
    assert ns.named_for_deletion(story.name) == [second]


def test_a_multi_host_group_loses_whole_replicas_or_says_that_kuberay_chooses(ns, raydrift):
    config = cluster_spec([worker_group("gpu", (3, 0, 3), numOfHosts=2)])
    story = serving(ns, (3, 0, 3), config=config)
    label = "ray.io/worker-group-replica-name"
    replica = {p: ns.get("Pod", p)["metadata"]["labels"].get(label) for p in story.pods("worker")}
    idle = {pod for pod in replica if replica[pod] == replica[min(replica)]}
    for pod in idle:
        ns.set_state(pod, "idle")
    ns.desire(gpu=(2, 0, 3))
    result = raydrift("run", status=0)
    story.wait_for_workers(4)
    if any(replica.values()):
        assert story.pods("worker") == set(replica) - idle
    else:
        assert "which hosts form a replica" in result.message("spec warning")


@pytest.mark.parametrize("hosts", [1, 2])
def test_the_mark_of_a_drain_deletes_nothing_and_stops_no_growth(ns, raydrift, hosts):
    config = cluster_spec([worker_group("gpu", (1, 0, 3), numOfHosts=hosts)])
    story = serving(ns, (1, 0, 3), config=config)
    first = story.pods("worker")
    marks = {"workersToDelete": sorted(DRAIN_MARK + pod for pod in first)}
    path = "/spec/workerGroupSpecs/0/scaleStrategy"
    ns.patch("RayCluster", story.name, [{"op": "add", "path": path, "value": marks}])
    ns.desire(gpu=(2, 0, 3))
    assert raydrift("run", status=0).lines("held", reason="draining")
    story.wait_for_workers(2 * hosts)
    assert first < story.pods("worker")
    assert ns.named_for_deletion(story.name) == marks["workersToDelete"]


def test_a_lower_maximum_is_judged_by_the_pods_although_replicas_was_reset(ns, raydrift):
    config = cluster_spec({"gpu": (8, 1, 10)}, enableInTreeAutoscaling=True)
    story = serving(ns, (8, 1, 10), config=config)
    ns.set_counts("llm", (1, None, None), kind="RayService")
    append = {"op": "add", "path": f"{CONFIG}/workerGroupSpecs/-"}
    ns.patch("RayService", "llm", [append | {"value": worker_group("cpu", (0, 0, 1))}])
    wait_until(lambda: story.counts() == (1, 1, 10), "the operator to reset replicas")
    ns.desire(gpu=(None, 1, 2))
    assert "remove 6 pods (6 GPUs)" in " ".join(raydrift("diff", status=1).stdout.split())
    assert raydrift("run", "--max-scale-down=0", status=0).lines("held", reason="scale-down-limit")
    assert story.counts() == (1, 1, 10)


@pytest.mark.needs_field("RayService.spec.upgradeStrategy")
def test_counts_for_a_new_shape_do_not_shrink_the_old_one(ns, raydrift):
    story = serving(ns, (4, 4, 4), spec={"upgradeStrategy": {"type": "None"}})
    gpus = (
        f"{CONFIG}/workerGroupSpecs/0/template/spec/containers/0/resources/limits/nvidia.com~1gpu"
    )
    ns.patch("RayService", "llm", [{"op": "add", "path": gpus, "value": 4}])
    ns.desire(gpu=(1, 1, 1))
    assert "Rolls are off" in raydrift("run", status=0).message("held", reason="reshaped")
    assert story.counts() == (4, 4, 4)


@pytest.mark.parametrize("change", ["claims", "nodeSelector"])
def test_counts_for_other_claims_or_nodes_do_not_shrink_the_cluster_that_serves(
    ns, raydrift, change
):
    def group(counts, gpus, pool):
        ray = {"name": "ray", "image": "ray:1", "resources": {"claims": [{"name": "g"}]}}
        claims = [{"name": "g", "resourceClaimTemplateName": f"gpus-{gpus}"}]
        pod = {"containers": [ray], "resourceClaims": claims, "nodeSelector": {"pool": pool}}
        start = {"num-gpus": str(gpus)}
        return worker_group("gpu", counts, template={"spec": pod}, rayStartParams=start)

    story = serving(ns, (4, 0, 4), config=cluster_spec([group((4, 0, 4), 1, "a")]))
    new = group((1, 0, 4), 4, "a") if change == "claims" else group((1, 0, 4), 1, "b")
    ns.patch(
        "RayService",
        "llm",
        [{"op": "replace", "path": f"{CONFIG}/workerGroupSpecs/0", "value": new}],
    )
    ns.desire(gpu=(1, 0, 4))
    wait_until(story.pending_cluster, "the new cluster")
    assert "Let the roll finish" in raydrift("run", status=0).message("held", reason="reshaped")
    planned = raydrift("diff", "-o", "json").json["services"][0]["clusters"][0]["groups"][0]
    assert story.counts() == (4, 0, 4)
    assert planned["gpuChange"] == -3


@pytest.mark.needs_field("RayService.spec.upgradeStrategy")  # 1.3: on 1.2 no status says so
def test_a_quota_that_stops_new_pods_is_named(ns, raydrift):
    story = serving(ns, (1, 0, 4))
    ns.plane.create(ns.manifest("v1", "ResourceQuota", "gpus", spec={"hard": {"pods": "2"}}))
    usage = {"hard": {"pods": "2"}, "used": {"pods": "2"}}  # the quota controller's part
    ns.patch("ResourceQuota", "gpus/status", {"status": usage})
    ns.desire(gpu=(4, 0, 4))
    (finding,) = wait_until(lambda: raydrift("run").lines("finding", kind="quota-exceeded"), "it")
    assert "exceeded quota: gpus" in finding["message"]
    assert finding["cluster"] == story.name
    ns.desire(gpu=(1, 0, 4))  # the pods that were never made are no loss
    assert raydrift("run", "--max-scale-down=0", status=0).summary["patched"] == 1


@pytest.mark.needs_field("RayService.spec.suspend")  # older operators only leave an Event
def test_a_service_that_kuberay_rejects_is_a_finding_with_its_words(ns, raydrift):
    config = cluster_spec({"gpu": (1, 1, 1)})
    config["headGroupSpec"]["headService"] = {"metadata": {"name": "llm-head"}}
    ns.service("llm", config, annotations={"raydrift.io/source": "rayservice"})
    (finding,) = wait_until(lambda: raydrift("run").lines("finding", kind="service-refused"), "it")
    assert "ValidationFailed" in finding["message"]
    assert "headService" in finding["message"]


def test_each_evicted_worker_gets_a_successor_also_after_a_shrink(ns, raydrift):
    story = serving(ns, (4, 0, 4))
    first, second, *others = sorted(story.pods("worker"))
    ns.set_state(others[0], "idle")
    ns.evict(first)
    ns.desire(gpu=(2, 0, 4))
    raydrift("run", status=0)
    assert ns.named_for_deletion(story.name) == others[:1]
    story.wait_for_workers(2)

    ns.evict(second)
    ns.desire(gpu=(3, 0, 4))
    raydrift("run", status=0)
    story.wait_for_workers(3)
    assert story.counts() == (5, 0, 5)

    lasting = story.pods("worker")
    for pod in lasting:
        ns.set_state(pod, "ready")
    for pod in (first, second):
        ns.end(pod)
    story.wait_for_workers(5)
    raydrift("run", "--max-scale-down=0", status=0)
    story.wait_for_workers(3)
    assert story.counts() == (3, 0, 4)
    assert story.pods("worker") == lasting
