"""`wait -f`. The tests play the GitOps tool's part."""

import copy
import time
from functools import partial

import pytest
import yaml

from reconciler.controller.wait import Looks, look_at_services
from reconciler.kube.api import Api
from reconciler.observe.fleet import FleetReader
from reconciler.observe.named import FEW
from reconciler.observe.scope import Scope
from reconciler.rules.annotations import DEFAULT_SELECTOR
from tests.lab.applied import ONE, configmap, service
from tests.lab.command import finish, timeout, until_it_says
from tests.lab.identity import connect, within
from tests.lab.namespace import cluster_spec
from tests.lab.proxy import after, status

NO_WORKER = {"gpu": (0, 0, 1)}
HEAD = "spec.rayClusterConfig.headGroupSpec"


def written(folder, *manifests):
    (folder / "app.yaml").write_text(yaml.safe_dump_all(copy.deepcopy(manifests)))
    return "app.yaml"


def test_it_waits_for_each_manifest_and_reads_no_neighbour(ns, api, raydrift, tmp_path):
    ns.managed("neighbour")
    old = service(ns, {"raydrift.io/scale-down": "any"}, rayClusterDeletionDelaySeconds=0)
    old["spec"]["rayClusterConfig"]["headGroupSpec"]["rayStartParams"] = {"num-cpus": "0"}
    new, spec = service(ns), configmap(ns, gpu=(2, 1, 2))
    waiting = raydrift.start("wait", "-f", written(tmp_path, new, spec), "--timeout", 100)
    until_it_says(waiting, "there is no such RayService yet")

    ns.desire(**ONE)
    ns.plane.apply(old)
    removed = "spec.rayClusterDeletionDelaySeconds, " + f"{HEAD}.rayStartParams"
    said = until_it_says(
        waiting, f"differs in metadata.annotations.raydrift.io/scale-down, {removed}"
    )
    assert "the live ConfigMap llm-workers has another spec" in said

    ns.annotate("llm", "raydrift.io/paused-until", "2001-01-01T00:00:00Z")  # which an apply keeps
    for manifest in (new, spec):
        ns.plane.apply(manifest)
    ns.start_cluster("llm")
    until_it_says(waiting, "replicas 1, not 2")
    for pod in "ab":
        ns.worker(pod)
    ns.set_counts("llm-active", (2, 1, 2))
    result = finish(waiting)
    ready, overruled = result.stdout.splitlines()
    assert result.status == 0
    assert ready == f"{ns.name}/llm is ready."
    assert "own counts differ from the ConfigMap's" in overruled
    for request in api.seen("rayservices|rayclusters|pods|configmaps"):
        assert "llm" in request.path or "policy" in request.path or "%28%29" in request.path


@pytest.mark.needs_field("RayService.spec.upgradeStrategy")
def test_with_rolls_off_a_new_image_never_arrives(ns, raydrift, tmp_path):
    ns.managed(live=ONE, desired=ONE)
    ns.worker("old")
    manifest = service(ns, upgradeStrategy={"type": "None"})
    (group,) = manifest["spec"]["rayClusterConfig"]["workerGroupSpecs"]
    group["template"]["spec"]["containers"][0]["image"] = "ray:new"
    ns.patch("RayService", "llm", {"spec": manifest["spec"]})
    said = raydrift("wait", "-f", written(tmp_path, manifest), timeout(3), status=5).stdout
    assert 'group "gpu" has another image than in the RayService' in said
    assert "Rolls are off" in said


def test_an_override_that_hides_the_applied_counts_is_named(ns, raydrift, tmp_path):
    ns.managed(live=NO_WORKER, desired=NO_WORKER)
    raydrift("scale", "llm", "gpu=1", "--for=1h", status=0)
    ns.worker("only")
    ns.plane.apply(release := configmap(ns, gpu=(8, 0, 8)))
    ns.set_counts("llm-active", (1, 0, 8))
    said = raydrift("wait", "-f", written(tmp_path, release), timeout(20), status=0).stdout
    assert 'An override keeps group "gpu" at 1 until' in said


def test_a_manifest_does_not_arrive_in_a_service_that_is_being_deleted(ns, raydrift, tmp_path):
    ns.managed(live=ONE, desired=ONE)
    ns.patch("RayService", "llm", {"metadata": {"finalizers": ["example.com/wait"]}})
    ns.delete("RayService", "llm")
    said = raydrift("wait", "-f", written(tmp_path, service(ns)), timeout(3), status=5).stdout
    assert "the live RayService is being deleted" in said


def applied_and_ready(ns, name):
    """The manifests of a service that is live as they say."""
    ns.managed(name, live=NO_WORKER, desired=NO_WORKER)
    own = service(ns, rayClusterConfig=cluster_spec(NO_WORKER))
    own["metadata"]["name"] = name
    return own, configmap(ns, f"{name}-workers", **NO_WORKER)


def test_many_services_in_one_namespace_cost_a_few_lists_over_a_slow_link(
    ns, api, raydrift, tmp_path
):
    file = written(tmp_path, *(each for n in range(200) for each in applied_and_ready(ns, f"s{n}")))
    api.on("GET", after(lambda: time.sleep(0.13)))
    result = raydrift("wait", "-f", file, "--timeout", 900, status=0)
    assert result.stdout.count("is ready.") == 200
    assert len(api.requests) <= 20  # for two looks


@pytest.fixture
def apart(new_namespace, tmp_path):
    """A file with more namespaces than are read one by one, and those namespaces."""
    namespaces = [new_namespace() for _ in range(FEW + 1)]
    manifests = (each for ns in namespaces for each in applied_and_ready(ns, "llm"))
    return written(tmp_path, *manifests), namespaces


def test_many_namespaces_are_listed_at_once_and_a_namesake_is_left_out(ns, api, raydrift, apart):
    file, namespaces = apart
    ns.managed()  # it has drifted
    ready = raydrift("wait", "-f", file, status=0).stdout.splitlines()
    assert ready == sorted(f"{each.name}/llm is ready." for each in namespaces)
    planned = raydrift("diff", "-f", file, "-o", "json", status=0).json["services"]
    assert {each["namespace"] for each in planned} == {each.name for each in namespaces}
    assert api.seen("/namespaces/(?!.*/cronjobs)") == []  # those are of other tests' releases

    namespaces[3].desire(gpu=(0, 0, 5))
    which, why = raydrift("wait", "-f", file, timeout(4), status=5).stdout.splitlines()
    assert which == f"{namespaces[3].name}/llm is not ready:"
    assert why.endswith("is not applied: the live ConfigMap llm-workers has another spec.")


def test_many_namespaces_are_listed_one_by_one_if_that_is_all_that_is_allowed(api, raydrift, apart):
    file, namespaces = apart
    api.on(r"GET /api/v1/pods", status(403))
    assert raydrift("wait", "-f", file, status=0).stdout.count("is ready.") == len(namespaces)
    assert len(api.seen("/namespaces/.*/pods")) == 2 * len(namespaces)  # for two looks
    assert len(api.seen("/kube-public/")) == 3  # and once more to find the services


def test_a_look_that_needs_more_time_gets_it(plane, ns, api, tmp_path):
    ns.managed()
    api.on("GET", after(lambda: time.sleep(0.3)))
    client = Api(connect(plane.write_kubeconfig(tmp_path / "slow", url=api.url)), within(60))
    look = partial(look_at_services, scope=Scope((ns.name,), frozenset(["llm"])))
    seen = Looks(FleetReader(client, DEFAULT_SELECTOR), 0.5, look)()
    assert [each.key.name for each in seen.report.services] == ["llm"]


def test_a_spec_alone_reaches_the_service_that_names_it(ns, raydrift, tmp_path):
    ns.managed(annotations={"raydrift.io/configmap": "sizes"})
    file = written(tmp_path, configmap(ns, "sizes", **ONE))
    assert raydrift("wait", "-f", file, "--timeout", 6, status=5).stdout.splitlines() == [
        f"{ns.name}/llm is not ready:",
        "  app.yaml:1 is not applied: there is no ConfigMap sizes yet.",
    ]


def test_input_that_reaches_no_service_is_an_error(ns, raydrift, tmp_path):
    ns.managed()
    stray = written(tmp_path, configmap(ns, "lmm-workers", **ONE))
    assert "lmm-workers" in raydrift("wait", "-f", stray, status=3).stderr
    other = written(tmp_path, ns.manifest("v1", "Secret", "token"))
    assert "no managed RayService" in raydrift("wait", "-f", other, status=3).stderr
