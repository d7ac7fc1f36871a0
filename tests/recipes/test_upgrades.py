"""The recipes that upgrade KubeRay, the nodes and raydrift, and that take raydrift away."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.lab.conditions import READY, report_ready, workers_in_sync
from tests.lab.crds import small_crds
from tests.lab.evictions import nodes
from tests.lab.process import wait_until
from tests.lab.recipes import following


def test_an_operator_upgrade_waits_for_agreeing_counts_and_is_mended(follow, ns):
    recipe = follow("Upgrade KubeRay", KUBERAY="kuberay")
    recipe.shell('helm install raydrift ./chart -n "$NS"')
    chart = "kuberay/helm-chart/kuberay-operator"
    recipe.write(f"{chart}/Chart.yaml", "{apiVersion: v2, name: kuberay-operator, version: 1.0.0}")
    recipe.shell(f'helm install kuberay-operator {chart} -n "$NS"')
    crds = small_crds()
    crds[0]["metadata"]["labels"] = {"release": "new"}
    recipe.write(f"{chart}/crds/all.yaml", yaml.safe_dump_all(crds))
    ns.managed(live={"gpu": (2, 2, 2)})
    ns.set_counts("llm", (1, 1, 1), kind="RayService")

    recipe.step(status=5)
    ns.set_counts("llm", (2, 2, 2), kind="RayService")
    recipe.again()
    recipe.step()
    assert "rayclusters" in ns.plane.kubectl("get", "crd", "-l", "release=new")
    ns.set_counts("llm-active", (1, 1, 1))
    recipe.step()
    assert ns.counts() == (2, 2, 2)


@pytest.mark.parametrize("helm", ["helm3", "helm4"])
def test_a_cronjob_that_kubectl_suspended_stays_so_through_an_upgrade(ns, tmp_path, helm):
    def cronjob():
        return ns.get("CronJob", "raydrift")["spec"]

    with following(ns, tmp_path, helm) as follow:
        recipe = follow("Stop all patching")
        recipe.shell('helm install raydrift ./chart -n "$NS"')
        recipe.step()
        recipe.step()
        assert cronjob()["suspend"]
        assert "'--observe'" in str(cronjob())
        recipe.step()
        assert not cronjob()["suspend"]
        assert "'--no-observe'" in str(cronjob())

        upgrade = 'helm upgrade raydrift ./chart -n "$NS" --set suspend='
        recipe.shell(f"{upgrade}true{' --force-conflicts' * (helm == 'helm4')}")
        assert cronjob()["suspend"]
        recipe.shell(f"{upgrade}false")
        assert not cronjob()["suspend"]
        recipe.shell('helm uninstall raydrift -n "$NS"')


def test_a_node_is_drained_once_its_head_and_its_workers_have_moved(follow, plane, ns):
    """With no Ray, only a worker that runs nothing can go. tests/cluster moves one that serves."""

    def as_kuberay(node):
        wait_until(lambda: ns.named_for_deletion() == ["old-worker"], "the worker to be named")
        ns.delete("Pod", "old-worker?gracePeriodSeconds=0")
        ns.worker("new-worker", node=node)

    with nodes(plane, 2) as (old, new), ThreadPoolExecutor() as pool:
        recipe = follow("Drain a node", NODE=old)
        ns.managed(desired={"gpu": (1, 1, 1)})
        report_ready(ns)
        ns.worker("old-worker", node=old)
        ns.head(node=old)
        listed = recipe.step().stdout
        assert "llm-head" in listed
        assert "old-worker" in listed

        recipe.step()
        head = ns.get("RayService", "llm")["spec"]["rayClusterConfig"]["headGroupSpec"]
        assert head["template"]["metadata"]["annotations"] == {"moved-off": old}
        ns.delete("Pod", "llm-head?gracePeriodSeconds=0")

        ns.set_state("old-worker", "crashing")
        operator = pool.submit(as_kuberay, new)
        assert "replaced 1 worker" in recipe.step().stdout
        operator.result()
        assert f"node/{old} drained" in recipe.step().stdout


def test_an_uninstall_leaves_neither_an_override_nor_the_condition(follow, ns):
    ns.managed(live={"gpu": (2, 2, 2)})
    report_ready(ns)
    recipe = follow("Remove raydrift", PUSHGATEWAY="unused")
    recipe.stand_in_for("curl")
    recipe.shell('helm install raydrift ./chart -n "$NS"')
    recipe.shell('raydrift scale llm gpu=6 --for 1h -n "$NS"')
    recipe.step()
    recipe.step()
    assert workers_in_sync(ns)
    assert f"/installation/{ns.name}.raydrift" in recipe.step().stdout
    recipe.step()
    assert ns.counts() == (2, 2, 2)
    assert ns.get("RayService", "llm")["status"]["conditions"] == [READY]


def test_a_rollback_leaves_no_held_condition(follow, ns):
    ns.managed(annotations={"raydrift.io/paused-until": "2999-01-01T00:00:00Z"})
    report_ready(ns)
    recipe = follow("Upgrade raydrift", TAG="new")
    recipe.shell('helm install raydrift ./chart -n "$NS"')
    recipe.step()
    rollback = follow("Rolling back to 0.2.0 or 0.1.0")
    rollback.step()
    assert workers_in_sync(ns)["reason"] == "Held"
    rollback.step()
    follow("Remove the condition").step()
    assert workers_in_sync(ns) is None
    recipe.shell('helm uninstall raydrift -n "$NS"')
