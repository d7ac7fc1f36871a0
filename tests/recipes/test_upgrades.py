"""The recipe that upgrades KubeRay."""

import yaml

from tests.lab.crds import small_crds


def test_an_operator_upgrade_waits_for_agreeing_counts_and_is_mended(follow, ns):
    recipe = follow("Upgrading the operator", KUBERAY="kuberay")
    recipe.shell('helm install raydrift "$CLONE/chart" -n "$NS"')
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
