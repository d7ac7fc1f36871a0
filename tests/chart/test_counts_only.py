"""guardrails.countsOnly in the real API server, against an account that RBAC lets do anything."""

import copy
import secrets
from urllib.parse import urlencode

import pytest

from reconciler.ray.head import command_for
from tests.lab.command import Command
from tests.lab.conditions import READY, report_ready, workers_in_sync
from tests.lab.control_plane import JSON_PATCH, ApiError
from tests.lab.crds import schema_at
from tests.lab.guardrails import release
from tests.lab.helm import CHART
from tests.lab.namespace import FIELDS, Namespace, worker_group
from tests.lab.process import wait_until

ONLY = {"guardrails": {"countsOnly": True}}
GROUP = "/spec/workerGroupSpecs/1"
NAMES = f"{GROUP}/scaleStrategy/workersToDelete"  # the small CRDs do not describe it
PROMISED = {NAMES, *(f"{GROUP}/{field}" for field in FIELDS)}
RBAC = "rbac.authorization.k8s.io/v1"


class Confined(Namespace):
    def refusal(self, method, path, body=None):
        """The policy's message to raydrift's account, or None if it may. Nothing is stored."""
        kind = JSON_PATCH if isinstance(body, list) else "application/json"
        try:
            self.plane.request(method, f"{path}?dryRun=All", body, kind, token=self.token)
        except ApiError as error:
            assert "raydrift-counts-only" in str(error), error  # noqa: PT017
            return str(error)
        return None

    def refuses(self, *steps, cluster="llm-active"):
        return self.refusal("PATCH", self.path("RayCluster", cluster), list(steps))


def add(path, value):
    return {"op": "add", "path": path, "value": value}


def remove(path):
    return {"op": "remove", "path": path}


@pytest.fixture(scope="module")
def confined(plane, tmp_path_factory):
    ns = Confined(plane, f"test-{secrets.token_hex(4)}")
    ns.managed(live={"cpu": (1, 1, 1), "gpu": (1, 1, 1)})
    ns.patch(
        "RayCluster", "llm-active", [add(f"{GROUP}/scaleStrategy", {"workersToDelete": ["a"]})]
    )
    subjects = [{"kind": "ServiceAccount", "name": "raydrift", "namespace": ns.name}]
    everything = {"kind": "ClusterRole", "name": "cluster-admin"}
    plane.create(ns.manifest(RBAC, "RoleBinding", "all", subjects=subjects, roleRef=everything))
    with release(ns, tmp_path_factory.mktemp("helm"), {}):
        ns.token = plane.token_of(ns.name, "raydrift")
        wait_until(lambda: ns.refuses(add("/spec/rayVersion", "0")), "the policy to take effect")
        yield ns
    plane.request("DELETE", ns.path("RayService"))


def example(schema, other_than=None):
    """A small value that the schema admits."""
    kind, properties = schema.get("type"), schema.get("properties", {})
    if kind == "array":
        return [example(schema["items"])]
    if kind == "object" and properties:
        return {
            key: example(properties[key]) for key in schema.get("required") or [*properties][:1]
        }
    if kind == "object":
        return {"cpu": example(schema.get("additionalProperties", {}))}
    usual = {"boolean": [True, False], "integer": [7, 8]}.get(kind, ["7", "8"])
    return next((each for each in schema.get("enum", usual) if each != other_than), other_than)


def edits(schema, value, path):
    """For each field of each object that the cluster has: setting it, and removing it."""
    if isinstance(value, list) and value:
        yield from edits(schema["items"], value[-1], f"{path}/{len(value) - 1}")
    for key, inner in schema.get("properties", {}).items() if isinstance(value, dict) else ():
        yield add(f"{path}/{key}", example(inner, value.get(key)))
        if key in value:
            yield remove(f"{path}/{key}")
            yield from edits(inner, value[key], f"{path}/{key}")


@pytest.mark.crd_dependent
def test_of_all_fields_in_the_crd_only_the_promised_ones_may_change(plane, confined):
    crd = plane.get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/rayclusters.ray.io")
    spec = confined.get("RayCluster", "llm-active")["spec"]
    allowed, refused, impossible = set(), set(), set()
    for step in edits(schema_at([crd], "RayCluster.spec"), spec, "/spec"):
        try:  # by an administrator, whom the policy does not concern
            changes = confined.patch("RayCluster", "llm-active?dryRun=All", [step])["spec"] != spec
        except ApiError as error:
            assert "raydrift" not in str(error)  # noqa: PT017
            changes = False
        outcome = impossible if not changes else refused if confined.refuses(step) else allowed
        outcome.add(step["path"])
    assert allowed | {NAMES} == PROMISED | {f"{GROUP}/scaleStrategy"}
    assert not refused & PROMISED
    assert {f"{GROUP}/template", "/spec/headGroupSpec", "/spec/enableInTreeAutoscaling"} < refused
    assert len(impossible - refused - allowed) <= len(refused) / 10, "too few edits were valid"


@pytest.mark.parametrize(
    "steps",
    [
        [add("/metadata/labels/team", "ml")],
        [remove("/metadata/labels")],
        [add("/metadata/annotations/ray.io~1kuberay-version", "v0")],
        [remove("/metadata/annotations/ray.io~1hash-without-replicas-and-workers-to-delete")],
        [add("/metadata/annotations/raydrift.io~1counts-from", "other")],
        [add("/metadata/finalizers", ["example.com/stay"])],
        [remove("/metadata/ownerReferences")],
        [add("/metadata/ownerReferences/0/uid", "another")],
        [add("/metadata/generateName", "x")],
        [add("/spec/workerGroupSpecs/-", worker_group("more", (1, 1, 1)))],
        [add("/spec/workerGroupSpecs/-", worker_group("gpu", (1, 1, 1)))],
        [remove(GROUP)],
        [{"op": "move", "from": GROUP, "path": "/spec/workerGroupSpecs/0"}],
        [add("/spec/workerGroupSpecs/0/template/spec/containers/0/image", "other")],
        [add(f"{GROUP}/replicas", 0), add(f"{GROUP}/template/spec/hostNetwork", True)],
    ],
    ids=lambda steps: f"{steps[-1]['op']} {steps[-1]['path']}",
)
def test_metadata_and_the_list_of_groups_are_out_of_reach(confined, steps):
    assert confined.refuses(*steps)


@pytest.mark.crd_dependent
def test_it_can_do_nothing_else_to_ray_objects(plane, confined):
    cluster, service = confined.path("RayCluster", "llm-active"), confined.path("RayService", "llm")
    twin = copy.deepcopy(plane.get(cluster)) | {"metadata": {"name": "twin"}}
    requests = [
        ("PATCH", f"{cluster}/status", [add("/status", {"state": "ready"})]),
        ("DELETE", cluster),
        ("POST", confined.path("RayCluster"), twin),
        ("PATCH", service, [add("/metadata/annotations", {"raydrift.io/mode": "enforce"})]),
        ("DELETE", service),
    ]
    if plane.get(older := cluster.replace("/v1/", "/v1alpha1/")):
        requests.append(("PATCH", older, [add(f"{GROUP}/replicas", 0)]))
    for request in requests:
        assert "may only patch RayClusters" in confined.refusal(*request), request


@pytest.mark.needs_field("RayService.status.conditions")
def test_of_a_services_status_it_can_change_only_its_own_condition(confined):
    report_ready(confined)
    path, own = confined.path("RayService", "llm/status"), READY | {"type": "WorkersInSync"}
    ours = add("/status/conditions/-", own)
    assert not confined.refusal("PATCH", path, [ours])
    for step in [
        add("/status/activeServiceStatus/rayClusterName", "x"),
        add("/status/observedGeneration", 9),
        remove("/status/activeServiceStatus"),
        add("/status/conditions/0/status", "False"),
        remove("/status/conditions/0"),
        add("/status/conditions/-", READY | {"type": "Other"}),
        remove("/status"),
    ]:
        assert "but the condition WorkersInSync" in confined.refusal("PATCH", path, [ours, step])


def test_it_can_write_only_its_own_events(plane, confined):
    def event(name, kind="RayService", component="raydrift", **meta):
        about = {"kind": kind, "namespace": confined.name, "name": "llm"}
        source = {"component": component}
        return confined.manifest("v1", "Event", name, meta, involvedObject=about, source=source)

    events = confined.path("Event")
    plane.create(event("theirs", component="kuberay"))
    assert not confined.refusal("POST", events, event("own"))
    newer = events.replace("/api/v1", "/apis/events.k8s.io/v1")
    for request in [
        ("POST", events, event("about-a-pod", kind="Pod")),
        ("POST", events, event("as-another", component="kubelet")),
        ("POST", events, event("for-ever", finalizers=["example.com/stay"])),
        ("PATCH", f"{events}/theirs", [add("/message", "all is well")]),
        ("PATCH", f"{events}/theirs", [add("/source/component", "raydrift")]),
        ("PATCH", f"{newer}/theirs", [add("/metadata/labels", {"a": "b"})]),
        ("DELETE", f"{events}/theirs"),
    ]:
        assert confined.refusal(*request), request


PROBE = command_for("probe.py")
METRICS_PROBE = command_for("metrics_probe.py")
WATCH_PROBE = command_for("watch_probe.py")
HEAD = "llm-abcde-head-x7k2p"


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize(
    ("pod", "command", "streams", "admitted"),
    [
        (HEAD, [*PROBE, "10"], {}, True),
        ("llm-abcde-head", [*PROBE, "10", "idle:0a1b", "busy:ff"], {}, True),
        (HEAD, [*PROBE, "10", "1893456000:0a1b"], {}, True),
        (HEAD, [*METRICS_PROBE, "10", "10.0.0.7:8080", "[fd00::7]:8080"], {}, True),
        (HEAD, [*METRICS_PROBE, "10", "10.0.0.7:8080/admin?"], {}, False),
        (HEAD, [*METRICS_PROBE, "10", "busy:ff"], {}, False),
        (HEAD, [*WATCH_PROBE, "10"], {}, True),
        (HEAD, [*WATCH_PROBE, "10", "10.0.0.7:8080"], {}, False),
        ("llm-abcde-gpu-worker-x7k2p", [*PROBE, "10"], {}, False),
        ("llm-head-gpu-worker-x7k2p", [*PROBE, "10"], {}, False),
        (HEAD, [*PROBE, "10"], {"stdin": "true"}, False),
        (HEAD, [*PROBE, "10"], {"tty": "true"}, False),
        (HEAD, ["date"], {}, False),
        (HEAD, [], {}, False),
        (HEAD, PROBE, {}, False),
        (HEAD, ["sh", *PROBE[1:], "10"], {}, False),
        (HEAD, [PROBE[0], "-l", *PROBE[2:], "10"], {}, False),
        (HEAD, [*PROBE[:2], PROBE[2] + "true", PROBE[3], "10"], {}, False),
        (HEAD, [*PROBE[:3], PROBE[3] + "pass", "10"], {}, False),
        (HEAD, [*PROBE, "soon"], {}, False),
        (HEAD, [*PROBE, "10", "idle:0a1b", "more"], {}, False),
    ],
)
def test_it_can_exec_only_its_own_program_in_a_head(
    plane, confined, method, pod, command, streams, admitted
):
    query = urlencode({"command": command, "stdout": "true", **streams}, doseq=True)
    with pytest.raises(ApiError) as error:  # there is no such pod, which comes after admission
        plane.request(method, f"{confined.path('Pod', pod)}/exec?{query}", token=confined.token)
    refused = "raydrift may exec only" in str(error.value)
    assert error.value.status == (404 if admitted else 403)
    assert refused != admitted, error.value


def test_a_run_needs_nothing_that_it_refuses(plane, confined, tmp_path):
    confined.managed("chat", live={"gpu": (2, 2, 2)}, desired={"gpu": (1, 1, 1)})
    report_ready(confined, "chat")
    confined.worker("chat-busy", cluster="chat-active")
    confined.worker("chat-idle", "idle", cluster="chat-active")
    user = {"token": confined.token}
    kubeconfig = plane.write_kubeconfig(tmp_path / "config", user=user, namespace=confined.name)
    for _ in range(2):  # the second time it counts up its Event
        confined.set_counts("chat-active", (2, 2, 2))
        confined.patch(
            "RayCluster", "chat-active", [add("/spec/workerGroupSpecs/0/scaleStrategy", {})]
        )
        Command(tmp_path, {"KUBECONFIG": kubeconfig})(
            "run", "chat", "--scale-down=idle-first", status=0
        )
    assert confined.counts("chat-active") == (1, 1, 1)
    assert workers_in_sync(confined, "chat")["reason"] == "InSync"
    assert confined.named_for_deletion("chat-active") == ["chat-idle"]
    assert [e["count"] for e in confined.all("Event") if e.get("reason") == "DriftCorrected"] == [2]


def test_it_may_record_what_an_override_owes(confined):
    assert not confined.refuses(add("/metadata/annotations/raydrift.io~1owed", "{}"))


def test_the_chart_refuses_it_for_a_shared_account_or_an_old_cluster(helm):
    shared = ONLY | {"serviceAccount": {"create": False}}
    assert "Give raydrift its own" in helm("template", "a", CHART, values=shared, status=1).stderr
    old = helm("template", "a", CHART, "--api-versions=v1/Pod", values=ONLY, status=1)
    assert "came with Kubernetes 1.30" in old.stderr
