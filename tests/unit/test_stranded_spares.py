"""Whatever is killed, a spare goes, or else a hold that somebody must end says why it stays."""

from datetime import timedelta

import pytest

from reconciler.model.counts import Counts
from reconciler.model.desired import ScaleDown
from reconciler.model.outcome import ServiceOutcome
from reconciler.model.policy import Policy
from reconciler.plan.readiness import lacking_counts
from reconciler.report.render.condition import condition_of
from tests.lab.replacing import LATER, World
from tests.lab.snapshots import NOW

OLD, SPARE = "old-0-bbbbb", "new-0-bbbbb"
A_WEEK_LATER = NOW + timedelta(days=7)


def with_a_spare(**more):
    world = World.of(serving=1, **more)
    world.run([OLD])
    world.tick()
    world.tick()
    return world


def leave_to_a_cronjob(world, mode):
    """It has only the permissions that the chart gives that mode."""
    world.policy, world.now = Policy(scale_down=mode), A_WEEK_LATER
    world.answers, world.lists_pods = False, mode is not ScaleDown.ANY


def reason_of_the_condition(world):
    return condition_of(ServiceOutcome(world.snapshot, world.service_plan())).reason


@pytest.mark.parametrize("desired", [1, 0])
@pytest.mark.parametrize(("steps", "left"), [(0, OLD), (1, OLD), (3, SPARE)])
def test_idle_first_takes_the_spare_back_wherever_the_command_was_killed(steps, left, desired):
    """The steps are none, the mark, and the drain."""
    world = with_a_spare()
    world.run(steps=steps)
    world.tick()
    leave_to_a_cronjob(world, ScaleDown.IDLE_FIRST)
    world.desired = (desired, 0, 1)
    world.run()
    assert world.counts == Counts(desired, 0, 1)
    assert set(world.pods) - set(world.to_delete) == ({left} if desired else set())
    assert world.record == ""
    assert world.plan().holds == ()


def test_a_spare_that_cannot_be_named_is_held_until_a_run_may_list_pods():
    world = with_a_spare()
    leave_to_a_cronjob(world, ScaleDown.ANY)
    world.run()
    assert world.counts.replicas == 2
    assert "Run `raydrift run ns/llm` once yourself" in world.plan().holds[0].message
    assert reason_of_the_condition(world) == "Held"
    world.lists_pods = True
    world.settle()
    assert list(world.pods) == [OLD]


@pytest.mark.parametrize("now", [NOW, A_WEEK_LATER])
def test_a_spare_that_a_waiting_replica_took_is_held_and_not_ready(now):
    world = with_a_spare(waiting=1)
    world.now = now
    world.settle()
    assert reason_of_the_condition(world) == "Held"
    world.policy = Policy(may_ask_ray=False)  # as `wait` plans
    assert list(lacking_counts(world.plan()))


@pytest.mark.parametrize("autoscaling", [False, True])
def test_a_drain_that_waits_for_work_that_does_not_move_is_held(autoscaling):
    world = World.of(serving=1, idle=1, autoscaling=autoscaling)
    world.run([OLD])
    assert reason_of_the_condition(world) == "Progressing"
    world.pods[OLD].pinned = True
    assert reason_of_the_condition(world) == "Held"


@pytest.mark.parametrize("autoscaling", [False, True])
def test_a_drain_whose_room_and_spare_were_taken_is_held(autoscaling):
    world = World.of(serving=1, idle=1, autoscaling=autoscaling)
    world.run([OLD])
    world.waiting, world.now = 2, A_WEEK_LATER
    world.settle()
    assert reason_of_the_condition(world) == "Held"


def test_a_shrinks_drain_whose_room_was_taken_is_held():
    world = World.of(serving=2, desired=(1, 0, 2), to_delete=(f"draining:{OLD}",))
    world.pods[OLD].drained = True
    assert "whose room was taken" in world.plan().holds[0].message
    assert reason_of_the_condition(world) == "Held"


def test_a_drain_that_began_at_the_last_moment_is_left_an_hour_to_finish():
    world = with_a_spare()
    world.run()
    leave_to_a_cronjob(world, ScaleDown.IDLE_FIRST)
    world.now = LATER + timedelta(minutes=59)
    assert not world.plan().writes


def test_a_replacement_with_no_surge_adds_no_spare():
    world = World.of(serving=1)
    world.run([OLD], max_surge=0)
    world.settle(3)
    assert list(world.pods) == [OLD]
    assert reason_of_the_condition(world) == "Held"
