"""`run --evacuate` beside the real eviction API, with no Ray. tests/cluster has the stories."""

import pytest
from reconciler.observe.nodes import leaving_since

from reconciler.spec.owed import OWED, read_replacements
from tests.lab.command import WHOLE_POLICY
from tests.lab.control_plane import controller_manager
from tests.lab.evictions import budgets, eviction_of, nodes, own_budget, worker_on
from tests.lab.process import wait_until
from tests.lab.proxy import status

TWO = (2, 0, 2)
ALLOWED, WAITS = 201, 429
BUSY, OTHER = "busy-bbbbb", "other-bbbbb"
EVACUATE = ("run", "--evacuate")
AT_ONCE = "--evacuation-timeout=1s"


@pytest.fixture(scope="module", autouse=True)
def controllers(plane):
    with controller_manager(plane, "disruption"):
        yield


@pytest.fixture
def node(plane, ns):
    """That of one of the two workers. The other is unready, as a draining one is."""
    ns.managed(live={"gpu": TWO, "cpu": (0, 0, 4)}, desired={"gpu": TWO})
    with nodes(plane, 2) as (first, second):
        worker_on(ns, first, BUSY, index=0)
        worker_on(ns, second, OTHER, "idle", index=1)
        ns.head(node=first)
        yield first


def evictions(ns):
    return [eviction_of(ns, pod) for pod in (BUSY, OTHER)]


def being_replaced(ns):
    annotations = ns.get("RayCluster", "llm-active")["metadata"]["annotations"]
    records = read_replacements(annotations.get(OWED, "")).values()
    return [pod for each in records for pod in each.pods]


def timed_out(raydrift):
    def run():
        result = raydrift(*EVACUATE, AT_ONCE, status=0)
        return result.lines("finding", kind="evacuation-timed-out") and result

    return wait_until(run, "a second to pass")


def test_evictions_wait_from_the_first_run_and_a_quiet_one_only_reads(ns, node, raydrift, api):
    raydrift("run", *WHOLE_POLICY, status=0)
    raydrift(*EVACUATE, *WHOLE_POLICY, "--dry-run", status=0)
    assert (budgets(ns), evictions(ns)) == ([], [ALLOWED, ALLOWED])
    (line,) = raydrift(*EVACUATE, status=0).lines("budget created")
    (budget,) = budgets(ns)
    assert f"kubectl delete pdb {budget['metadata']['name']} " in line["message"]
    assert (evictions(ns), eviction_of(ns, "llm-head")) == ([WAITS, WAITS], ALLOWED)
    # kube-prometheus alerts where the first of these is above the second.
    assert budget["status"]["desiredHealthy"] <= budget["status"]["currentHealthy"]

    def requests(*arguments):
        api.requests.clear()
        assert len(raydrift(*arguments, *WHOLE_POLICY, status=0).log) == 1
        return sorted(
            f"{r.method} {r.path.partition('?')[0].rpartition('/')[2]}" for r in api.requests
        )

    more = ["GET nodes", "GET poddisruptionbudgets"]
    assert requests(*EVACUATE) == sorted(requests("run") + more)


@pytest.mark.parametrize(
    ("mark", "unmark"),
    [
        ("cordon {}", "uncordon {}"),
        (
            "taint node {} karpenter.sh/disrupted:NoSchedule",
            "taint node {} karpenter.sh/disrupted-",
        ),
        (
            "taint node {} ToBeDeletedByClusterAutoscaler=1893456000:NoSchedule",
            "taint node {} ToBeDeletedByClusterAutoscaler-",
        ),
    ],
    ids=["cordon", "karpenter", "cluster-autoscaler"],
)
def test_a_node_begins_to_leave_and_then_stays(plane, ns, node, raydrift, mark, unmark):
    plane.kubectl(*mark.format(node).split())
    run = raydrift(*EVACUATE, status=0)
    assert f"to evacuate {node}" in run.message("held", reason="replacing")
    assert node in run.message("finding", kind="head-on-leaving-node")
    assert (being_replaced(ns), evictions(ns)) == ([BUSY], [WAITS, WAITS])
    undated = {"creationTimestamp": "2020-01-01T00:00:00Z"}
    marked = plane.get(f"/api/v1/nodes/{node}")
    assert leaving_since(marked | {"metadata": marked["metadata"] | undated}).year > 2020
    plane.kubectl(*unmark.format(node).split())
    assert raydrift(*EVACUATE, status=0).summary["in_sync"] == 1
    assert being_replaced(ns) == []


def test_at_the_timeout_only_that_worker_is_let_go(plane, ns, node, raydrift, metrics):
    plane.kubectl("cordon", node)
    raydrift(*EVACUATE, status=0)
    timed_out(raydrift)
    assert (being_replaced(ns), evictions(ns)) == ([], [ALLOWED, WAITS])
    assert f"{BUSY} on {node}" in ns.events("EvacuationTimedOut")[0]
    assert metrics().value("finding", kind="evacuation-timed-out") == 1

    plane.kubectl("label", "pod", BUSY, "-n", ns.name, "ray.io/worker-group-replica-index-")
    timed_out(raydrift)
    assert evictions(ns) == [ALLOWED, ALLOWED]  # as before KubeRay 1.6
    plane.kubectl("uncordon", node)
    raydrift(*EVACUATE, AT_ONCE, status=0)
    assert evictions(ns) == [WAITS, WAITS]


def test_the_timeout_holds_also_for_a_paused_service_with_a_broken_spec(plane, ns, node, raydrift):
    raydrift.environment["RAYDRIFT_ALLOW_INVALID"] = "true"
    raydrift("pause", "llm", "--for=1h", status=0)
    ns.configmap("llm-workers", "{")
    plane.kubectl("cordon", node)
    assert f"eviction of {BUSY} waits" in raydrift(*EVACUATE, status=0).message("spec warning")
    assert (being_replaced(ns), evictions(ns)) == ([], [WAITS, WAITS])
    timed_out(raydrift)
    assert evictions(ns) == [ALLOWED, WAITS]


def test_it_gives_way_to_a_users_own_budget(ns, node, raydrift):
    own_budget(ns, "heads", {"matchLabels": {"ray.io/node-type": "head"}})
    own_budget(ns, "nothing", None)
    assert raydrift(*EVACUATE, status=0).lines("spec warning") == []
    exists = {"key": "ray.io/cluster", "operator": "Exists"}
    own_budget(ns, "mine", {"matchExpressions": [exists], "matchLabels": {"ray.io/group": "gpu"}})
    assert eviction_of(ns, BUSY) == 500  # of two budgets: `kubectl drain` would fail
    assert "PodDisruptionBudget mine selects" in raydrift(*EVACUATE, status=0).message(
        "spec warning"
    )
    assert [each["metadata"]["name"] for each in budgets(ns)] == ["heads", "mine", "nothing"]
    assert eviction_of(ns, BUSY) == ALLOWED
    ns.delete("PodDisruptionBudget", "mine")
    raydrift(*EVACUATE, status=0)
    assert evictions(ns) == [WAITS, WAITS]

    before = budgets(ns)
    second = raydrift(*EVACUATE, "--installation=second", status=0)
    assert f'Installation "{ns.name}" already has' in second.message("spec warning")
    raydrift(*EVACUATE, "--selector=team=other", status=0)
    assert budgets(ns) == before


def test_budgets_follow_the_services(ns, node, raydrift):
    def services():
        notes = (each["metadata"]["annotations"] for each in budgets(ns))
        return sorted(each["raydrift.io/service"] for each in notes)

    ns.managed("rolling", roles=("active", "pending"), desired={"gpu": (1, 1, 1)})
    for role, group in (("active", "gpu"), ("pending", "gpu"), ("pending", "Big_GPU")):
        worker_on(
            ns,
            node,
            f"{role}-{group[-1].lower()}{len(group)}",
            cluster=f"rolling-{role}",
            group=group,
        )
    raydrift(*EVACUATE, status=0)
    assert services() == ["llm", "rolling", "rolling", "rolling"]
    ns.name_clusters("rolling", active="rolling-active")
    ns.annotate("llm", "raydrift.io/evacuate", "false")
    raydrift(*EVACUATE, "rolling", status=0)
    assert services() == ["llm", "rolling"]
    ns.patch("RayService", "rolling", {"metadata": {"labels": None}})
    raydrift(*EVACUATE, status=0)
    assert services() == []


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ("GET .*/nodes", "list nodes"),
        ("GET .*/pods", "list pods"),
        ("GET .*/poddisruptionbudgets", "list poddisruptionbudgets"),
        ("PATCH .*/poddisruptionbudgets", "patch poddisruptionbudgets"),
    ],
)
def test_a_run_that_cannot_let_go_fails_and_still_mends_drift(
    plane, ns, node, raydrift, api, request_, words
):
    raydrift(*EVACUATE, status=0)
    (budget,) = budgets(ns)
    ns.patch("PodDisruptionBudget", budget["metadata"]["name"], {"spec": {"maxUnavailable": 1}})
    ns.desire(gpu=(3, 0, 3))
    api.on(request_, status(403, "Forbidden"))
    assert words in raydrift(*EVACUATE, status=4).message("failed")
    assert ns.counts() == (3, 0, 3)
    api.heal()
    assert raydrift(*EVACUATE, status=0).lines("budget changed", budget=budget["metadata"]["name"])
    assert budgets(ns)[0]["spec"] == budget["spec"]


def test_the_watchdog_goes_on_past_a_namespace_that_it_cannot_read(plane, ns, node, raydrift, api):
    raydrift(*EVACUATE, status=0)
    taint = {
        "key": "karpenter.sh/disrupted",
        "effect": "NoSchedule",
        "timeAdded": "2020-01-01T00:00:00Z",
    }
    plane.patch(f"/api/v1/nodes/{node}", {"spec": {"taints": [taint]}})
    api.on("/namespaces/gone/", status(403, "Forbidden"))
    result = raydrift("watchdog", "-n", "gone", "-n", ns.name, status=4)
    assert ("namespace gone" in result.message("failed"), budgets(ns)) == (True, [])


def test_commands_foretell_the_installations_evacuation_and_keep_no_budget(
    plane, ns, node, raydrift, publish, as_account
):
    publish({"evacuation": {"enabled": True, "maxSurge": 3}})
    plane.kubectl("cordon", node)
    assert f"to evacuate {node}" in raydrift("diff", status=0).stdout
    row = raydrift("status", status=0).stdout
    assert ["replacing" in row, "head-on-leaving-node" in row] == [True, True]
    reads = dict.fromkeys(
        ["rayservices.ray.io", "rayclusters.ray.io", "configmaps", "pods"], ("list", "get")
    )
    tenants = raydrift("status", status=0, KUBECONFIG=as_account(reads))
    assert "Not allowed to list nodes" in tenants.message("nodes not read")
    raydrift("run", "--hook", status=0)
    assert being_replaced(ns) == []
    raydrift("run", status=0)
    assert (being_replaced(ns), budgets(ns)) == ([BUSY], [])
    assert '"maxSurge":3' in ns.get("RayCluster", "llm-active")["metadata"]["annotations"][OWED]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--max-surge=2"], "need --evacuate"),
        (["--evacuate", "--max-surge=0"], "not in the range"),
        (["--evacuate", "--evacuation-timeout=60"], "not a duration"),
    ],
)
def test_wrong_options(offline, arguments, words):
    assert words in offline("run", *arguments, status=2).stderr
