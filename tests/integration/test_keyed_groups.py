"""From KubeRay 1.8, `workerGroupSpecs` is a list by key, and each field has its own owner."""

import copy
import json

import pytest

from reconciler.observe.kuberay.applying import Application
from reconciler.observe.kuberay.schema import stored
from reconciler.rules.creation import last_write
from tests.lab.control_plane import control_plane
from tests.lab.crds import schema_at, small_crds
from tests.lab.namespace import worker_group
from tests.lab.preview import ONE, plan, service

GROUPS = "/spec/rayClusterConfig/workerGroupSpecs"


def keyed_crds():
    crds = copy.deepcopy(small_crds())
    for path in ("RayCluster.spec", "RayService.spec.rayClusterConfig"):
        groups = schema_at(crds, f"{path}.workerGroupSpecs")
        groups |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["groupName"]}
        groups["items"]["required"] = ["groupName"]
    return crds


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("plane"), keyed_crds()) as running:
        yield running


def apply(ns, manifest, *, server_side=True):
    options = ["--server-side", "--force-conflicts"] if server_side else []
    ns.plane.kubectl("apply", "-n", ns.name, *options, "-f", "-", stdin=json.dumps(manifest))


def add(ns, kind, name, path, value, manager="kubectl-patch"):
    operations = [{"op": "add", "path": path, "value": value}]
    ns.patch(kind, f"{name}?fieldManager={manager}", operations)


def test_a_field_patched_by_hand_rolls_nothing(ns, raydrift):
    apply(ns, service())
    add(ns, "RayService", "llm", f"{GROUPS}/0/rayStartParams/num-cpus", "3")
    ns.start_cluster("llm")
    ns.desire(**ONE["desired"])
    assert plan(raydrift, service(), status=0)["llm"]["rollout"] is None


@pytest.mark.parametrize("server_side", [True, False])
@pytest.mark.parametrize("names", [["a", "b"], ["b", "a"], ["a", "b", "c"], ["b"]], ids="".join)
def test_the_foreseen_spec_is_the_one_that_an_apply_leaves(ns, names, server_side):
    first = [worker_group(name, (1, 1, 4), labels={"dropped": "later"}) for name in "ab"]
    apply(ns, service(groups=first), server_side=server_side)
    add(ns, "RayService", "llm", f"{GROUPS}/0/rayStartParams/num-cpus", "3")
    add(ns, "RayService", "llm", f"{GROUPS}/1/replicas", 3)
    add(ns, "RayService", "llm", f"{GROUPS}/2", worker_group("by-hand", (1, 1, 1)))
    manifest = service(groups=dict.fromkeys(names, (2, 1, 4)))
    schema = schema_at(keyed_crds(), "RayService.spec")
    foreseen = Application.of(manifest, ns.get("RayService", "llm"), schema).result["spec"]
    apply(ns, manifest, server_side=server_side)
    assert foreseen == stored(ns.get("RayService", "llm")["spec"], schema)


def test_the_last_writer_is_the_one_that_changed_a_count(ns, raydrift):
    def writer():
        return last_write(ns.get("RayCluster", "llm-active")["metadata"])["manager"]

    def write(manager, path, value):
        add(ns, "RayCluster", "llm-active", path, value, manager)

    ns.managed(live={"gpu": (1, 1, 4)}, desired={"gpu": (2, 1, 4)})
    assert writer() == "kuberay-operator"
    raydrift("run", status=0)
    assert writer() == "raydrift"
    write("scaler", "/spec/workerGroupSpecs/0/replicas", 4)
    write("tuner", "/spec/workerGroupSpecs/0/rayStartParams/num-cpus", "3")
    write("kuberay-operator", "/metadata/annotations/later", "than the counts")
    assert "last written by scaler" in raydrift("diff", status=1).stdout
    write("kuberay-operator", "/spec/workerGroupSpecs/0/replicas", 1)
    assert writer() == "kuberay-operator"
