"""`graceful` together with the limits and the other holds."""

from dataclasses import replace
from typing import NamedTuple

import pytest

from reconciler.model.counts import Counts
from reconciler.model.layout import Group
from reconciler.model.outcome import Patch, Result, ServiceOutcome
from reconciler.model.plan import Allowance, ServicePlan
from reconciler.model.policy import Policy
from reconciler.model.rollout import Proposal, Rollout
from reconciler.plan.permits import permits_used
from reconciler.plan.service import plan_service
from tests.lab.draining import (
    ACTOR,
    DRAINED,
    DRAINING,
    IDLE,
    PENDING,
    SERVING,
    Summary,
    fleet,
    plan,
    summary,
)
from tests.lab.snapshots import LONG_AGO, NOW, cluster, layout, reasons, snapshot


@pytest.mark.parametrize(("created", "size", "removed"), [(NOW, 3, ""), (LONG_AGO, 2, "pending-2")])
def test_before_the_growth_a_starting_pod_goes_only_if_it_is_stuck(created, size, removed):
    (*running, pending, idle, new), ray_state = fleet(
        gpu=[IDLE, SERVING, PENDING], spare=[IDLE, PENDING]
    )
    workers = (*running, replace(pending, starting=True, created=created), idle, new)
    planned = plan(workers, ray_state, {"gpu": 0, "spare": 2})
    assert summary(planned) == Summary(
        sizes=(size, 2), removes=removed, holds="waiting-for-workers"
    )
    assert plan(workers, None, {"gpu": 0, "spare": 2}).asks_ray


class Limited(NamedTuple):
    gpu: list
    limits: dict
    needs_permit: bool
    target: int
    removes: str = ""
    drains: str = ""
    holds: str = ""


@pytest.mark.parametrize(
    Limited._fields,
    [
        Limited(
            gpu=[IDLE, IDLE, IDLE],
            limits={"max_scale_down": 1},
            needs_permit=True,
            target=2,
            removes="idle-2",
            drains="idle-2",
            holds="scale-down-limit",
        ),
        Limited(
            gpu=[SERVING, SERVING, SERVING],
            limits={"max_scale_down": 1},
            needs_permit=True,
            target=3,
            drains="serving-2",
            holds="scale-down-limit draining",
        ),
        Limited(
            gpu=[DRAINING, SERVING, SERVING],
            limits={"max_scale_down": 1},
            needs_permit=False,
            target=3,
            holds="scale-down-limit draining",
        ),
        Limited(
            gpu=[DRAINED, SERVING, SERVING],
            limits={"max_scale_down": 0},
            needs_permit=False,
            target=2,
            removes="drained-0",
            holds="scale-down-limit",
        ),
        Limited(
            gpu=[DRAINED, SERVING, SERVING],
            limits={"permitted": False},
            needs_permit=False,
            target=2,
            removes="drained-0",
            holds="scale-down-limit",
        ),
        Limited(
            gpu=[ACTOR, ACTOR, ACTOR], limits={}, needs_permit=False, target=3, holds="workers-busy"
        ),
    ],
)
def test_the_limits_count_a_worker_when_its_drain_begins(
    gpu, limits, needs_permit, target, removes, drains, holds
):
    planned = plan(*fleet(gpu=gpu, spare=[IDLE, IDLE, IDLE]), {"gpu": 0, "spare": 3}, **limits)
    assert summary(planned) == Summary((target, 3), removes, drains, holds)
    assert planned.needs_permit == needs_permit


def test_a_drained_pod_is_replaced_while_another_hold_keeps_the_count():
    planned = plan(*fleet(gpu=[DRAINED, SERVING], spare=[]), {"gpu": 1, "spare": 5}, max_workers=4)
    assert summary(planned).sizes == (2, 0)
    assert summary(planned).removes == "drained-0"


def test_a_new_drain_needs_a_permit_beside_an_old_one_that_is_stuck():
    planned = plan(
        *fleet(hosts=2, gpu=[DRAINED, ACTOR, IDLE, IDLE, SERVING, SERVING]), {"gpu": 1}, hosts=2
    )
    assert summary(planned).drains == "idle-2 idle-3"
    assert planned.needs_permit


def test_under_wait_a_drain_counts_against_its_minute():
    planned = plan(*fleet(gpu=[SERVING, IDLE, IDLE, IDLE]), {"gpu": 1}, max_scale_down=1)
    patch = Patch(planned.marking, Result.APPLIED, 0, planned.cluster)
    view = snapshot({}, planned.cluster)
    outcome = ServiceOutcome(view, ServicePlan(view.service), (patch,))
    assert permits_used(outcome) == {"c": {"gpu": 1}}


def planned_as_outcome(live, desired, workers, ray_state, **service):
    view = snapshot(desired, live, workers={"c": workers}, **service)
    return ServiceOutcome(
        view, plan_service(view, Policy(), NOW, {"c": Allowance()}, {"c": ray_state})
    )


def test_a_growth_that_fills_the_quota_is_undone_although_another_group_lacks_a_pod():
    counts = {"gpu": (10, 0, 10), "cpu": (2, 0, 2)}
    live = cluster(counts, failure="exceeded quota", status_time=NOW, available_workers=5)
    outcome = planned_as_outcome(
        live, counts | {"gpu": (2, 0, 10)}, *fleet(gpu=[SERVING, SERVING, IDLE, IDLE], cpu=[ACTOR])
    )
    assert summary(outcome.plan.clusters[0]) == Summary(
        sizes=(2, 2), removes="idle-3 idle-2", drains="idle-3 idle-2"
    )


def test_a_proposed_roll_that_drops_a_trait_holds_the_shrink():
    pinned = Group("gpu", Counts(2, 0, 2), traits=frozenset(["pod.nodeSelector.pool=a"]))
    service = {"layout": layout({"gpu": (1, 0, 2)}), "proposal": Proposal(Rollout.ROLL)}
    outcome = planned_as_outcome(
        cluster([pinned]), {"gpu": (1, 0, 2)}, *fleet(gpu=[SERVING, IDLE]), **service
    )
    assert reasons(outcome.plan.clusters[0]) == ["reshaped"]
