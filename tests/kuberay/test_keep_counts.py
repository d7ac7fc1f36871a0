"""guardrails.keepCounts beside the real operator, with no run at all."""

import time

import pytest

from tests.lab.guardrails import release, wait_until_counts_are_kept
from tests.lab.namespace import worker_group
from tests.lab.process import wait_until
from tests.lab.story import CONFIG, SEVERAL_RECONCILES, VERSION, Story

ONE, EIGHT = (1, 1, 1), (8, 8, 8)

pytestmark = pytest.mark.operator


@pytest.fixture
def keeping(ns, tmp_path):
    with release(ns, tmp_path, {}):
        wait_until_counts_are_kept(ns)
        yield


def test_rewrites_take_no_worker_and_a_roll_starts_at_full_size(ns, keeping, running_operator):
    story = Story(ns, ONE)
    story.promote()
    ns.set_counts(story.name, EIGHT)
    story.wait_for_workers(8)
    workers = story.pods("worker")

    if not story.legacy:  # as after an upgrade of the operator
        ns.patch("RayCluster", story.name, {"metadata": {"annotations": {VERSION: "v1.2.0"}}})
        wait_until(lambda: story.cluster()["metadata"]["annotations"][VERSION] != "v1.2.0", "it")
    group = worker_group("cpu", (0, 0, 1))
    append = {"op": "add", "path": f"{CONFIG}/workerGroupSpecs/-", "value": group}
    ns.patch("RayService", "llm", [append])
    wait_until(lambda: len(story.cluster()["spec"]["workerGroupSpecs"]) == 2, "the new group")
    time.sleep(SEVERAL_RECONCILES / 2)
    assert story.counts() == EIGHT
    assert story.pods("worker") == workers

    image = f"{CONFIG}/workerGroupSpecs/0/template/spec/containers/0/image"
    ns.patch("RayService", "llm", [{"op": "add", "path": image, "value": "rayproject/ray:2.47.0"}])
    story.name = wait_until(story.pending_cluster, "the new cluster")
    story.wait_for_workers(1 if story.legacy else 8)
    identity = story.identity()
    time.sleep(SEVERAL_RECONCILES / 2)
    assert story.cluster()["metadata"]["generation"] == 1
    assert story.identity() == identity


@pytest.mark.needs_field("RayService.spec.upgradeStrategy")  # before 1.2 no roll is copied
def test_what_an_override_owes_stays_with_its_counts(ns, keeping, running_operator, raydrift):
    story = Story(ns, ONE)
    story.promote()
    ns.desire(gpu=(None, 1, None))
    raydrift("scale", "llm", "gpu=3", "--for", "1h", status=0)
    ns.patch("RayCluster", story.name, {"metadata": {"annotations": {VERSION: "v1.2.0"}}})
    wait_until(lambda: story.cluster()["metadata"]["annotations"][VERSION] != "v1.2.0", "it")
    image = f"{CONFIG}/workerGroupSpecs/0/template/spec/containers/0/image"
    ns.patch("RayService", "llm", [{"op": "add", "path": image, "value": "rayproject/ray:2.47.0"}])
    clusters = [story.name, wait_until(story.pending_cluster, "the new cluster")]
    assert [ns.counts(each) for each in clusters] == [(3, 1, 3)] * 2
    raydrift("resume", "llm", status=0)
    raydrift("run", status=0)
    assert [ns.counts(each) for each in clusters] == [ONE] * 2
