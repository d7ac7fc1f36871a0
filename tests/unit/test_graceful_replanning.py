"""A run plans again after each patch, before KubeRay or the autoscaler has removed any pod."""

from dataclasses import replace

from hypothesis import example, given
from hypothesis import strategies as st

from reconciler.model.counts import Counts
from reconciler.model.layout import Group
from reconciler.model.plan import Allowance
from reconciler.model.policy import Policy
from reconciler.plan.service import plan_service
from tests.lab.draining import ACTOR, DRAINED, IDLE, KINDS, PENDING, SERVING, TASKS, fleet
from tests.lab.snapshots import NOW, cluster, snapshot

BUSY = (SERVING, ACTOR, TASKS)


@given(st.lists(st.sampled_from(list(KINDS)), max_size=6), st.integers(0, 4), st.booleans())
@example([SERVING, SERVING, SERVING, DRAINED], 1, True)
@example([SERVING, SERVING, PENDING, IDLE], 0, True)
def test_an_empty_worker_lowers_a_count_only_once(kinds, desired, autoscaling):
    workers, ray_state = fleet(gpu=kinds)
    group = Group("gpu", Counts(len(kinds), 0, len(kinds) if autoscaling else 9))
    wanted = {"gpu": (None, 0, desired) if autoscaling else (desired, 0, 9)}
    for _ in range(len(kinds) + 1):
        live = cluster([group], autoscaling=autoscaling, available_workers=0)
        view = snapshot(wanted, live, workers={"c": workers})
        plan = plan_service(view, Policy(), NOW, {"c": Allowance()}, {"c": ray_state})
        (step,) = plan.clusters[0].groups
        names = group.to_delete if step.to_delete is None else step.to_delete
        group = replace(group, counts=step.target, to_delete=names)
    assert group.counts.room(autoscaling) >= sum(kind in BUSY for kind in kinds)
