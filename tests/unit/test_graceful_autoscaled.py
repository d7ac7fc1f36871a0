"""How `graceful` lowers the maximum of an autoscaled group."""

from typing import NamedTuple

import pytest

from reconciler.model.counts import Counts
from reconciler.model.desired import ScaleDown
from reconciler.model.plan import Allowance
from reconciler.model.policy import Policy
from reconciler.model.ray import Unreachable
from reconciler.plan.service import plan_service
from tests.lab.draining import ABSENT, ACTOR, IDLE, PENDING, SERVING, fleet, marks, plan, summary
from tests.lab.snapshots import NOW, cluster, reasons, snapshot


def test_without_pods_an_autoscaled_maximum_is_not_lowered():
    view = snapshot({"gpu": (None, 0, 1)}, cluster({"gpu": (1, 1, 4)}, autoscaling=True))
    policy, ray_answers = Policy(scale_down=ScaleDown.GRACEFUL), {"c": Unreachable("")}
    (planned,) = plan_service(view, policy, NOW, {"c": Allowance()}, ray_answers).clusters
    assert planned.groups[0].target == Counts(1, 0, 4)
    assert reasons(planned) == ["ray-unreachable"]


class Autoscaled(NamedTuple):
    gpu: list
    maximum: int  # the target, where 1 is desired
    hosts: int = 1
    answers: bool = True  # whether Ray does
    drains: str = ""
    holds: str = ""


@pytest.mark.parametrize(
    Autoscaled._fields,
    [
        Autoscaled(gpu=[SERVING, IDLE, IDLE, IDLE], maximum=1, drains="idle-3 idle-2 idle-1"),
        # as it is once those have left
        Autoscaled(gpu=[SERVING, ABSENT, ABSENT, ABSENT], maximum=1, drains=""),
        Autoscaled(
            gpu=[SERVING, ACTOR, IDLE, PENDING], maximum=2, drains="idle-2", holds="workers-busy"
        ),
        # and no longer 99
        Autoscaled(
            gpu=[SERVING, ACTOR, ACTOR, SERVING], maximum=4, drains="", holds="workers-busy"
        ),
        Autoscaled(
            gpu=[SERVING, ACTOR, IDLE, PENDING],
            answers=False,
            maximum=3,
            drains="",
            holds="ray-unreachable",
        ),
        # The autoscaler might pick the idle host of the busy replica, so the other must go first.
        Autoscaled(
            hosts=2,
            gpu=[SERVING, IDLE, IDLE, IDLE],
            maximum=2,
            drains="idle-2 idle-3",
            holds="draining",
        ),
        Autoscaled(
            hosts=2, gpu=[SERVING, IDLE, ABSENT, ABSENT], maximum=2, drains="", holds="draining"
        ),
        Autoscaled(hosts=2, gpu=[SERVING, IDLE, PENDING, PENDING], maximum=1, drains=""),
        Autoscaled(
            hosts=2, gpu=[SERVING, IDLE, IDLE, SERVING], maximum=2, drains="", holds="workers-busy"
        ),
    ],
)
def test_an_autoscaled_maximum_falls_only_by_workers_that_can_get_no_work(
    hosts, gpu, answers, maximum, drains, holds
):
    workers, ray_state = fleet(hosts, gpu=gpu)
    answer = ray_state if answers else Unreachable("")
    planned = plan(workers, answer, {"gpu": 1}, hosts, autoscaling=True)
    (group,) = planned.groups
    assert group.target.maximum == maximum
    assert summary(planned).drains == drains
    assert summary(planned).holds == holds
    assert group.to_delete is None
    assert group.target.replicas == 4 // hosts
    assert marks(planned.marking or planned) == set()  # the list of names is the autoscaler's


def test_a_pod_that_only_the_autoscaler_wants_keeps_no_maximum_from_falling():
    planned = plan(
        *fleet(gpu=[SERVING, PENDING], cpu=[ACTOR, IDLE, IDLE]),
        {"gpu": 99, "cpu": 1},
        autoscaling=True,
    )
    assert planned.groups[1].target.maximum == 1
    assert reasons(planned) == []
