"""`wait` beside the real operator. A stand-in answers it for Ray's dashboard."""

import json

import pytest
import yaml

from tests.lab.command import finish, until_it_says
from tests.lab.kuberay import operator
from tests.lab.namespace import ENABLED, cluster_spec
from tests.lab.process import wait_until
from tests.lab.proxy import proxy
from tests.lab.story import Story

pytestmark = pytest.mark.operator

GOOD = 'applications:\n  - {name: app, import_path: "app:main"}\n'
BROKEN = 'applications:\n  - name: app\n   import_path: "app:v2"\n'
CONTAINER = "/spec/rayClusterConfig/workerGroupSpecs/0/template/spec/containers/0"
NEW_VARIABLE = [{"op": "add", "path": f"{CONTAINER}/env", "value": [{"name": "A", "value": "1"}]}]


@pytest.fixture
def dashboard():
    """The operator's HTTP proxy. It takes any Serve config, and says that it runs."""
    running = json.dumps({"applications": {"app": {"status": "RUNNING"}}}).encode()
    with proxy(None, None) as server:
        server.on("", lambda exchange: exchange.answer(200, {}, running))
        yield server


def manifest_of(ns):
    """Spelt in ways that the API server's defaults and the operator's update change."""
    config = cluster_spec({"gpu": (1, 1, 1)}, enableInTreeAutoscaling=False)
    pod = config["workerGroupSpecs"][0]["template"]["spec"]
    pod["hostNetwork"] = False
    pod["containers"][0] |= {
        "resources": {"limits": {"nvidia.com/gpu": 1, "cpu": "0.5", "memory": "1024Mi"}},
        "ports": [{"containerPort": 9000}],
        "env": [{"name": "EMPTY", "value": ""}],
    }
    spec = {"serveConfigV2": GOOD, "rayClusterConfig": config, "excludeHeadPodFromServeSvc": True}
    spec["serveService"] = {"spec": {"ports": [{"name": "serve", "port": 8000}]}}
    meta = {"labels": ENABLED, "annotations": {"raydrift.io/source": "rayservice"}}
    return ns.manifest("ray.io/v1", "RayService", "llm", meta, spec=spec)


def add_an_endpoint(ns):
    """As the controller manager would, in both forms. Nothing connects to it."""
    address = "10.0.0.1"
    subsets = [{"addresses": [{"ip": address}], "ports": [{"port": 8000}]}]
    path = f"/api/v1/namespaces/{ns.name}/endpoints"
    ns.plane.request("POST", path, ns.manifest("v1", "Endpoints", "llm-serve-svc", subsets=subsets))
    endpoint = {"addresses": [address], "conditions": {"ready": True}, "targetRef": {"uid": "1"}}
    meta = {"labels": {"kubernetes.io/service-name": "llm-serve-svc"}}
    body = {"addressType": "IPv4", "endpoints": [endpoint]}
    ns.plane.create(ns.manifest("discovery.k8s.io/v1", "EndpointSlice", "llm", meta, **body))


def pods(ns):
    """The head's name and the worker's."""
    found = {p["metadata"]["labels"]["ray.io/node-type"]: p["metadata"] for p in ns.all("Pod")}
    return len(found) == 2 and (found["head"]["name"], found["worker"]["name"])


@pytest.mark.needs_field("RayService.spec.excludeHeadPodFromServeSvc")  # KubeRay 1.3
def test_ready_means_that_kuberay_has_taken_this_very_spec(plane, ns, direct, dashboard, tmp_path):
    def serve(config):
        ns.patch("RayService", "llm", {"spec": {"serveConfigV2": config}})

    manifest = manifest_of(ns)
    (tmp_path / "llm.yaml").write_text(yaml.safe_dump(manifest))
    plane.create(ns.manifest("v1", "ServiceAccount", "default"))
    add_an_endpoint(ns)
    with operator(plane, tmp_path, f"--watch-namespace={ns.name}", HTTP_PROXY=dashboard.url):
        waiting = direct.start("wait", "-f", "llm.yaml", "--timeout", 100)
        plane.apply(manifest)
        head, worker = wait_until(lambda: pods(ns), "the pods")
        ns.set_state(head, "unschedulable")
        until_it_says(waiting, f"Pod {head}: Unschedulable: 0/3 nodes")
        for pod in (head, worker):
            ns.set_state(pod, "ready")
        assert finish(waiting).status == 0

        serve(BROKEN)
        waiting = direct.start("wait", "llm", "--timeout", 100)
        assert "yaml: line" in until_it_says(waiting, "FailedToUpdateServeApplications")
        serve(GOOD)
        assert finish(waiting).status == 0

    ns.patch("RayService", "llm", NEW_VARIABLE)
    said = direct("wait", "llm", "--timeout", 6, status=5).stdout
    assert "KubeRay has not taken the latest spec" in said
    assert "Check that the operator runs" in said  # and not the old warning


def test_a_generation_that_stays_behind_is_not_waited_for(plane, ns, direct, dashboard, tmp_path):
    """With no Serve application no cluster is active, and the status is as before KubeRay 1.3."""
    with operator(plane, tmp_path, f"--watch-namespace={ns.name}", HTTP_PROXY=dashboard.url):
        (worker,) = Story(ns).pods("worker")
    ns.set_state(worker, "idle")
    ns.patch("RayService", "llm", {"spec": {"serveConfigV2": "{applications: []}"}})
    direct("wait", "llm", "--timeout", 100, status=0)
    ns.patch("RayService", "llm", NEW_VARIABLE)
    assert "made from an older one" in direct("run", "--wait", 1, status=5).message("not ready")


@pytest.mark.needs_field("RayService.spec.upgradeStrategy")  # KubeRay 1.3
def test_wait_tells_what_kuberay_will_never_do(plane, ns, direct, dashboard, tmp_path):
    with operator(plane, tmp_path, f"--watch-namespace={ns.name}", HTTP_PROXY=dashboard.url):
        story = Story(ns, spec={"upgradeStrategy": {"type": "None"}})
        ns.set_state(*story.pods("worker"), "idle")
        live = ns.patch("RayService", "llm", NEW_VARIABLE)
        manifest = ns.manifest("ray.io/v1", "RayService", "llm", {"labels": ENABLED})
        (tmp_path / "llm.yaml").write_text(yaml.safe_dump(manifest | {"spec": live["spec"]}))
        waiting = direct.start("wait", "-f", "llm.yaml", "--timeout", 100)
        until_it_says(waiting, "made from an older one. Rolls are off")

        refused = [
            {"op": "add", "path": "/spec/enableInTreeAutoscaling", "value": True},
            {"op": "add", "path": "/spec/workerGroupSpecs/0/suspend", "value": True},
        ]
        ns.patch("RayCluster", story.name, refused)
        until_it_says(waiting, "KubeRay reports: InvalidRayClusterSpec")
        waiting.terminate()
        finish(waiting)
