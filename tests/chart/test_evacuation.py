"""Evacuation's permissions, their guardrail, and the end of its budgets."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.chart.test_counts_only import RBAC, Confined, add, remove
from tests.chart.test_releases import QUIET, permissions, run_now
from tests.lab.control_plane import controller_manager
from tests.lab.evictions import INDEX, budgets, eviction_of, nodes, own_budget, worker_on
from tests.lab.helm import CHART, Helm
from tests.lab.process import wait_until

ON = QUIET | {"evacuation": {"enabled": True}}
WAITS, ALLOWED = 429, 201
HELM_4 = pytest.mark.parametrize("helm_version", ["helm4"])


@pytest.fixture(scope="module", autouse=True)
def controllers(plane):
    with controller_manager(plane, "job", "garbagecollector", "disruption"):
        yield


@pytest.fixture
def helm(helm_version, plane, ns, tmp_path):
    kubeconfig = plane.write_kubeconfig(tmp_path / "helm.kubeconfig", namespace=ns.name)
    return Helm(helm_version, tmp_path, kubeconfig)


@pytest.fixture
def tenant(plane, new_namespace, helm, ns, tmp_path):
    """Another namespace than the release's, whose worker a run has just protected."""
    tenant = new_namespace()
    tenant.managed(desired={"gpu": (1, 1, 1)})
    with nodes(plane, 1) as (node,):
        worker_on(tenant, node, "busy", index=0)
        helm("install", "raydrift", CHART, values=ON | {"scope": {"namespaces": [tenant.name]}})
        result = run_now(ns, tmp_path, "raydrift")
        assert (result.status, eviction_of(tenant, "busy")) == (0, WAITS), result.stderr
        tenant.node = node
        yield tenant
    helm("uninstall", "raydrift", "--ignore-not-found")


def granted(manifests):
    roles = (*manifests["Role"], *manifests.get("ClusterRole", ()))
    return {each for role in roles if "rules" in role for each in permissions(role)}


@pytest.mark.parametrize("mode", ["graceful", "any"])
def test_its_permissions_come_only_with_it(helm, mode):
    budget = {
        (verb, "poddisruptionbudgets.policy") for verb in ("list", "create", "patch", "delete")
    }
    more = budget | {("list", "nodes"), ("get", "clusterroles.rbac.authorization.k8s.io")}
    usual = granted(helm.render())
    assert (granted(helm.render(ON | {"scaleDown": mode})), usual & more) == (usual | more, set())


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"cronJob": {"enabled": False}, "hook": {"enabled": True}}, "needs the CronJob"),
        ({"extraArgs": ["--max-surge=2"]}, "Set the values under evacuation"),
        ({"evacuation": {"timeout": 3600}}, "timeout"),
        ({"evacuation": {"timeout": "0s"}}, "timeout"),
        ({"evacuation": {"maxSurge": 0}}, "maxSurge"),
    ],
)
def test_values_that_cannot_work_are_refused(helm, values, words):
    assert words in helm("template", "x", CHART, values=ON | values, status=1).stderr


def test_without_rbac_the_budgets_still_have_an_owner_and_no_name_is_too_long(helm):
    manifests = helm.render(
        ON | {"rbac": {"create": False}, "scope": {"clusterWide": True}}, release="r" * 53
    )
    (owner,) = manifests["ClusterRole"]
    assert ("rules" in owner, "ClusterRoleBinding" in manifests) == (False, False)
    assert f"--budget-owner={owner['metadata']['name']}" in str(manifests["CronJob"])
    assert [len(name) for name in {c["metadata"]["name"] for c in manifests["CronJob"]}] == [52, 52]


@HELM_4
@pytest.mark.parametrize(
    "change",
    [
        None,
        "evacuation.enabled=false",
        "scope.namespaces=null",
        "installation=other",
        "dryRun=true",
    ],
)
def test_the_budgets_go_when_no_run_would_reach_them_again(helm, tenant, change):
    own_budget(tenant, "heads", {"matchLabels": {"ray.io/node-type": "head"}})
    if change:
        helm("upgrade", "raydrift", CHART, "--reset-then-reuse-values", f"--set={change}")
    else:
        helm("uninstall", "raydrift")
    wait_until(lambda: eviction_of(tenant, "busy") == ALLOWED, "the garbage collector")
    assert [each["metadata"]["name"] for each in budgets(tenant)] == ["heads"]


@HELM_4
def test_a_wider_scope_keeps_the_budgets_and_takes_over_one_that_a_run_by_hand_left(
    helm, ns, tenant, direct, tmp_path
):
    ns.managed(desired={"gpu": (1, 1, 1)})
    worker_on(ns, tenant.node, "busy")
    direct("run", "--evacuate", status=0)
    (before,) = budgets(tenant)
    scope = f"--set=scope.namespaces={{{tenant.name},{ns.name}}}"
    helm("upgrade", "raydrift", CHART, "--reset-then-reuse-values", scope)
    assert len(run_now(ns, tmp_path, "raydrift").lines("budget changed")) == 1
    assert [each["metadata"]["uid"] for each in budgets(tenant)] == [before["metadata"]["uid"]]
    helm("uninstall", "raydrift")
    wait_until(lambda: budgets(ns) + budgets(tenant) == [], "the garbage collector")


@HELM_4
def test_a_cluster_wide_release_has_one_owner_for_all(helm, ns, tenant, tmp_path):
    scope = "--set=scope.namespaces=null,scope.clusterWide=true"
    helm("upgrade", "raydrift", CHART, "--reset-then-reuse-values", scope)
    wait_until(lambda: not budgets(tenant), "the garbage collector")
    assert run_now(ns, tmp_path, "raydrift").lines("budget created", namespace=tenant.name)
    assert eviction_of(tenant, "busy") == WAITS


@HELM_4
def test_the_watchdog_ends_an_overdue_wait_when_the_cronjob_has_died(plane, ns, tenant, tmp_path):
    def watchdog_after(minutes):
        since = (datetime.now(UTC) - timedelta(minutes=minutes)).strftime("%FT%TZ")
        taint = {
            "key": "node.kubernetes.io/unschedulable",
            "effect": "NoSchedule",
            "timeAdded": since,
        }
        plane.patch(
            f"/api/v1/nodes/{tenant.node}", {"spec": {"unschedulable": True, "taints": [taint]}}
        )
        result = run_now(ns, tmp_path, "raydrift-watchdog")
        assert result.status == 0, result.stderr
        return len(result.lines("budget deleted")), eviction_of(tenant, "busy")

    assert not ns.get("CronJob", "raydrift-watchdog")["spec"]["suspend"]
    assert [watchdog_after(61), watchdog_after(64)] == [(0, WAITS), (1, ALLOWED)]

    # It leaves a budget that a run has narrowed, and a user's own.
    worker_on(tenant, None, "elsewhere", index=1)
    assert run_now(ns, tmp_path, "raydrift").lines("finding", kind="evacuation-timed-out")
    own_budget(tenant, "mine", {"matchLabels": {INDEX: "0"}})
    assert (watchdog_after(64), eviction_of(tenant, "elsewhere")) == ((0, ALLOWED), WAITS)


@HELM_4
def test_counts_only_confines_it_to_its_own_budgets(plane, ns, tenant):
    subjects = [{"kind": "ServiceAccount", "name": "raydrift", "namespace": ns.name}]
    everything = {"kind": "ClusterRole", "name": "cluster-admin"}
    binding = {"apiVersion": RBAC, "kind": "ClusterRoleBinding", "metadata": {"name": ns.name}}
    plane.create(binding | {"subjects": subjects, "roleRef": everything})
    tenant.token = plane.token_of(ns.name, "raydrift")
    wait_until(lambda: plane.allows(tenant.token, "patch", "nodes", None), "the binding")
    (budget,) = budgets(tenant)
    kind = "PodDisruptionBudget"
    ours, users = tenant.path(kind, budget["metadata"]["name"]), tenant.path(kind, "mine")
    own_budget(tenant, "mine", None)
    node = f"/api/v1/nodes/{tenant.node}"
    claim = [add(f"/metadata/{key}", budget["metadata"][key]) for key in ("labels", "annotations")]
    orphan = {key: budget["metadata"][key] for key in ("labels", "annotations")} | {"name": "new"}
    stranger = {"apiVersion": "v1", "kind": "Node", "name": "x", "uid": "x"}

    def refusal(*request):
        return Confined.refusal(tenant, *request)

    wait_until(lambda: refusal("DELETE", users), "the policy to take effect")
    assert [refusal("DELETE", ours), refusal("PATCH", ours, [add("/spec/maxUnavailable", 1)])] == [
        None
    ] * 2
    for request in [
        (
            "PATCH",
            users,
            [
                *claim,
                add("/metadata/ownerReferences", budget["metadata"]["ownerReferences"]),
                add("/spec", budget["spec"]),
            ],
        ),
        ("PATCH", ours, [add("/spec/selector", {})]),
        ("PATCH", ours, [remove("/spec/selector/matchLabels/ray.io~1cluster")]),
        ("PATCH", ours, [remove("/metadata/ownerReferences")]),
        ("PATCH", ours, [add("/metadata/ownerReferences/-", stranger)]),
        ("PATCH", ours, [add("/metadata/finalizers", ["example.com/stay"])]),
        ("PATCH", ours, [add("/metadata/annotations/raydrift.io~1installation", "other")]),
        ("PATCH", f"{ours}/status", [add("/status/disruptionsAllowed", 1)]),
        ("POST", tenant.path(kind), budget | {"metadata": orphan, "status": {}}),
        ("PATCH", node, [add("/spec/unschedulable", True)]),
        ("DELETE", node),
    ]:
        assert refusal(*request), request
