"""The world changes between the read and the patch."""

import itertools
import threading
from contextlib import contextmanager

import pytest

from tests.lab.admission import capping, refusing
from tests.lab.namespace import cluster_spec, worker_group
from tests.lab.proxy import after

ONE, TWO = (1, 1, 1), (2, 2, 2)
PATCH = "PATCH .*/rayclusters/"
REREAD = "GET .*/rayservices.*fieldSelector"


@pytest.fixture
def meanwhile(api):
    return lambda action: api.on(PATCH, after(action), times=1)


@pytest.mark.crd_dependent
def test_groups_that_were_reordered_get_their_own_counts(ns, meanwhile, raydrift):
    ns.managed(live={"gpu": ONE, "cpu": ONE})
    swap = [{"op": "move", "from": "/spec/workerGroupSpecs/1", "path": "/spec/workerGroupSpecs/0"}]
    meanwhile(lambda: ns.patch("RayCluster", "llm-active", swap))
    raydrift("run", status=0)
    assert ns.counts() == TWO
    assert ns.counts(group="cpu") == ONE


@pytest.mark.parametrize(
    ("change", "counts", "state"),
    [
        ({"spec": {"enableInTreeAutoscaling": True}}, (1, 2, 2), "patched"),
        pytest.param(
            {"spec": {"suspend": True}},
            ONE,
            "held",
            marks=pytest.mark.needs_field("RayCluster.spec.suspend"),
        ),
        ({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "q"}}}, ONE, "held"),
        ({"metadata": {"ownerReferences": None}}, ONE, "no-cluster"),
    ],
)
def test_a_change_that_alters_the_decision_is_noticed(
    ns, meanwhile, raydrift, metrics, change, counts, state
):
    ns.managed()
    meanwhile(lambda: ns.patch("RayCluster", "llm-active", change))
    raydrift("run", status=0)
    assert ns.counts() == counts
    assert metrics().states() == {"llm": state}


@pytest.mark.parametrize("finalizers", [[], ["example.com/wait"]])
def test_a_cluster_that_was_deleted_is_no_failure(ns, meanwhile, raydrift, metrics, finalizers):
    ns.managed()
    ns.patch("RayCluster", "llm-active", {"metadata": {"finalizers": finalizers}})
    meanwhile(lambda: ns.delete("RayCluster", "llm-active"))
    assert raydrift("run", status=0).lines("changed") == []
    assert metrics().states() == {"llm": "no-cluster"}


@pytest.mark.parametrize(("owned", "counts"), [(True, TWO), (False, ONE)])
def test_a_cluster_recreated_under_its_name_is_judged_anew(
    ns, api, meanwhile, raydrift, owned, counts
):
    service = ns.managed()

    def recreate():
        ns.delete("RayCluster", "llm-active")
        ownerless = {} if owned else {"ownerReferences": []}
        ns.cluster("llm-active", service, cluster_spec({"gpu": ONE}), **ownerless)

    meanwhile(recreate)
    raydrift("run", status=0)
    assert ns.counts() == counts
    assert len(api.seen(PATCH)) == 1 + owned


@pytest.mark.crd_dependent
def test_a_group_appended_meanwhile_counts_towards_the_worker_limit(ns, meanwhile, raydrift):
    ns.managed()
    append = [{"op": "add", "path": "/spec/workerGroupSpecs/-", "value": worker_group("new", TWO)}]
    meanwhile(lambda: ns.patch("RayCluster", "llm-active", append))
    assert raydrift("run", "--max-workers=3", status=0).lines("held", reason="worker-limit")
    assert ns.counts() == ONE


@pytest.mark.parametrize(
    "metadata",
    [{"annotations": {"raydrift.io/paused-until": "2999-01-01T00:00:00Z"}}, {"labels": None}],
)
def test_a_service_paused_or_unlabelled_during_the_run_is_not_patched(ns, api, raydrift, metadata):
    ns.managed()
    api.on(REREAD, after(lambda: ns.patch("RayService", "llm", {"metadata": metadata})), times=1)
    raydrift("run", status=0)
    assert ns.counts() == ONE
    assert api.seen(PATCH) == []


def test_a_race_on_one_cluster_does_not_step_the_other_down_twice(ns, api, raydrift, metrics):
    ns.managed(live={"gpu": (8, 8, 8)}, roles=["active", "pending"])
    api.on(PATCH + "llm-pending", after(lambda: ns.set_counts("llm-pending", (8, 8, 9))), times=1)
    raydrift("run", "--max-scale-down=1", status=0)
    assert ns.counts("llm-active") == ns.counts("llm-pending") == (7, 2, 7)
    assert metrics().by("role", "live_replicas", field="replicas") == {"active": 7, "pending": 7}


@contextmanager
def autoscaler(ns, sizes):
    """Writes `replicas` 20 times a second, with no precondition, as Ray's does."""
    done = threading.Event()

    def scale():
        for size in itertools.islice(itertools.cycle(sizes), 2000):
            ns.set_counts("llm-active", (size, None, None))
            if done.wait(0.05):
                return

    thread = threading.Thread(target=scale)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize(("maximum", "most_patches"), [(20, 1), (7, 2)])
def test_a_busy_autoscaler_is_neither_overwritten_nor_in_the_way(
    ns, api, raydrift, maximum, most_patches
):
    ns.managed(live={"gpu": (1, 1, 9)}, desired={"gpu": (2, 2, maximum)}, autoscaling=True)
    with autoscaler(ns, [3, 4, 5, 6]):
        raydrift("run", status=0)
    assert ns.counts()[1:] == (2, maximum)
    patches = api.seen(PATCH)
    assert len(patches) <= most_patches
    assert not [s for p in patches for s in p.json if s["op"] == "add" and "/replicas" in s["path"]]


def test_workers_that_the_autoscaler_just_added_count_towards_the_scale_down_limit(
    ns, meanwhile, raydrift
):
    ns.managed(live={"gpu": (2, 1, 9)}, desired={"gpu": (None, 1, 4)}, autoscaling=True)
    meanwhile(lambda: ns.set_counts("llm-active", (8, None, None)))
    assert raydrift("run", "--max-scale-down=0", status=0).lines("held", reason="scale-down-limit")
    assert ns.counts() == (8, 1, 9)


def test_a_writer_that_always_gets_there_first_is_reported(ns, api, raydrift):
    ns.managed()
    maximums = itertools.count(10)
    api.on(PATCH, after(lambda: ns.set_counts("llm-active", (1, 1, next(maximums)))))
    assert "kept changing" in raydrift("run", status=4).message("failed")
    assert ns.counts()[:2] == (1, 1)


@pytest.mark.parametrize("reason", ["Invalid", "Forbidden"])
def test_a_refusal_by_admission_is_not_retried_as_a_race(ns, api, raydrift, metrics, reason):
    ns.managed(roles=["active", "pending"])
    with refusing(ns, "llm-active", reason):
        assert "GPU counts are frozen" in raydrift("run", "--dry-run", status=4).message("failed")
        api.requests.clear()
        assert "GPU counts are frozen" in raydrift("run", status=4).message("failed")
    assert len(api.seen(PATCH + "llm-active")) == 1
    assert ns.counts() == ONE
    assert ns.counts("llm-pending") == TWO
    assert metrics().states() == {"llm": "failed"}
    raydrift("run", status=0)
    assert ns.counts() == TWO


def test_a_patch_changed_by_admission_is_a_failure_with_the_real_counts(ns, api, raydrift, metrics):
    ns.managed(desired={"gpu": (2, 2, 8)})
    with capping(ns, "llm-active", 4):
        result = raydrift("run", status=4)
    assert "maxReplicas is 4, not 8" in result.message("failed")
    assert [line["new"] for line in result.lines("changed")] == [2, 2, 4]
    assert metrics().value("live_replicas", field="maxReplicas") == 4
    assert metrics().value("drift_remaining") == 1
    assert len(api.seen(PATCH)) == 1
    raydrift("run", status=0)
    assert ns.counts() == (2, 2, 8)
