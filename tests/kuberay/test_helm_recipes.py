"""The recipes in which Helm owns the RayService, and so meets the operator's own writes."""

import shutil

import pytest

from tests.lab.control_plane import controller_manager
from tests.lab.helm import CHART
from tests.lab.kuberay import promote, wait_for_workers
from tests.lab.recipes import DOCS, following

pytestmark = [pytest.mark.operator, pytest.mark.any_operator]
both_helms = pytest.mark.parametrize("helm_version", ["helm3", "helm4"])


@pytest.fixture(scope="module", autouse=True)
def controllers(plane):
    with controller_manager(plane, "job"):
        yield


@pytest.fixture
def follow(ns, running_operator, tmp_path, helm_version):
    ns.plane.create(ns.manifest("v1", "ServiceAccount", "default"))
    with following(ns, tmp_path, helm_version) as start:
        yield start


@both_helms
def test_helm_lands_new_counts_and_their_rollback(follow, ns):
    recipe = follow("Helm with the service's own counts")
    recipe.step()
    cluster = promote(ns, "llm")
    for before, after in ((2, 4), (4, 2)):
        wait_for_workers(ns, cluster, before)
        recipe.step()
        assert ns.counts(cluster) == (after, 1, 8)
    wait_for_workers(ns, cluster, 2)
    assert len(ns.all("RayCluster")) == 1


@both_helms
def test_two_releases_of_the_example_each_scale_their_own_service(follow, ns, helm_version):
    recipe = follow("The example chart")
    shutil.copytree(CHART, recipe.folder / "chart")
    shutil.copytree(DOCS / "example-chart", recipe.folder / "docs" / "example-chart")
    recipe.step()
    recipe.shell('helm install other docs/example-chart -n "$NS"')  # with Helm's own defaults
    clusters = [promote(ns, name) for name in ("llm", "other")]

    def replicas():
        return [ns.counts(cluster)[0] for cluster in clusters]

    recipe.step()
    assert replicas() == [3, 1]
    wait_for_workers(ns, clusters[0], 3)
    own = ns.get("RayService", "llm")["spec"]["rayClusterConfig"]["workerGroupSpecs"][0]
    assert own["replicas"] == 3
    recipe.shell('helm rollback llm -n "$NS"')
    assert replicas() == [1, 1]

    upgrade = 'helm upgrade other docs/example-chart -n "$NS"'
    upgrade += " --set raydrift.services.model.groups.gpu.replicas="
    if helm_version == "helm4" and ns.get("RayService", "other")["metadata"].get("finalizers"):
        assert 'conflict with "kuberay-operator"' in recipe.shell(f"{upgrade}4", status=1).stderr
        recipe.shell(f"{upgrade}4 --force-conflicts")
    recipe.shell(f"{upgrade}5")
    assert replicas() == [1, 5]
