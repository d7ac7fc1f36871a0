"""Drains that are under way, and the marks that tell later runs about them."""

from dataclasses import replace
from datetime import timedelta

import pytest

from reconciler.model.counts import Counts
from reconciler.model.desired import ScaleDown
from reconciler.model.layout import Group
from reconciler.model.outcome import Patch, Report, Result, ServiceOutcome
from reconciler.model.plan import Allowance, ServicePlan
from reconciler.model.policy import Policy
from reconciler.model.ray import OnDrain, Work
from reconciler.model.snapshot import Writer
from reconciler.plan.readiness import lacking
from reconciler.plan.service import plan_service
from reconciler.report.render.scale import lost_meanwhile
from reconciler.report.render.table import diff_table
from reconciler.rules.removal import DRAIN_MARK
from tests.lab.draining import (
    DRAINED,
    DRAINING,
    IDLE,
    MARKED,
    PENDING,
    SERVING,
    Summary,
    fleet,
    marks,
    plan,
    summary,
)
from tests.lab.snapshots import NOW, cluster, reasons, snapshot

ONE_OF_TWO = 'c: group "gpu" has 1 of 2 worker pods running.'


def in_sync_but_marked(gpu, **more):
    workers, ray_state = fleet(gpu=gpu)
    group = Group("gpu", Counts(2, 0, 99), to_delete=(DRAIN_MARK + workers[0].name,))
    view = snapshot({"gpu": (2, 0, 99)}, cluster([group], **more), workers={"c": workers})
    policy = Policy(scale_down=ScaleDown.GRACEFUL)
    return ServiceOutcome(
        view, plan_service(view, policy, NOW, {"c": Allowance()}, {"c": ray_state})
    )


@pytest.mark.parametrize(("age", "kept"), [(30, {"marked-0"}), (50, set())])
def test_a_mark_stays_while_another_runs_drain_may_still_land(age, kept):
    writer = Writer("raydrift", NOW - timedelta(seconds=age))
    outcome = in_sync_but_marked([MARKED, SERVING], last_writer=writer)
    assert marks(outcome.plan.clusters[0]) == kept
    # So `run --wait` goes on until it has dropped the mark.
    assert lacking(outcome) == ["c: marked-0 is still marked for a drain.", ONE_OF_TWO]


def test_a_drained_pod_that_is_wanted_again_shows_in_diff_and_keeps_wait_waiting():
    outcome = in_sync_but_marked([DRAINED, SERVING])
    assert "removes drained-0" in "".join(diff_table(Report((outcome,)), NOW))
    assert lacking(outcome) == ["c: no run has replaced the drained drained-0 yet.", ONE_OF_TWO]


@pytest.mark.parametrize(
    "more",
    [
        {"settings": {"paused_until": NOW + timedelta(hours=1)}},
        {"scale_down": ScaleDown.IDLE_FIRST},
    ],
)
@pytest.mark.parametrize("desired", [1, 2])
def test_a_drain_that_no_run_will_finish_is_not_forgotten_or_cut_short(more, desired):
    planned = plan(*fleet(gpu=[DRAINING, IDLE]), {"gpu": desired}, **more)
    assert summary(planned)._replace(holds="") == Summary((2,))
    assert not planned.writes
    assert reasons(planned)[-1] == "draining"


def test_a_drain_says_what_it_waits_for_in_vain():
    workers, ray_state = fleet(gpu=[DRAINING])
    actor = Work('actor "late"', OnDrain.STAYS, frozenset(["draining-0"]))
    (hold,) = plan(workers, replace(ray_state, work=(actor,)), {"gpu": 0}).holds
    assert 'draining-0 holds actor "late"' in hold.message


def test_the_patch_before_a_drain_only_marks():
    first = plan(
        *fleet(gpu=[SERVING, IDLE, DRAINING, PENDING], spare=[IDLE, IDLE]),
        {"gpu": 0, "spare": 2},
    ).marking
    assert [group.target.size for group in first.groups] == [4, 2]
    assert first.groups[0].to_delete == tuple(
        DRAIN_MARK + pod for pod in ("draining-2", "idle-1", "serving-0")
    )


def test_scale_says_that_workers_which_another_run_has_drained_are_lost():
    planned = plan(*fleet(gpu=[SERVING, DRAINED, DRAINED]), {"gpu": 3})
    view = snapshot({}, planned.cluster)
    patch = Patch(planned, Result.APPLIED, 0, planned.cluster)
    (warning,) = lost_meanwhile(view, ServiceOutcome(view, ServicePlan(view.service), (patch,)))
    assert warning.startswith('2 workers of group "gpu" were lost')
