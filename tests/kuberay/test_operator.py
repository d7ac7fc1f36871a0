"""Beside the real KubeRay operator. There is no kubelet, so Pods stay Pending."""

import time

import pytest

from tests.lab.kuberay import operator
from tests.lab.namespace import cluster_spec, worker_group
from tests.lab.process import free_port, wait_until

ONE, TWO = (1, 1, 1), (2, 2, 2)
VERSION = "ray.io/kuberay-version"
CONFIG = "/spec/rayClusterConfig"
SEVERAL_RECONCILES = 7  # seconds; the operator looks at a service every two

pytestmark = pytest.mark.operator


class Story:
    """A service with one worker, whose cluster and Pods the operator made."""

    def __init__(self, ns, counts=ONE):
        self.ns = ns
        ns.plane.create(ns.manifest("v1", "ServiceAccount", "default"))
        serve = {"serveConfigV2": "applications: []"}
        ns.service("llm", cluster_spec({"gpu": counts}), spec=serve)
        ns.desire(gpu=counts)
        self.name = wait_until(self.pending_cluster, "a pending cluster")
        self.wait_for_workers(1)
        self.legacy = VERSION not in self.cluster()["metadata"]["annotations"]  # before 1.2

    def cluster(self):
        return self.ns.get("RayCluster", self.name)

    def counts(self):
        return self.ns.counts(self.name)

    def named(self, role):
        status = self.ns.get("RayService", "llm").get("status", {})
        return status.get(f"{role}ServiceStatus", {}).get("rayClusterName")

    def pending_cluster(self):
        name = self.named("pending")
        return name and self.ns.get("RayCluster", name) and name

    def promote(self):
        """What the operator does once Serve is up, which it never is here."""
        self.ns.name_clusters("llm", active=self.name)

    def pods(self, kind):
        labels = {"ray.io/cluster": self.name, "ray.io/node-type": kind}
        pods = (pod["metadata"] for pod in self.ns.all("Pod"))
        return {meta["uid"] for meta in pods if labels.items() <= meta["labels"].items()}

    def wait_for_workers(self, count):
        wait_until(
            lambda: self.pods("head") and len(self.pods("worker")) == count, f"{count} workers"
        )

    def identity(self):
        clusters = [cluster["metadata"]["uid"] for cluster in self.ns.all("RayCluster")]
        return clusters, self.pods("head"), self.named("active"), self.named("pending")


@pytest.fixture
def spare(new_namespace):
    return new_namespace()


@pytest.fixture
def story(ns, spare, tmp_path):
    # It would call Ray's dashboard by its cluster address; this ends such calls on loopback.
    nowhere = f"http://127.0.0.1:{free_port()}"
    watched = f"--watch-namespace={ns.name},{spare.name}"
    with operator(ns.plane, tmp_path, watched, HTTP_PROXY=nowhere):
        yield Story(ns)


@pytest.fixture
def patched(story, raydrift):
    """An active cluster at 2/2/2 whose service still says 1/1/1."""
    story.promote()
    story.ns.desire(gpu=TWO)
    assert raydrift("run", status=0).lines("finding", kind="service-disagrees")
    story.wait_for_workers(2)
    return story


@pytest.mark.parametrize("role", ["pending", "active"])
def test_kuberay_ignores_new_counts_and_a_run_adds_the_workers_in_place(
    ns, spare, story, raydrift, role
):
    new = TWO
    if story.legacy:  # new bounds roll its clusters, so only `replicas` shows the problem
        story, ns, new = Story(spare, (1, 1, 4)), spare, (2, 1, 4)
    if role == "active":
        story.promote()
    identity, worker = story.identity(), story.pods("worker")
    old = story.counts()

    ns.set_counts("llm", new, kind="RayService")
    ns.desire(gpu=new)
    time.sleep(SEVERAL_RECONCILES)
    assert (story.counts(), story.pods("worker"), story.identity()) == (old, worker, identity)

    raydrift("run", "-n", ns.name, status=0)
    story.wait_for_workers(2)
    time.sleep(SEVERAL_RECONCILES)
    assert (story.counts(), story.identity(), story.named(role)) == (new, identity, story.name)
    assert worker < story.pods("worker")


def test_new_bounds_never_cost_a_pending_cluster(ns, story, raydrift):
    identity = story.identity()
    ns.desire(gpu=TWO)
    held = raydrift("run", status=0).lines("held", reason="legacy-pending")
    time.sleep(SEVERAL_RECONCILES)
    assert (bool(held), story.counts()) == ((True, ONE) if story.legacy else (False, TWO))
    assert story.identity() == identity
    if story.legacy:  # what the hold prevents
        ns.set_counts(story.name, TWO)
        wait_until(lambda: story.identity()[0] not in ([], identity[0]), "a recreated cluster")


def test_after_a_roll_the_next_run_restores_the_counts(ns, patched, raydrift):
    image = f"{CONFIG}/workerGroupSpecs/0/template/spec/containers/0/image"
    ns.patch("RayService", "llm", [{"op": "add", "path": image, "value": "rayproject/ray:2.47.0"}])
    old, patched.name = patched.name, wait_until(patched.pending_cluster, "the new cluster")
    assert (patched.name != old, patched.counts()) == (True, ONE)
    if patched.legacy:
        assert raydrift("run", status=0).lines("held", reason="legacy-pending")
        patched.promote()
    raydrift("run", status=0)
    patched.wait_for_workers(2)
    assert (patched.counts(), ns.counts(old)) == (TWO, TWO)


def test_after_an_appended_group_the_next_run_restores_the_counts(ns, patched, raydrift):
    identity = patched.identity()
    group = worker_group("cpu", (0, 0, 1))
    ns.patch(
        "RayService", "llm", [{"op": "add", "path": f"{CONFIG}/workerGroupSpecs/-", "value": group}]
    )
    wait_until(lambda: patched.counts() == ONE, "the operator to undo the patch")
    patched.wait_for_workers(1)
    raydrift("run", status=0)
    patched.wait_for_workers(2)
    assert (patched.counts(), patched.identity()) == (TWO, identity)


def test_after_an_operator_version_change_the_next_run_restores_the_counts(ns, patched, raydrift):
    identity = patched.identity()
    ns.patch("RayCluster", patched.name, {"metadata": {"annotations": {VERSION: "v1.2.0"}}})
    time.sleep(SEVERAL_RECONCILES)
    assert patched.counts() == (TWO if patched.legacy else ONE)  # before 1.2 it is not looked at
    raydrift("run", status=0)
    patched.wait_for_workers(2)
    assert (patched.counts(), patched.identity()) == (TWO, identity)
