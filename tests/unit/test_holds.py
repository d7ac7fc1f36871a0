from datetime import timedelta
from typing import NamedTuple

import pytest

from reconciler.model.counts import Counts
from reconciler.model.desired import Mode, Source
from reconciler.model.layout import Group
from reconciler.model.snapshot import Role
from tests.lab.snapshots import NOW, cluster, layout, plan, reasons, snapshot, targets

ONE, TWO = {"gpu": (1, 1, 1)}, {"gpu": (2, 2, 2)}


@pytest.mark.parametrize(
    ("on_service", "on_cluster", "expected"),
    [
        ({"settings": {"mode": Mode.OBSERVE}}, {}, ["observe"]),
        ({"settings": {"paused_until": NOW + timedelta(seconds=1)}}, {}, ["paused"]),
        ({"settings": {"paused_until": NOW}}, {}, []),
        ({"suspended": True}, {}, ["suspended"]),
        ({}, {"suspended": True}, ["suspended"]),
        ({"queue": "q"}, {}, ["kueue"]),
        ({}, {"queue": ""}, ["kueue"]),
        ({"queue": "q", "settings": {"mode": Mode.ENFORCE}}, {"queue": "q"}, []),
        ({"other_manager": "multikueue"}, {}, ["managed-elsewhere"]),
        ({}, {"other_manager": "multikueue"}, ["managed-elsewhere"]),
        ({"suspended": True, "settings": {"mode": Mode.OBSERVE}}, {}, ["observe", "suspended"]),
        ({"incremental": True}, {}, []),
        ({}, {"operator_version": None}, []),
        ({"named": ((Role.PENDING, "c"),)}, {"operator_version": None}, ["legacy-pending"]),
    ],
)
def test_a_whole_cluster_is_held(on_service, on_cluster, expected):
    (result,) = plan(snapshot(TWO, cluster(ONE, **on_cluster), **on_service)).clusters
    assert reasons(result) == expected
    assert targets(result) == (ONE if expected else TWO)


def test_without_drift_there_is_no_hold():
    (result,) = plan(snapshot(ONE, cluster(ONE), suspended=True), observe=True).clusters
    assert reasons(result) == []


def test_a_suspended_group_is_held_and_the_others_go_on():
    groups = [Group("gpu", Counts(1, 1, 1), suspend=True), Group("cpu", Counts(1, 1, 1))]
    (result,) = plan(snapshot(TWO | {"cpu": (3, 3, 3)}, cluster(groups))).clusters
    assert targets(result) == ONE | {"cpu": (3, 3, 3)}
    assert reasons(result) == ["suspended"]


def test_a_legacy_pending_cluster_takes_a_change_of_replicas_alone():
    pending = cluster({"gpu": (1, 1, 4)}, operator_version=None)
    (result,) = plan(snapshot({"gpu": (3, 1, 4)}, pending, named=((Role.PENDING, "c"),))).clusters
    assert targets(result) == {"gpu": (3, 1, 4)}
    assert reasons(result) == []


@pytest.mark.parametrize(
    ("desired", "target", "held"),
    [
        ((None, 3, 9), (0, 1, 9), True),
        ((None, 1, 9), (0, 1, 9), False),
        ((None, 1, 2), (0, 1, 4), True),
    ],
)
def test_an_incremental_upgrade_takes_only_a_higher_maximum(desired, target, held):
    both = [cluster({"gpu": (0, 1, 4)}, name, autoscaling=True) for name in "ab"]
    results = plan(snapshot({"gpu": desired}, *both, incremental=True)).clusters
    assert [targets(result) for result in results] == [{"gpu": target}] * 2
    assert [reasons(result) for result in results] == [["incremental-upgrade"] * held] * 2


class Shrink(NamedTuple):
    """Counts are (replicas, minReplicas, maxReplicas). None leaves one unmanaged."""

    live: tuple
    desired: tuple
    limit: int | None
    target: tuple
    autoscaling: bool = False


@pytest.mark.parametrize(
    Shrink._fields,
    [
        Shrink(live=(8, 8, 8), desired=(2, 2, 2), limit=None, target=(2, 2, 2)),
        Shrink(live=(8, 8, 8), desired=(2, 2, 2), limit=6, target=(2, 2, 2)),
        Shrink(live=(8, 8, 8), desired=(2, 2, 2), limit=2, target=(6, 2, 6)),
        Shrink(live=(8, 8, 8), desired=(2, 2, 2), limit=0, target=(8, 8, 8)),
        # growth is never delayed
        Shrink(live=(8, 1, 8), desired=(2, 1, 20), limit=0, target=(8, 1, 20)),
        Shrink(live=(2, 2, 2), desired=(9, 9, 9), limit=0, target=(9, 9, 9)),
        # bounds that take no worker away
        Shrink(live=(2, 2, 9), desired=(2, 0, 2), limit=0, target=(2, 0, 2)),
        # KubeRay ran only four
        Shrink(live=(9, 1, 4), desired=(4, 1, 4), limit=0, target=(4, 1, 4)),
        # the higher maximum must not free three
        Shrink(live=(8, 1, 5), desired=(2, 1, 10), limit=0, target=(5, 1, 10)),
        # the minimum held it up
        Shrink(live=(0, 5, 9), desired=(None, 1, None), limit=1, target=(0, 4, 9)),
        # with the bounds crossed, two ran
        Shrink(live=(0, 8, 2), desired=(1, 1, None), limit=1, target=(1, 1, 2)),
        Shrink(live=(0, 8, 2), desired=(2, 1, None), limit=0, target=(2, 1, 2)),
        Shrink(live=(8, 1, 9), desired=(None, None, 2), limit=1, target=(8, 1, 7)),
        Shrink(live=(8, 1, 9), desired=(1, 1, 2), autoscaling=True, limit=3, target=(8, 1, 5)),
        # the lower maximum does not cut in
        Shrink(live=(2, 1, 9), desired=(1, 1, 2), autoscaling=True, limit=0, target=(2, 1, 2)),
        Shrink(live=(0, 5, 9), desired=(1, 0, 9), autoscaling=True, limit=0, target=(0, 0, 9)),
    ],
)
def test_the_scale_down_limit_counts_what_really_shrinks(live, desired, autoscaling, limit, target):
    view = snapshot({"gpu": desired}, cluster({"gpu": live}, autoscaling=autoscaling))
    (result,) = plan(view, max_scale_down=limit).clusters
    assert targets(result) == {"gpu": target}
    (group,) = result.groups
    assert reasons(result) == ["scale-down-limit"] * (group.target != group.desired_counts)


def test_a_cluster_that_may_not_shrink_still_grows():
    view = snapshot({"a": (1, 1, 1), "b": (5, 5, 5)}, cluster({"a": (3, 3, 3), "b": (3, 3, 3)}))
    (result,) = plan(view, no_shrink={"c"}).clusters
    assert targets(result) == {"a": (3, 3, 3), "b": (5, 5, 5)}
    assert "--max-shrinks" in result.holds[0].message


class Growth(NamedTuple):
    """Counts are (replicas, minReplicas, maxReplicas)."""

    live: tuple
    desired: tuple
    held: bool
    autoscaling: bool = False


@pytest.mark.parametrize(
    Growth._fields,
    [
        # 4 x 2 hosts + 2 unmanaged is just 10
        Growth(live=(1, 1, 9), desired=(4, 1, 9), held=False),
        Growth(live=(1, 1, 9), desired=(5, 1, 9), held=True),
        # without an autoscaler a maximum adds nothing
        Growth(live=(1, 1, 1), desired=(1, 1, 99), held=False),
        Growth(live=(9, 1, 9), desired=(8, 1, 9), held=False),  # above the limit, but falling
        Growth(live=(1, 1, 1), desired=(1, 1, 4), autoscaling=True, held=False),
        Growth(live=(1, 1, 1), desired=(1, 1, 5), autoscaling=True, held=True),
        Growth(live=(1, 1, 99), desired=(1, 2, 50), autoscaling=True, held=False),
        Growth(live=(1, 1, 99), desired=(1, 5, 99), autoscaling=True, held=True),
    ],
)
def test_the_worker_limit_counts_the_pods_of_the_whole_cluster(live, desired, autoscaling, held):
    groups = [Group("gpu", Counts(*live), hosts=2), Group("unmanaged", Counts(2, 2, 2))]
    view = snapshot({"gpu": desired}, cluster(groups, autoscaling=autoscaling))
    (result,) = plan(view, max_workers=10).clusters
    assert reasons(result) == ["worker-limit"] * held
    assert result.moves == (not held)


@pytest.mark.parametrize(
    ("old", "new", "step"),
    [(4, 11, None), (8, 8, 1), (20, 12, 2)],
    ids=["at once", "fits later", "never fits"],
)
def test_a_move_between_groups_that_passes_the_limit_takes_nothing_away(old, new, step):
    live = {"old": (old, 0, 99), "new": (0, 0, 99)}
    view = snapshot({"old": (0, 0, 99), "new": (new, 0, 99)}, cluster(live))
    assert targets(plan(view, max_workers=10, max_scale_down=step).clusters[0]) == live


def test_the_worker_limit_holds_although_num_of_hosts_is_0():
    view = snapshot({"gpu": (500, 1, 500)}, cluster([Group("gpu", Counts(1, 1, 1), hosts=0)]))
    assert reasons(plan(view, max_workers=10).clusters[0]) == ["worker-limit"]


def test_a_group_that_may_have_no_pods_makes_no_room_under_the_worker_limit():
    groups = [Group("empty", Counts(50, 0, 50), hosts=0), Group("gpu", Counts(1, 0, 50))]
    view = snapshot({"empty": (0, 0, 50), "gpu": (50, 0, 50)}, cluster(groups))
    assert reasons(plan(view, max_workers=10).clusters[0]) == ["worker-limit"]


def test_replicas_above_a_negative_live_maximum_is_invalid():
    (error,) = plan(snapshot({"gpu": (0, None, None)}, cluster({"gpu": (1, -1, -1)}))).errors
    assert "replicas 0 is outside minReplicas -1 to maxReplicas -1" in error


def test_a_service_that_turns_to_autoscaling_does_not_empty_its_serving_cluster():
    own = {"gpu": (0, 0, 16)}
    clusters = cluster({"gpu": (8, 0, 8)}), cluster(own, "next", autoscaling=True)
    view = snapshot({}, *clusters, layout=layout(own, True), settings={"source": Source.RAYSERVICE})
    assert targets(plan(view).clusters[0]) == {"gpu": (8, 0, 16)}
