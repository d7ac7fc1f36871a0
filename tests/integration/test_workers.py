"""Runs that see the worker Pods, and name the ones that go."""

import pytest

from tests.lab.command import timeout
from tests.lab.namespace import cluster_spec
from tests.lab.proxy import after, hang, status

pytestmark = pytest.mark.usefixtures("idle_first")

PATCH = "PATCH .*/rayclusters/"
FOUR, TWO = (4, 0, 4), (2, 0, 4)
STATES = {"w-bbbbb": "ready", "w-ccccc": "idle", "w-ddddd": "ready", "w-fffff": "pending"}
SPARE = ["w-fffff", "w-ccccc"]
NAMES = "/spec/workerGroupSpecs/0/scaleStrategy"
RELEASED_ROLE = {
    "rayservices.ray.io": ["list"],
    "rayclusters.ray.io": ["list", "get", "patch"],
    "configmaps": ["list", "get"],
    "events": ["create", "patch"],
}


@pytest.fixture
def shrinking(ns):
    ns.managed(live={"gpu": FOUR}, desired={"gpu": TWO})
    for name, state in STATES.items():
        ns.worker(name, state)


def write_names(ns, *names):
    operation = {"op": "add", "path": NAMES, "value": {"workersToDelete": names}}
    ns.patch("RayCluster", "llm-active", [operation])


@pytest.mark.crd_dependent
def test_the_counts_and_the_names_go_in_one_patch_as_diff_foretold(ns, shrinking, api, raydrift):
    assert "removes w-fffff, w-ccccc\n" in raydrift("diff", status=1).stdout
    (group,) = raydrift("diff", "-o", "json").json["services"][0]["clusters"][0]["groups"]
    assert group["remove"] == SPARE
    assert group["workers"] == {"running": 3, "ready": 2, "pending": 1}
    (removing,) = raydrift("run", status=0).lines("removing", group="gpu")
    assert ns.counts() == TWO
    assert ns.named_for_deletion() == SPARE
    assert len(api.seen(PATCH)) == 1
    assert removing["pods"] == SPARE
    assert "; removes w-fffff, w-ccccc (" in ns.all("Event")[0]["message"]


@pytest.mark.crd_dependent
def test_a_name_stays_until_its_pod_is_gone_and_dropping_it_is_no_patch(
    ns, shrinking, raydrift, metrics
):
    write_names(ns, "by-hand")
    raydrift("run", status=0)
    ns.delete("Pod", "w-fffff")
    raydrift("run", "--observe", status=0)
    assert ns.named_for_deletion() == ["by-hand", *SPARE]
    assert raydrift("run", status=0).summary["patches"] == 0
    assert ns.named_for_deletion() == ["by-hand", "w-ccccc"]
    assert metrics().states() == {"llm": "in-sync"}
    assert metrics().find("patch_timestamp_seconds") == []
    assert [event["count"] for event in ns.all("Event")] == [1]


def test_a_name_that_another_writes_meanwhile_is_kept_and_counted(ns, shrinking, api, raydrift):
    def remove_one():
        write_names(ns, "w-bbbbb")
        ns.set_counts("llm-active", (3, 3, 3))

    api.on(PATCH, after(remove_one), times=1)
    raydrift("run", status=0)
    assert ns.named_for_deletion() == ["w-bbbbb", "w-fffff"]


def test_the_pods_are_read_again_before_they_are_named(ns, shrinking, api, raydrift):
    def swap():
        ns.set_state("w-ccccc", "ready")
        ns.set_state("w-ddddd", "idle")

    api.on(r"GET .*/pods\?.*cluster", after(swap), times=1)
    raydrift("run", status=0)
    assert ns.named_for_deletion() == ["w-fffff", "w-ddddd"]


@pytest.mark.parametrize(
    ("flag", "annotation", "names"),
    [("any", None, []), ("idle-first", "any", []), ("any", "idle-first", SPARE)],
)
def test_the_annotation_overrides_the_mode(ns, shrinking, raydrift, flag, annotation, names):
    ns.annotate("llm", "raydrift.io/scale-down", annotation)
    assert raydrift("run", "--scale-down", flag, status=0).lines("spec warning") == []
    assert ns.counts() == TWO
    assert ns.named_for_deletion() == names


def test_under_the_first_releases_role_it_shrinks_with_a_warning(
    ns, shrinking, raydrift, as_account, metrics
):
    account = as_account(RELEASED_ROLE)
    assert "grant `list` on pods" in raydrift("run", KUBECONFIG=account, status=0).stderr
    assert ns.counts() == TWO
    assert ns.named_for_deletion() == []
    assert metrics().find("workers") == []
    assert raydrift("run", KUBECONFIG=account, status=0).lines("spec warning") == []


def test_the_gauges_count_pods_and_a_crash_loop_is_a_missing_worker(ns, raydrift, metrics):
    ns.managed(live={"gpu": FOUR}, desired={"gpu": FOUR})
    for name, state in zip("abcd", ["ready", "idle", "idle", "crashing"], strict=True):
        ns.worker(name, state)
    ns.worker("another-clusters", cluster="other")
    ns.patch("RayCluster", "llm-active/status", {"status": {"availableWorkerReplicas": 4}})
    message = raydrift("run", status=0).message("finding", kind="workers-missing")
    assert message.startswith("3 of 4 worker pods available. 1 keep")
    assert metrics().by("status", "workers") == {"running": 3, "ready": 1, "pending": 0}
    assert metrics().value("gpus") == 3


@pytest.mark.parametrize(
    ("resources", "held"),
    [
        ({"limits": {"cpu": "4000m", "memory": "16384Mi", "nvidia.com/gpu": 1}}, False),
        ({"limits": {"cpu": "4", "memory": "16G", "nvidia.com/gpu": 1}}, True),
        ({"limits": {"cpu": "4", "memory": "16Gi", "nvidia.com/gpu": 4}}, True),
    ],
)
def test_resources_are_compared_as_quantities(ns, shrinking, raydrift, resources, held):
    path = "/spec/rayClusterConfig/workerGroupSpecs/0/template/spec/containers/0/resources"
    ns.patch("RayService", "llm", [{"op": "add", "path": path, "value": resources}])
    assert bool(raydrift("run", status=0).lines("held", reason="reshaped")) == held
    assert ns.counts() == (FOUR if held else TWO)


@pytest.mark.parametrize(("replicas", "warns"), [(2, False), (3, True)])
def test_diff_warns_when_serve_needs_more_than_would_remain(
    ns, shrinking, raydrift, replicas, warns
):
    config = (
        "applications:\n- name: a\n  deployments:\n  - name: Model\n"
        f"    autoscaling_config: {{min_replicas: {replicas}}}\n"
        "    ray_actor_options: {num_gpus: 1, num_cpus: 0.5}\n"
    )
    ns.patch("RayService", "llm", {"spec": {"serveConfigV2": config}})
    warnings = raydrift("diff", "-o", "json").json["services"][0]["warnings"]
    assert ["at least 3 GPUs" in each and "llm-active 2." in each for each in warnings] == [
        True
    ] * warns


def test_a_gang_that_changes_its_size_is_a_finding(ns, raydrift):
    ns.managed()
    ns.worker("a", labels={"scheduling.x-k8s.io/pod-group": "llm-active"})
    assert "minMember" in raydrift("run", status=0).message("finding", kind="gang-stale")


@pytest.mark.needs_field("RayService.spec.rayClusterDeletionDelaySeconds")
def test_a_leftover_cluster_that_is_stuck_in_deletion_keeps_its_finding(ns, raydrift):
    service = ns.managed(spec={"rayClusterDeletionDelaySeconds": 0})
    ns.cluster("old", service, cluster_spec({"gpu": TWO}), finalizers=["example.com/stuck"])
    ns.delete("RayCluster", "old")
    assert "finalizers" in raydrift("run").message("finding", kind="dangling-cluster")


@pytest.mark.parametrize("fault", [status(500), hang], ids=["500", "hang"])
def test_without_the_list_of_pods_growth_goes_on_and_a_shrink_reads_its_own(
    ns, shrinking, api, raydrift, fault
):
    ns.managed("growing")
    api.on(r"/pods\?labelSelector=[^&,]*worker&", fault)
    assert raydrift("run", timeout(12), status=0).lines("pods not read")
    assert ns.counts("growing-active") == (2, 2, 2)
    assert ns.named_for_deletion() == SPARE


def test_names_that_cannot_be_dropped_fail_no_run(ns, api, raydrift, metrics):
    ns.managed(live={"gpu": TWO}, desired={"gpu": TWO})
    write_names(ns, "w-bbbbb")
    for failing in (PATCH, "GET .*/configmaps/"):
        api.on(failing, status(403))
        assert raydrift("run", status=0).lines("names kept", cluster="llm-active")
        assert metrics().states() == {"llm": "in-sync"}
