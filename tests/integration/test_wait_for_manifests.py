"""`wait -f`. The tests play the GitOps tool's part."""

import copy

import yaml

from tests.integration.test_waiting import until_it_says
from tests.lab.command import finish
from tests.lab.namespace import ENABLED, cluster_spec, spec_text

ONE = {"gpu": (1, 1, 1)}
HEAD = "spec.rayClusterConfig.headGroupSpec"


def service(ns, annotations=None, **spec):
    meta = {"labels": dict(ENABLED), "annotations": annotations or {}}
    spec = {"rayClusterConfig": cluster_spec(ONE), **spec}
    return ns.manifest("ray.io/v1", "RayService", "llm", meta, spec=spec)


def configmap(ns, name="llm-workers", **groups):
    data = {"workers.yaml": spec_text(**groups)}
    return ns.manifest("v1", "ConfigMap", name, {"labels": ENABLED}, data=data)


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
    assert (result.status, ready) == (0, f"{ns.name}/llm is ready.")
    assert "own counts differ from the ConfigMap's" in overruled
    for request in api.seen("rayservices|rayclusters|pods|configmaps"):
        assert "llm" in request.path or "policy" in request.path or "%28%29" in request.path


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
