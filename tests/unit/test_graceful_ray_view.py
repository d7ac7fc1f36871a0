"""When `graceful` asks Ray, and how it matches pods to Ray's nodes."""

from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import pytest

from reconciler.model.ray import Node, NodeState, Unreachable
from reconciler.model.workers import Phase
from tests.lab.draining import (
    ABSENT,
    ACTOR,
    DRAINED,
    IDLE,
    JOINING,
    MARKED,
    PENDING,
    SERVING,
    Summary,
    fleet,
    kind_of,
    marks,
    plan,
    summary,
)
from tests.lab.snapshots import LONG_AGO, NOW


class Asking(NamedTuple):
    gpu: list
    desired: int
    asks: bool
    size: int  # the target if Ray does not answer


@pytest.mark.parametrize(
    Asking._fields,
    [
        Asking(gpu=[SERVING, IDLE], desired=2, asks=False, size=2),
        Asking(gpu=[SERVING, IDLE], desired=3, asks=False, size=3),
        Asking(gpu=[SERVING, PENDING], desired=1, asks=False, size=1),
        Asking(gpu=[SERVING, IDLE], desired=1, asks=True, size=2),
        Asking(gpu=[SERVING, IDLE, PENDING], desired=1, asks=True, size=2),
        Asking(gpu=[SERVING, MARKED], desired=2, asks=True, size=2),
    ],
)
def test_ray_is_asked_only_if_a_running_worker_may_go(gpu, desired, asks, size):
    workers, _ = fleet(gpu=gpu)
    assert plan(workers, None, {"gpu": desired}).asks_ray == asks
    unread = plan(workers, Unreachable("No luck."), {"gpu": desired})
    assert unread.groups[0].target.size == size
    assert unread.drains == []
    assert not unread.asks_ray
    assert [hold.message.endswith("No luck.") for hold in unread.holds] == [True] * asks
    assert marks(unread) == {worker.name for worker in workers if kind_of(worker.name) == MARKED}


@pytest.mark.parametrize(
    ("lack", "removed", "why"),
    [
        ({"moves_replicas": False}, "idle-1", "only from Ray 2.60 on"),
        (
            {"moves_replicas": False},
            "idle-1",
            "Lower Serve's replicas until a worker is idle, or roll",
        ),
        ({"head_serves": False}, "idle-1", "the last proxy"),
    ],
)
def test_what_this_ray_cannot_do_is_held_and_named(lack, removed, why):
    workers, ray_state = fleet(gpu=[SERVING, IDLE], spare=[IDLE])
    planned = plan(workers, replace(ray_state, **lack), {"gpu": 0, "spare": 1})
    assert summary(planned) == Summary(
        (1, 1), removes=removed, drains=removed, holds="workers-busy"
    )
    assert why in planned.holds[0].message


def test_a_pod_is_not_taken_for_absent_while_some_node_is_no_known_pods():
    workers, ray_state = fleet(gpu=[SERVING, ABSENT])
    stranger = Node("n", "named-after-its-machine", NodeState.BUSY, LONG_AGO)
    planned = plan(workers, replace(ray_state, nodes=(*ray_state.nodes, stranger)), {"gpu": 1})
    assert summary(planned) == Summary(sizes=(2,), holds="workers-busy")


def test_a_drained_pod_whose_container_restarted_is_no_longer_empty():
    (left,), ray_state = fleet(gpu=[DRAINED])
    restarted = replace(left, started=NOW)
    assert summary(plan((restarted,), ray_state, {"gpu": 0})) == Summary(
        sizes=(1,), holds="workers-busy"
    )


@pytest.mark.parametrize("status", [{}, {"started": None, "starting": True}])
def test_a_pending_pod_whose_ray_runs_is_asked_about(status):
    (idle, busy), ray_state = fleet(gpu=[IDLE, ACTOR])
    workers = (idle, replace(busy, phase=Phase.PENDING, **status))
    assert plan(workers, None, {"gpu": 1}).asks_ray
    assert summary(plan(workers, ray_state, {"gpu": 1})) == Summary(
        sizes=(1,), removes="idle-0", drains="idle-0"
    )


@pytest.mark.parametrize(("age", "removed"), [(0, "joining-1"), (30, "")])
def test_the_time_to_join_is_counted_up_to_when_ray_was_asked(age, removed):
    (busy, joining), ray_state = fleet(gpu=[ACTOR, JOINING])
    workers = (busy, replace(joining, started=NOW - timedelta(seconds=125)))
    ray_state = replace(ray_state, asked=NOW - timedelta(seconds=age))
    assert summary(plan(workers, ray_state, {"gpu": 1})).removes == removed


def test_after_three_refusals_nothing_more_is_drained():
    workers, ray_state = fleet(gpu=[IDLE, IDLE])
    assert summary(plan(workers, ray_state.with_every_worker_busy(), {"gpu": 1})) == Summary(
        sizes=(2,), holds="workers-busy"
    )
