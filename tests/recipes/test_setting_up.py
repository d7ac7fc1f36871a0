"""The recipes that put services under management."""

from tests.lab.inputs import service_text
from tests.lab.namespace import cluster_spec, spec_text


def test_kustomize_points_the_service_at_each_new_configmap(follow, ns, raydrift):
    recipe = follow("Use Kustomize's generated names")
    named = {"raydrift.io/configmap": "llm-workers"}
    recipe.write("app/service.yaml", service_text({"gpu": (2, 2, 4)}, annotations=named))
    recipe.write("app/workers.yaml", spec_text(gpu=(2, 2, 4)))
    assert "1 spec checked: 0 errors, 0 warnings." in recipe.step().stdout
    ns.start_cluster("llm")
    recipe.write("app/workers.yaml", spec_text(gpu=(3, 2, 4)))
    recipe.again()
    raydrift("run", status=0)
    assert ns.counts() == (3, 2, 4)
    assert len(ns.all("ConfigMap")) == 2

    recipe.shell("printf 'namePrefix: a-\\nnameSuffix: -z\\n' >> app/kustomization.yaml")
    assert (
        "0 errors, 1 warning" in recipe.shell("kubectl kustomize app | raydrift validate -").stdout
    )


def test_a_fleet_comes_under_management_and_no_count_changes(follow, ns, new_namespace):
    fleet = [ns, new_namespace()]
    for each in fleet:
        for name in ("chat", "llm"):
            each.service(name, cluster_spec({"gpu": (1, 1, 4)}), labels={})
            each.start_cluster(name)
    ns.set_counts("llm-active", (3, 1, 4))
    ns.managed("done", desired={"gpu": (1, 1, 1)})
    clusters = [each.all("RayCluster") for each in fleet]

    own_counts = follow("Keep the counts in the RayService")
    assert f"{ns.name}/llm is not adopted" in " ".join(own_counts.step(status=3).stderr.split())
    own_counts.variables["NS"] = fleet[1].name
    own_counts.again()

    recipe = follow("Adopt every service")
    assert f"{ns.name}/llm: " in recipe.step().stdout
    recipe.step()
    assert "5 services: 5 in-sync" in recipe.shell("raydrift diff -A").stdout
    configmaps = [[one["metadata"]["name"] for one in each.all("ConfigMap")] for each in fleet]
    assert configmaps == [["chat-workers", "done-workers", "llm-workers"], ["chat-workers"]]
    recipe.shell("raydrift run -A")
    assert [each.all("RayCluster") for each in fleet] == clusters
