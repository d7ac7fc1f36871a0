"""Replacements of several workers, and those that meet a shrink."""

from dataclasses import replace

import pytest

from reconciler.model.counts import Counts
from reconciler.model.plan import Allowance
from reconciler.model.policy import Policy
from reconciler.model.ray import Need, OnDrain, Work
from reconciler.model.replacement import Replacement
from reconciler.plan.service import plan_service
from tests.lab.draining import GPU, IDLE, SERVING, fleet
from tests.lab.replacing import LATER, World
from tests.lab.snapshots import NOW, cluster, reasons, snapshot

FIRST, SECOND = "old-0-bbbbb", "old-1-bbbbb"


@pytest.mark.parametrize("autoscaling", [False, True])
@pytest.mark.parametrize(
    ("max_surge", "max_workers", "at_once"), [(1, None, 1), (3, None, 3), (9, None, 6), (9, 8, 2)]
)
def test_as_many_move_at_once_as_the_limits_allow(autoscaling, max_surge, max_workers, at_once):
    world = World.of(6, policy=Policy(max_workers=max_workers), autoscaling=autoscaling)
    old, moving, pods = list(world.pods), [], []
    for _ in range(30):
        assert all(hold.clears_by_itself for hold in world.run(old, max_surge).holds)
        moving.append(sum(pod.drained and pod.serving for pod in world.pods.values()))
        world.tick()
        pods.append(len(world.pods))
    assert max(moving) == at_once
    assert max(pods) == 6 + at_once
    assert world.counts == Counts(6, 0, 6)
    assert world.pods.keys().isdisjoint(old)


@pytest.mark.parametrize("autoscaling", [False, True])
def test_a_proxy_stays_behind_a_service_that_leaves_out_the_head(autoscaling):
    world = World.of(2, head_serves=False, autoscaling=autoscaling)
    for _ in range(9):
        world.run([FIRST, SECOND], max_surge=2)
        assert any(pod.serving and not pod.drained for pod in world.pods.values())
        world.tick()


def test_an_idle_workers_successor_takes_the_work_so_no_spare_comes():
    world = World.of(1, idle=1)
    for _ in range(9):
        world.run([FIRST, SECOND])
        world.tick()
        assert world.counts.replicas == 2
    assert world.pods.keys().isdisjoint([FIRST, SECOND])


@pytest.mark.parametrize("autoscaling", [False, True])
def test_a_shrink_that_busy_workers_hold_does_not_take_the_spare(autoscaling):
    world = World.of(3, desired=(2, 0, 2), autoscaling=autoscaling)
    first = world.plan([FIRST])
    assert {first.provenance_of(change).source for change in first.changes} == {"replacement"}
    group = world.run([FIRST]).groups[0]
    assert group.live.counts.maximum == group.without_spares.maximum + 1
    world.tick()
    unasked = plan_service(world.snapshot, Policy(may_ask_ray=False), NOW, {"c": Allowance()})
    assert not unasked.moves
    assert reasons(world.settle()) == ["workers-busy"]
    assert world.counts.room(autoscaling) == world.serving == 3
    assert world.record == ""
    assert FIRST not in world.pods


def test_under_autoscaling_a_shrink_keeps_the_idle_worker_that_the_work_needs():
    world = World.of(1, idle=1, desired=(None, 0, 1), autoscaling=True)
    assert [drain.pod for drain in world.plan([FIRST]).drains] == [FIRST]
    world.run([FIRST])
    world.settle()
    assert list(world.pods) == [SECOND]
    assert world.counts.maximum == 1


def test_under_autoscaling_a_drain_that_has_begun_says_so():
    world = World.of(1, autoscaling=True, room=False)
    world.run([FIRST])
    draining, replacing = world.settle(3).holds
    assert draining.reason == "draining"
    assert FIRST in draining.message
    assert "Unschedulable" in replacing.message


def test_a_model_moves_whose_first_worker_is_in_another_group():
    workers, ray_state = fleet(cpu=[SERVING, IDLE], gpu=[SERVING, IDLE])
    both, first = frozenset(["serving-0", "serving-2"]), frozenset(["serving-0"])
    model = Work("the model", OnDrain.MOVES, both, first, (Need(GPU),) * 2, apart=True)
    view = snapshot({}, cluster({"cpu": (2, 0, 2), "gpu": (2, 0, 2)}), workers={"c": workers})
    answers = {"c": replace(ray_state, work=(model,))}
    policy = Policy(replacement=Replacement(frozenset(["serving-2"]), LATER))
    planned = plan_service(view, policy, NOW, {"c": Allowance()}, answers).clusters[0]
    assert {drain.pod for drain in planned.drains} == both


def in_an_evacuation(*, autoscaling, has_begun):
    """A world with a spare, and the record that 0.3.0 wrote for it."""
    world = World.of(1, desired=(None, None, None), autoscaling=autoscaling)
    world.run([FIRST], steps=1)
    while has_begun and not world.pods[FIRST].drained:
        world.tick()
        world.run()
    assert world.counts.maximum == 2
    world.record = world.record.removesuffix("}") + ',"evacuates":true}'
    return world


@pytest.mark.parametrize("autoscaling", [False, True])
@pytest.mark.parametrize("has_begun", [False, True])
def test_an_evacuation_of_format_3_begins_no_drain_and_gives_its_spare_back(autoscaling, has_begun):
    world = in_an_evacuation(autoscaling=autoscaling, has_begun=has_begun)
    world.settle()
    assert (FIRST in world.pods) is not has_begun
    assert world.counts == Counts(1, 0, 1)
    assert world.record == ""


def test_a_replacement_whose_time_is_over_names_no_date():
    world = in_an_evacuation(autoscaling=False, has_begun=True)
    assert "No drain for that begins any more." in world.plan().holds[-1].message
