"""`wait`, `run --wait` and `--fail-on`. The tests play KubeRay's part and the kubelet's."""

import json
import signal

import pytest

from tests.lab.command import finish, timeout, until_it_says
from tests.lab.namespace import cluster_spec
from tests.lab.process import wait_until
from tests.lab.proxy import status

RELEASED_ROLE = {
    "rayservices.ray.io": ["list"],
    "rayclusters.ray.io": ["list", "get", "patch"],
    "configmaps": ["list", "get"],
    "events": ["create", "patch"],
}
TWO = {"gpu": (2, 2, 2)}


def serve(ns, state):
    applications = {"activeServiceStatus": {"applicationStatuses": {"model": {"status": state}}}}
    ns.patch("RayService", "llm/status", {"status": applications})


def test_wait_ends_once_the_workers_run_and_serve_is_healthy(ns, api, raydrift):
    ns.managed(live=TWO)
    serve(ns, "DEPLOYING")
    ns.worker("busy")
    ns.worker("late", "pending")
    waiting = raydrift.start("wait", "llm", "--timeout", 100)
    until_it_says(waiting, "1 of 2 worker pods running, 1 pending")
    ns.set_state("late", "no-image")
    until_it_says(waiting, 'Pod late: ImagePullBackOff: Back-off pulling image "ray:typo"')
    ns.set_state("late", "idle")
    until_it_says(waiting, 'application "model" is DEPLOYING')
    serve(ns, "RUNNING")
    result = finish(waiting)
    assert result.status == 0
    assert result.stdout == f"{ns.name}/llm is ready.\n"
    assert {request.method for request in api.requests} == {"GET"}


def test_a_worker_whose_ray_crashes_beside_a_running_proxy_is_not_running(ns, raydrift):
    ns.managed(live=TWO)
    ns.worker("sound")
    ns.worker("broken", "crashing")
    said = raydrift("wait", "llm", timeout(3), status=5).stdout
    assert "1 of 2 worker pods running, 1 crashing" in said


def test_run_waits_for_kuberay_with_no_leave_to_read_its_events(ns, raydrift, as_account):
    ns.managed(live=TWO)
    ns.take_spec()
    ns.patch("RayCluster", "llm-active/status", {"status": {"availableWorkerReplicas": 2}})
    ns.patch("RayService", "llm", {"spec": {"serveConfigV2": "applications: []"}})
    result = raydrift("run", "--wait", 1, KUBECONFIG=as_account(RELEASED_ROLE), status=5)
    assert "generation 2, and the status is of 1. Check that" in result.message("not ready")


def test_a_hook_leaves_a_shrink_to_the_cronjob_and_bears_a_pause(ns, raydrift, idle_first):
    ns.managed(live={"gpu": (5, 0, 5)}, desired={"gpu": (1, 0, 5)})
    for number in range(5):
        ns.worker(f"w{number}")
    policy = {"installation": "ops", "selector": "raydrift.io/enabled=true", "cronJob": True}
    data = {"policy.json": json.dumps(policy | {"namespaces": [ns.name], "maxScaleDown": 1})}
    labels = {"labels": {"raydrift.io/policy": "true"}}
    ns.plane.create(ns.manifest("v1", "ConfigMap", "policy", labels, data=data))
    assert raydrift("run", "llm", "--hook", "--wait", 1, status=0).lines("held")
    record = ns.get("RayCluster", "llm-active")["metadata"]["annotations"]["raydrift.io/released"]
    assert ns.counts() == (4, 0, 5)
    assert record == '{"generation":1,"counts":{"gpu":[1,0,5]}}'

    ns.desire(gpu=(1, None, None))
    ns.annotate("llm", "raydrift.io/paused-until", "2999-01-01T00:00:00Z")
    ns.set_counts("llm-active", (5, 5, 5))
    assert "clamps" in raydrift("run", "llm", "--hook", status=0).message("spec warning")


def test_at_its_timeout_wait_says_what_is_missing(ns, raydrift):
    ns.managed(annotations={"raydrift.io/paused-until": "2999-01-01T00:00:00Z"})
    lines = raydrift("wait", "llm", "--timeout", 6, status=5).stdout.splitlines()
    assert lines[0] == f"{ns.name}/llm is not ready:"
    assert "replicas 1, not 2" in lines[1]
    assert "hold paused" in lines[2]


@pytest.mark.parametrize(
    ("part", "who"), [("headGroupSpec", "the head"), ("workerGroupSpecs/0", 'group "gpu"')]
)
def test_a_new_image_is_waited_for_while_kuberay_has_not_noticed_it(ns, raydrift, part, who):
    ns.managed(live=TWO)
    for pod in ("a", "b"):
        ns.worker(pod)
    image = {"op": "add", "value": "ray:new"}
    path = f"{part}/template/spec/containers/0/image"
    ns.patch("RayService", "llm", [image | {"path": f"/spec/rayClusterConfig/{path}"}])
    waiting = raydrift.start("wait", "llm", "--timeout", 100)
    until_it_says(waiting, f"{who} has another image than in the RayService")
    path = f"/spec/{part}/template/spec/containers"
    as_admitted = [
        {"op": "add", "path": f"{path}/0/image", "value": "mirror/ray:new"},
        {"op": "add", "path": f"{path}/-", "value": {"name": "proxy", "image": "proxy"}},
    ]
    ns.patch("RayCluster", "llm-active", as_admitted)
    assert finish(waiting).status == 0


def test_wait_does_not_wait_for_what_cannot_come(ns, raydrift, as_account):
    ns.managed()
    assert "absent" in raydrift("wait", "llm", "absent", status=3).message("not found")
    stranger = as_account({"configmaps": ["list"]})
    assert "Not allowed" in raydrift("wait", "llm", KUBECONFIG=stranger, status=4).message("failed")
    ns.configmap("llm-workers", "replcas: 1")
    assert "replcas" in raydrift("wait", "llm", status=3).stdout


def test_run_follows_a_roll_under_the_released_role(ns, raydrift, as_account, metrics):
    service = ns.managed()
    ns.managed("observed", annotations={"raydrift.io/mode": "observe"})
    running = raydrift.start("run", "--wait", 100, KUBECONFIG=as_account(RELEASED_ROLE))
    until_it_says(running, "KubeRay counts 0 worker pods running, not 2")
    ns.cluster("llm-pending", service, cluster_spec({"gpu": (1, 1, 1)}))
    ns.name_clusters("llm", active="llm-active", pending="llm-pending")
    wait_until(lambda: ns.counts("llm-pending") == TWO["gpu"], "the new cluster's counts")
    ns.patch("RayCluster", "llm-pending/status", {"status": {"availableWorkerReplicas": 2}})
    ns.name_clusters("llm", active="llm-pending")
    summary = finish(running).summary
    assert summary["exit_status"] == 0
    assert summary["patches"] == 2
    assert summary["patched"] == 1
    assert metrics().by("result", "patches") == {"applied": 2, "failed": 0}


def test_the_limits_span_the_passes_of_a_wait(ns, api, raydrift, idle_first):
    for name in ("a", "b"):
        ns.managed(name, live={"gpu": (5, 0, 5)}, desired={"gpu": (1, 0, 5)})
        for number in range(5):
            ns.worker(f"{name}-{number}", cluster=f"{name}-active")
    running = raydrift.start("run", "--wait", 100, "--max-scale-down", 1, "--max-shrinks", 1)
    wait_until(lambda: len(api.seen(r"GET .*/rayclusters\?")) >= 3, "a third pass")
    running.send_signal(signal.SIGTERM)
    result = finish(running)
    assert sorted(ns.counts(f"{name}-active")[0] for name in "ab") == [4, 5]
    assert result.status == 4
    assert len(result.lines("changed")) == 1
    assert len(result.lines("held")) == 2


def test_a_wait_whose_workers_do_not_come_is_exit_status_5(ns, raydrift):
    ns.managed()
    result = raydrift("run", "--wait", 1, status=5)
    assert "0 of 2 worker pods running" in result.message("not ready")
    assert ns.counts() == TWO["gpu"]


def test_fail_on_names_what_it_met(ns, raydrift):
    ns.managed(annotations={"raydrift.io/mode": "observe"})
    raydrift("diff", "--fail-on", "paused", status=1)
    result = raydrift("diff", "--fail-on", "paused", "--fail-on", "held", status=5)
    assert "observe" in result.message("fail-on", service="llm")
    assert raydrift("run", RAYDRIFT_FAIL_ON="paused,observe", status=5).summary["pushed"]


def test_a_failed_push_can_be_allowed(ns, raydrift, gateway_proxy):
    ns.managed()
    gateway_proxy.on("PUT", status(400))
    result = raydrift("run", "--pushgateway", gateway_proxy.url, "--allow-push-failure", status=0)
    assert len(result.lines("push failed")) == 1
    assert result.summary["pushed"] is False


def test_wait_sees_a_drain_without_entering_the_head(ns, api, raydrift):
    ns.managed(live=TWO, annotations={"raydrift.io/scale-down": "graceful"})
    for pod in ("busy", "drained"):
        ns.worker(pod)
    mark = {"workersToDelete": ["draining:drained"]}
    path = "/spec/workerGroupSpecs/0/scaleStrategy"
    ns.patch("RayCluster", "llm-active", [{"op": "add", "path": path, "value": mark}])
    waiting = raydrift.start("wait", "llm", "--timeout", 100)
    until_it_says(waiting, "hold draining: A drain of drained may have begun")
    waiting.send_signal(signal.SIGINT)
    assert finish(waiting).status == 4
    assert api.seen("/exec|node-type%3Dhead") == []
