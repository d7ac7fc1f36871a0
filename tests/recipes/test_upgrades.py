"""The recipes that upgrade KubeRay, and raydrift itself."""

import pytest
import yaml

from tests.lab.crds import small_crds

KNOWN_TO_0_1_0 = {f"raydrift.io/{key}" for key in ("configmap", "source", "mode", "paused-until")}
INSTALL = 'helm install raydrift "$CLONE/chart" -n "$NS" --set image.tag=old,maxWorkers=50'


@pytest.fixture
def start(follow):
    def with_raydrift_installed(title, **variables):
        recipe = follow(title, **variables)
        recipe.shell(INSTALL)
        return recipe

    return with_raydrift_installed


def test_an_operator_upgrade_waits_for_agreeing_counts_and_is_mended(start, ns):
    recipe = start("Upgrading the operator", KUBERAY="kuberay")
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


def test_a_rollback_leaves_nothing_that_0_1_0_calls_invalid(start, ns):
    def container():
        (cron,) = ns.all("CronJob")
        return cron["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]

    recipe = start("Upgrading and rolling back raydrift", TAG="new")
    ns.managed(live={"gpu": (2, 2, 2)}, desired={"gpu": (2, None, None)})
    ns.managed("paused")
    recipe.step()
    assert (container()["image"], "--max-workers=50" in container()["args"]) == (
        "raydrift:new",
        True,
    )

    ns.annotate("llm", "raydrift.io/scale-down", "any")
    recipe.shell(
        'raydrift scale llm gpu=6 --for 1h -n "$NS"; raydrift pause paused --for 1h -n "$NS"'
    )
    assert ns.counts() == (6, 2, 6)
    recipe.step()
    assert (ns.counts(), ns.counts("paused-active")) == ((2, 2, 2), (1, 1, 1))
    recipe.step()
    annotations = {
        key for each in ns.all("RayService") for key in each["metadata"].get("annotations", {})
    }
    assert {key for key in annotations if key.startswith("raydrift.io/")} <= KNOWN_TO_0_1_0
    assert ("raydrift.io/paused-until" in annotations, container()["image"]) == (
        True,
        "raydrift:old",
    )
