"""The recipes that install or upgrade with Helm, beside the real operator."""

import shutil

import pytest

from reconciler import __version__
from tests.lab.control_plane import controller_manager
from tests.lab.helm import CHART
from tests.lab.inputs import service_text
from tests.lab.kuberay import promote, start_workers, wait_for_workers
from tests.lab.namespace import cluster_spec
from tests.lab.process import wait_until
from tests.lab.recipes import DOCS, following, run_waiting_jobs

KNOWN_TO_0_1_0 = {f"raydrift.io/{key}" for key in ("configmap", "source", "mode", "paused-until")}

pytestmark = [
    pytest.mark.operator,
    pytest.mark.any_operator,
    pytest.mark.parametrize("helm_version", ["helm3", "helm4"]),
]


@pytest.fixture(scope="module", autouse=True)
def controllers(plane):
    with controller_manager(plane, "job"):
        yield


@pytest.fixture
def follow(ns, running_operator, tmp_path, helm_version):
    ns.plane.create(ns.manifest("v1", "ServiceAccount", "default"))
    with following(ns, tmp_path, helm_version) as start:
        yield start


def cronjob_container(ns):
    (cron,) = ns.all("CronJob")
    (container,) = cron["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    return container


def test_a_newcomer_gets_from_the_install_to_a_first_change(follow, ns):
    recipe = follow("Getting started")
    recipe.write("llm.yaml", service_text({"gpu": (2, 1, 8)}, labels={}))
    recipe.shell('kubectl apply -f llm.yaml -n "$NS"')
    for program in ("docker", "pip"):  # tests/packaging builds the image and the wheel
        recipe.stand_in_for(program)
    image = f"{recipe.variables['IMAGE']}:{__version__}"

    assert f"docker push {image}\n" in recipe.step().stdout
    assert cronjob_container(ns)["image"] == image
    cluster = promote(ns, "llm")
    assert "in-sync" in recipe.step().stdout

    assert "service-disagrees" in recipe.prints_what_is_shown()
    assert ns.counts(cluster) == (2, 1, 8)

    recipe.step()
    wait_until(lambda: run_waiting_jobs(ns, recipe.folder) or ns.counts(cluster)[0] == 4, "the run")
    wait_for_workers(ns, cluster, 4)
    start_workers(ns)
    assert f"{ns.name}/llm is ready." in recipe.prints_what_is_shown()


def test_a_rollback_leaves_nothing_that_0_1_0_calls_invalid(follow, ns):
    recipe = follow("Upgrade raydrift", TAG="new")
    for name in ("llm", "paused"):
        ns.service(name, cluster_spec({"gpu": (2, 2, 2)}))
    ns.desire("llm", gpu=(2, None, None))
    ns.desire("paused", gpu=(3, 3, 3))
    recipe.shell('helm install raydrift ./chart -n "$NS" --set image.tag=old,maxWorkers=50')
    llm, paused = (promote(ns, name) for name in ("llm", "paused"))
    recipe.step()
    assert cronjob_container(ns)["image"] == "raydrift:new"
    assert "--max-workers=50" in cronjob_container(ns)["args"]

    ns.annotate("llm", "raydrift.io/scale-down", "any")
    recipe.shell('raydrift scale llm gpu=6 --for 1h -n "$NS"')
    recipe.shell('raydrift pause paused --for 1h -n "$NS"')
    wait_for_workers(ns, llm, 6)
    recipe = follow("Rolling back to 0.2.0 or 0.1.0")
    recipe.step()
    assert ns.counts(llm) == (2, 2, 2)
    assert ns.counts(paused) == (2, 2, 2)
    recipe.step()
    services = ns.all("RayService")
    annotations = {key for each in services for key in each["metadata"].get("annotations", {})}
    assert {key for key in annotations if key.startswith("raydrift.io/")} <= KNOWN_TO_0_1_0
    assert "raydrift.io/paused-until" in annotations
    assert cronjob_container(ns)["image"] == "raydrift:old"


def test_helm_lands_new_counts_and_their_rollback(follow, ns, helm_version):
    recipe = follow("Land counts with a release")
    service = service_text({"gpu": (2, 1, 8)}, annotations={"raydrift.io/source": "rayservice"})
    template = service.replace("replicas: 2", "replicas: {{ .Values.replicas }}")
    recipe.write("llm/templates/rayservice.yaml", template)
    recipe.write("llm/Chart.yaml", "{apiVersion: v2, name: llm, version: 1.0.0}")
    recipe.write("llm/values.yaml", recipe.blocks[0][1])
    shutil.copytree(CHART, recipe.folder / "llm/charts/raydrift")
    apply = "--server-side=false" * (helm_version == "helm4")
    recipe.shell(f'helm install llm ./llm -n "$NS" {apply} --set replicas=2')
    cluster = promote(ns, "llm")

    wait_for_workers(ns, cluster, 2)
    recipe.step()
    assert ns.counts(cluster) == (4, 1, 8)
    wait_for_workers(ns, cluster, 4)
    recipe.shell('helm rollback llm -n "$NS"')
    assert ns.counts(cluster) == (2, 1, 8)
    wait_for_workers(ns, cluster, 2)
    assert len(ns.all("RayCluster")) == 1


def test_two_releases_of_the_example_each_scale_their_own_service(follow, ns, helm_version):
    recipe = follow("The example chart")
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
