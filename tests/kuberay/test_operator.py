"""Beside the real KubeRay operator. There is no kubelet, so Pods stay Pending."""

import time

import pytest

from tests.lab.namespace import worker_group
from tests.lab.process import wait_until
from tests.lab.story import CONFIG, SEVERAL_RECONCILES, VERSION, Story

ONE, TWO = (1, 1, 1), (2, 2, 2)

pytestmark = pytest.mark.operator


@pytest.fixture
def story(ns, running_operator):
    return Story(ns)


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
    assert story.counts() == old
    assert story.pods("worker") == worker
    assert story.identity() == identity

    raydrift("run", "-n", ns.name, status=0)
    story.wait_for_workers(2)
    time.sleep(SEVERAL_RECONCILES)
    assert story.counts() == new
    assert story.identity() == identity
    assert story.named(role) == story.name
    assert worker < story.pods("worker")


def test_new_bounds_never_cost_a_pending_cluster(ns, story, raydrift):
    identity = story.identity()
    ns.desire(gpu=TWO)
    held = raydrift("run", status=0).lines("held", reason="legacy-pending")
    time.sleep(SEVERAL_RECONCILES)
    assert bool(held) == bool(story.legacy)
    assert story.counts() == (ONE if story.legacy else TWO)
    assert story.identity() == identity
    if story.legacy:  # what the hold prevents
        ns.set_counts(story.name, TWO)
        wait_until(lambda: story.identity()[0] not in ([], identity[0]), "a recreated cluster")


def test_after_a_roll_the_next_run_restores_the_counts(ns, patched, raydrift):
    image = f"{CONFIG}/workerGroupSpecs/0/template/spec/containers/0/image"
    ns.patch("RayService", "llm", [{"op": "add", "path": image, "value": "rayproject/ray:2.47.0"}])
    old, patched.name = patched.name, wait_until(patched.pending_cluster, "the new cluster")
    assert patched.name != old
    assert patched.counts() == ONE
    if patched.legacy:
        assert raydrift("run", status=0).lines("held", reason="legacy-pending")
        patched.promote()
    raydrift("run", status=0)
    patched.wait_for_workers(2)
    assert patched.counts() == TWO
    assert ns.counts(old) == TWO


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
    assert patched.counts() == TWO
    assert patched.identity() == identity


def test_after_an_operator_version_change_the_next_run_restores_the_counts(ns, patched, raydrift):
    identity = patched.identity()
    ns.patch("RayCluster", patched.name, {"metadata": {"annotations": {VERSION: "v1.2.0"}}})
    time.sleep(SEVERAL_RECONCILES)
    assert patched.counts() == (TWO if patched.legacy else ONE)  # before 1.2 it is not looked at
    raydrift("run", status=0)
    patched.wait_for_workers(2)
    assert patched.counts() == TWO
    assert patched.identity() == identity
