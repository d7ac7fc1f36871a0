from datetime import timedelta

import pytest

from reconciler.model.counts import Counts
from reconciler.model.desired import Mode, Source
from reconciler.model.snapshot import Group, Role
from tests.unit.snapshots import NOW, cluster, layout, plan, reasons, snapshot, targets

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
    assert (targets(result), reasons(result)) == (ONE | {"cpu": (3, 3, 3)}, ["suspended"])


def test_a_legacy_pending_cluster_takes_a_change_of_replicas_alone():
    pending = cluster({"gpu": (1, 1, 4)}, operator_version=None)
    (result,) = plan(snapshot({"gpu": (3, 1, 4)}, pending, named=((Role.PENDING, "c"),))).clusters
    assert (targets(result), reasons(result)) == ({"gpu": (3, 1, 4)}, [])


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


@pytest.mark.parametrize(
    ("live", "desired", "autoscaling", "limit", "target"),
    [
        ((8, 8, 8), (2, 2, 2), False, None, (2, 2, 2)),
        ((8, 8, 8), (2, 2, 2), False, 6, (2, 2, 2)),
        ((8, 8, 8), (2, 2, 2), False, 2, (6, 2, 6)),
        ((8, 8, 8), (2, 2, 2), False, 0, (8, 8, 8)),
        ((8, 1, 8), (2, 1, 20), False, 0, (8, 1, 20)),  # growth is never delayed
        ((2, 2, 2), (9, 9, 9), False, 0, (9, 9, 9)),
        ((2, 2, 9), (2, 0, 2), False, 0, (2, 0, 2)),  # bounds that take no worker away
        ((9, 1, 4), (4, 1, 4), False, 0, (4, 1, 4)),  # KubeRay ran only four
        ((8, 1, 5), (2, 1, 10), False, 0, (5, 1, 10)),  # the higher maximum must not free three
        ((0, 5, 9), (None, 1, None), False, 1, (0, 4, 9)),  # the minimum held it up
        ((0, 8, 2), (1, 1, None), False, 1, (1, 1, 2)),  # with the bounds crossed, two ran
        ((0, 8, 2), (2, 1, None), False, 0, (2, 1, 2)),
        ((8, 1, 9), (None, None, 2), False, 1, (8, 1, 7)),
        ((8, 1, 9), (1, 1, 2), True, 3, (8, 1, 5)),
        ((2, 1, 9), (1, 1, 2), True, 0, (2, 1, 2)),  # the lower maximum does not cut in
        ((0, 5, 9), (1, 0, 9), True, 0, (0, 0, 9)),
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


@pytest.mark.parametrize(
    ("live", "desired", "autoscaling", "held"),
    [
        ((1, 1, 9), (4, 1, 9), False, False),  # 4 x 2 hosts + 2 unmanaged is just 10
        ((1, 1, 9), (5, 1, 9), False, True),
        ((1, 1, 1), (1, 1, 99), False, False),  # without an autoscaler a maximum adds nothing
        ((9, 1, 9), (8, 1, 9), False, False),  # above the limit, but falling
        ((1, 1, 1), (1, 1, 4), True, False),
        ((1, 1, 1), (1, 1, 5), True, True),
        ((1, 1, 99), (1, 2, 50), True, False),
        ((1, 1, 99), (1, 5, 99), True, True),
    ],
)
def test_the_worker_limit_counts_the_pods_of_the_whole_cluster(live, desired, autoscaling, held):
    groups = [Group("gpu", Counts(*live), hosts=2), Group("unmanaged", Counts(2, 2, 2))]
    view = snapshot({"gpu": desired}, cluster(groups, autoscaling=autoscaling))
    (result,) = plan(view, max_workers=10).clusters
    assert (reasons(result), result.moves) == (["worker-limit"] * held, not held)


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
