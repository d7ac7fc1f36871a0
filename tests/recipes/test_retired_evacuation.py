"""The changelog's steps for a release of 0.3.0 that has evacuation on."""

import json
import shutil

import pytest

from reconciler.rules.removal import DRAIN_MARK
from reconciler.spec.owed import OWED
from tests.lab.control_plane import controller_manager
from tests.lab.evictions import budgets, eviction_of, nodes, own_budget, worker_on
from tests.lab.helm import CHART
from tests.lab.kubelet import run_pod, waiting_pod
from tests.lab.namespace import Namespace
from tests.lab.process import wait_until
from tests.lab.tools import ROOT

RBAC = "rbac.authorization.k8s.io/v1"
ONE, WITH_SPARE = (1, 1, 1), (2, 1, 2)
ALLOWED, WAITS = 201, 429
BUSY, SPARE = "busy-bbbbb", "spare-bbbbb"


@pytest.fixture(scope="module")
def serving(plane):
    with controller_manager(plane, "garbagecollector", "disruption"):
        yield Namespace(plane, "serving")


@pytest.fixture
def ns(serving):
    """The one that the changelog's commands name."""
    return serving


@pytest.fixture
def recipe(follow, plane, ns):
    """With one worker that serves."""
    recipe = follow("Evacuation is retired")
    ns.managed(desired={"gpu": ONE})
    with nodes(plane, 1) as (node,):
        worker_on(ns, node, BUSY, index=0)
        yield recipe
    recipe.shell("helm uninstall raydrift -n serving")
    everything = "rayservices,rayclusters,jobs,pods,pdb"
    plane.kubectl("delete", everything, "--all", "--force", "-n", ns.name)


def install_the_old_release(recipe, ns, scale_down):
    old = recipe.folder / "old"
    (old / "templates").mkdir(parents=True)
    shutil.copy(CHART / "Chart.yaml", old)
    shutil.copy(ROOT / "tests/chart/values-0.3.0.yaml", old / "values.yaml")
    shutil.copy(ROOT / "tests/recipes/evacuation-0.3.0.yaml", old / "templates")
    values = f"evacuation.enabled=true,scaleDown={scale_down}"
    recipe.shell(f"helm install raydrift ./old -n serving --set {values}")
    (owner,) = (each for each in cluster_roles(ns) if ":budgets-" in each["name"])
    reference = {"apiVersion": RBAC, "kind": "ClusterRole", "name": owner["name"]}
    old_budget(ns, "gpu", ownerReferences=[reference | {"uid": owner["uid"]}])


def old_budget(ns, group, **meta):
    meta["labels"] = {"raydrift.io/evacuation": "true"}
    workers = {"ray.io/cluster": "llm-active", "ray.io/group": group, "ray.io/node-type": "worker"}
    spec = {"maxUnavailable": 0, "selector": {"matchLabels": workers}}
    name = f"raydrift-llm-active-{group}"
    ns.plane.create(ns.manifest("policy/v1", "PodDisruptionBudget", name, meta, spec=spec))


def begin_an_evacuation(ns, spare):
    """As far as the spare, whose pod is in that state."""
    added, written = ({"replicas": n, "maxReplicas": n} for n in (1, 2))
    record = {"group": "gpu", "replacing": [BUSY], "until": "2999-01-01T00:00:00Z", "maxSurge": 1}
    record |= {"added": added, "written": written, "evacuates": True}
    ns.patch("RayCluster", "llm-active", {"metadata": {"annotations": {OWED: json.dumps(record)}}})
    ns.set_counts("llm-active", WITH_SPARE)
    worker_on(ns, None, SPARE, spare, index=1)


def cluster_roles(ns):
    roles = (each["metadata"] for each in ns.plane.get(f"/apis/{RBAC}/clusterroles")["items"])
    return [each for each in roles if each["name"].startswith(f"raydrift:{ns.name}:")]


def names(objects):
    return [each["metadata"]["name"] for each in objects]


def run_the_cronjob(recipe, ns):
    ns.plane.kubectl("create", "job", "now", "--from=cronjob/raydrift", "-n", ns.name)
    (result,) = run_pod(ns, waiting_pod(ns), recipe.folder)
    return result


def test_the_upgrade_is_refused_and_the_steps_leave_nothing_of_it(recipe, ns):
    install_the_old_release(recipe, ns, "graceful")
    old_budget(ns, "of-a-run-by-hand")
    own_budget(ns, "mine", {"matchLabels": {"ray.io/node-type": "head"}})
    ns.plane.kubectl("create", "job", "watch", "--from=cronjob/raydrift-watchdog", "-n", ns.name)
    ns.patch("Job", "watch", {"spec": {"suspend": True}})
    for reuse in ("--reuse-values", "--reset-then-reuse-values"):
        refusal = recipe.shell(f"helm upgrade raydrift ./chart -n serving {reuse}", status=1)
        assert "Then upgrade with evacuation.enabled=false" in refusal.stderr
    assert eviction_of(ns, BUSY) == WAITS

    while recipe.steps_left:
        recipe.step()
    wait_until(lambda: not ns.all("Job"), "the garbage collector to take the watchdog's Job")
    assert names(budgets(ns)) == ["mine"]
    assert names(ns.all("CronJob")) == ["raydrift"]
    assert cluster_roles(ns) == []
    assert eviction_of(ns, BUSY) == ALLOWED


@pytest.mark.parametrize("own_mode", [None, "any"])
def test_one_who_cannot_wait_upgrades_to_graceful_and_only_the_spare_goes(recipe, ns, own_mode):
    install_the_old_release(recipe, ns, "any")
    ns.annotate("llm", "raydrift.io/scale-down", own_mode)
    begin_an_evacuation(ns, spare="unschedulable")
    assert "hold replacing" in recipe.step(status=1).stdout

    _, upgrade = recipe.blocks.pop(0)
    recipe.shell(upgrade.replace("\n", " --set scaleDown=graceful\n", 1))
    assert run_the_cronjob(recipe, ns).status == 0
    assert ns.counts() == ONE
    assert ns.named_for_deletion() == [SPARE]


def test_a_cronjob_that_may_not_ask_ray_keeps_the_spare_of_a_begun_drain(recipe, ns):
    install_the_old_release(recipe, ns, "any")
    begin_an_evacuation(ns, spare="ready")
    marked = {"workersToDelete": [DRAIN_MARK + BUSY]}
    path = "/spec/workerGroupSpecs/0/scaleStrategy"
    ns.patch("RayCluster", "llm-active", [{"op": "add", "path": path, "value": marked}])
    recipe.step(status=1)

    recipe.step()
    assert "cannot tell the spare" in run_the_cronjob(recipe, ns).message(
        "held", reason="workers-busy"
    )
    assert ns.counts() == WITH_SPARE
    assert ns.named_for_deletion() == [DRAIN_MARK + BUSY]
