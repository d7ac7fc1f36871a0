"""Which workers `graceful` takes, drains or keeps, for each state that Ray may report."""

from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.model.plan import Allowance
from reconciler.model.policy import Policy
from reconciler.model.ray import Unreachable
from reconciler.plan.service import plan_service
from tests.lab.draining import (
    ABSENT,
    ACTOR,
    DRAINED,
    DRAINING,
    IDLE,
    JOINING,
    KINDS,
    MARKED,
    PENDING,
    SERVING,
    TASKS,
    Summary,
    fleet,
    kind_of,
    marks,
    plan,
    summary,
)
from tests.lab.snapshots import NOW, cluster, snapshot


class Case(NamedTuple):
    gpu: list  # the workers of this group, oldest first
    desired: int
    target: int
    spare: list = ()  # those of a second group
    spare_desired: int = 0
    spare_target: int = 0
    removes: str = ""
    drains: str = ""
    holds: str = ""


@pytest.mark.parametrize(
    Case._fields,
    [
        Case(
            gpu=[IDLE, SERVING, IDLE, SERVING],
            desired=2,
            target=2,
            removes="idle-2 idle-0",
            drains="idle-2 idle-0",
        ),
        Case(
            gpu=[SERVING, SERVING, IDLE],
            desired=1,
            target=2,
            removes="idle-2",
            drains="idle-2",
            holds="workers-busy",
        ),
        Case(gpu=[SERVING, SERVING], desired=1, target=2, holds="workers-busy"),
        # the newest is unready, but not idle
        Case(gpu=[IDLE, SERVING, ACTOR], desired=2, target=2, removes="idle-0", drains="idle-0"),
        Case(
            gpu=[ACTOR, ACTOR],
            spare=[IDLE, IDLE],
            desired=1,
            spare_desired=2,
            target=2,
            spare_target=2,
            holds="workers-busy",
        ),
        Case(
            gpu=[SERVING, SERVING],
            spare=[IDLE, IDLE],
            desired=0,
            spare_desired=2,
            target=2,
            spare_target=2,
            drains="serving-1 serving-0",
            holds="draining",
        ),
        Case(
            gpu=[SERVING, SERVING],
            spare=[IDLE],
            desired=0,
            spare_desired=1,
            target=2,
            spare_target=1,
            drains="serving-1",
            holds="draining workers-busy",
        ),
        Case(
            gpu=[SERVING, TASKS],
            spare=[IDLE],
            desired=1,
            spare_desired=1,
            target=2,
            spare_target=1,
            drains="tasks-1",
            holds="draining",
        ),
        Case(
            gpu=[SERVING],
            spare=[IDLE, IDLE],
            desired=0,
            spare_desired=1,
            target=1,
            spare_target=1,
            removes="idle-2",
            drains="serving-0 idle-2",
            holds="draining",
        ),
        Case(
            gpu=[SERVING],
            spare=[IDLE],
            desired=0,
            target=1,
            removes="idle-1",
            drains="idle-1",
            holds="workers-busy",
        ),
        Case(
            gpu=[SERVING, SERVING, PENDING, PENDING, PENDING],
            desired=2,
            target=2,
            removes="pending-4 pending-3 pending-2",
        ),
        Case(gpu=[SERVING, ABSENT], desired=1, target=1, removes="absent-1"),
        Case(gpu=[SERVING, JOINING], desired=1, target=2, holds="workers-busy"),
        # Growth comes first.
        Case(
            gpu=[SERVING, SERVING],
            desired=0,
            spare_desired=2,
            target=2,
            spare_target=2,
            holds="waiting-for-workers",
        ),
        Case(
            gpu=[SERVING, IDLE],
            spare=[IDLE, PENDING],
            desired=1,
            spare_desired=2,
            target=2,
            spare_target=2,
            holds="waiting-for-workers",
        ),
        Case(
            gpu=[SERVING, IDLE],
            spare=[IDLE, JOINING],
            desired=1,
            spare_desired=2,
            target=2,
            spare_target=2,
            holds="waiting-for-workers",
        ),
        # neither waits for what the other drops
        Case(
            gpu=[SERVING, PENDING],
            spare=[IDLE, PENDING],
            desired=1,
            spare_desired=1,
            target=1,
            spare_target=1,
            removes="pending-1 pending-3",
        ),
        Case(
            gpu=[SERVING, SERVING, PENDING, PENDING],
            spare=[SERVING, PENDING],
            desired=1,
            spare_desired=2,
            target=2,
            spare_target=2,
            removes="pending-3 pending-2",
            holds="waiting-for-workers",
        ),
        Case(
            gpu=[SERVING, PENDING, PENDING],
            spare=[SERVING, PENDING, PENDING],
            desired=2,
            spare_desired=2,
            target=2,
            spare_target=2,
            removes="pending-2 pending-5",
        ),
        # A drain under way.
        Case(
            gpu=[DRAINING, SERVING],
            spare=[SERVING],
            desired=1,
            spare_desired=1,
            target=2,
            spare_target=1,
            holds="draining",
        ),
        Case(
            gpu=[DRAINED, SERVING],
            spare=[SERVING],
            desired=1,
            spare_desired=1,
            target=1,
            spare_target=1,
            removes="drained-0",
        ),
        # the idle one is not taken as well
        Case(gpu=[DRAINING, IDLE], desired=1, target=2, holds="draining"),
        # its work needs that one
        Case(
            gpu=[DRAINING],
            spare=[IDLE],
            desired=0,
            target=1,
            spare_target=1,
            holds="draining workers-busy",
        ),
        # a drained pod waits for nothing
        Case(
            gpu=[DRAINED],
            spare=[SERVING, PENDING],
            desired=0,
            spare_desired=2,
            target=0,
            spare_target=2,
            removes="drained-0",
        ),
        # The desired count has gone back up.
        Case(
            gpu=[DRAINING, SERVING],
            spare=[SERVING],
            desired=2,
            spare_desired=1,
            target=2,
            spare_target=1,
            holds="draining",
        ),
        Case(
            gpu=[DRAINED, SERVING],
            spare=[SERVING],
            desired=2,
            spare_desired=1,
            target=2,
            spare_target=1,
            removes="drained-0",
        ),
        Case(gpu=[DRAINED, DRAINED], desired=1, target=1, removes="drained-1 drained-0"),
        Case(gpu=[MARKED, SERVING], desired=2, target=2),
        Case(gpu=[MARKED, SERVING], desired=1, target=1, removes="marked-0", drains="marked-0"),
    ],
)
def test_the_choice(
    gpu, desired, target, spare, spare_desired, spare_target, removes, drains, holds
):
    planned = plan(*fleet(gpu=gpu, spare=spare), {"gpu": desired, "spare": spare_desired})
    assert summary(planned) == Summary((target, spare_target), removes, drains, holds)
    still_draining = {f"{kind}-{n}" for n, kind in enumerate(gpu) if kind == DRAINING}
    assert marks(planned) == still_draining | {d.pod for d in planned.drains if not d.idle}


def test_pods_that_were_never_made_are_given_up_although_every_worker_stays():
    assert summary(plan(*fleet(gpu=[SERVING, SERVING, SERVING]), {"gpu": 2}, vacant=5)) == Summary(
        sizes=(3,), holds="workers-busy"
    )


@given(st.integers(1, 3), st.data())
def test_no_busy_worker_and_no_part_of_a_replica_is_ever_named(hosts, data):
    def kinds():
        length = hosts * data.draw(st.integers(0, 4))
        return data.draw(st.lists(st.sampled_from(list(KINDS)), min_size=length, max_size=length))

    workers, ray_state = fleet(hosts, gpu=kinds(), spare=kinds())
    desired = {name: data.draw(st.integers(0, 5)) for name in ("gpu", "spare")}
    answer = data.draw(st.sampled_from([ray_state, ray_state, None, Unreachable("")]))
    limit = data.draw(st.none() | st.integers(0, 2))
    planned = plan(workers, answer, desired, hosts, max_scale_down=limit)
    drains = {drain.pod: drain for drain in planned.drains}
    for group in planned.groups:
        named = [worker for worker in group.observed.workers if worker.name in group.remove]
        for pod in group.remove:
            is_empty = kind_of(pod) in (
                {PENDING, DRAINED, ABSENT} if answer is ray_state else {PENDING}
            )
            assert is_empty or (kind_of(pod) in {IDLE, MARKED} and drains[pod].idle)
        if hosts > 1:
            assert len(named) == hosts * len({worker.replica for worker in named})
        # So KubeRay has no choice of its own to make.
        assert len(group.observed.workers) - len(named) <= group.target.size * hosts
        assert group.target.size >= desired[group.name]
    assert not any(kind_of(pod) == ACTOR for pod in drains)
    to_place = sum(kind_of(pod) in {SERVING, TASKS} for pod in drains)
    assert to_place <= sum(
        kind_of(w.name) in {IDLE, MARKED} and w.name not in drains for w in workers
    )
    if drains:
        assert marks(planned.marking) >= set(drains)
    if answer is ray_state:
        assert {w.name for w in workers if kind_of(w.name) == DRAINING} <= marks(planned)


@pytest.mark.parametrize(("clusters", "advice"), [("c", "Lower Serve's"), ("cd", "In a roll")])
def test_the_advice_for_busy_workers_suits_a_roll(clusters, advice):
    workers, ray_state = fleet(gpu=[SERVING, SERVING])
    live = [cluster({"gpu": (2, 0, 2)}, name) for name in clusters]
    view = snapshot({"gpu": (1, 0, 2)}, *live, workers={"c": workers})
    allowances = dict.fromkeys(clusters, Allowance())
    (hold,) = plan_service(view, Policy(), NOW, allowances, {"c": ray_state}).clusters[0].holds
    assert advice in hold.message
