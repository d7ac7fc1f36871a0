"""A worker that is shutting down gets a successor, and the counts always return."""

from dataclasses import replace
from datetime import timedelta

import pytest

from reconciler.model.counts import Counts
from reconciler.model.desired import ScaleDown
from reconciler.model.outcome import Report, ServiceOutcome
from reconciler.model.plan import Allowance
from reconciler.model.policy import Policy
from reconciler.model.ray import Need, OnDrain, Work
from reconciler.model.step import AskRay, Effect, ReadAgain, SendPatch
from reconciler.model.workers import Phase
from reconciler.observe.decode_layout import decode_layout
from reconciler.plan.service import plan_service
from reconciler.plan.step import next_step
from reconciler.report.render.metrics import ReportCollector, RunFacts
from reconciler.report.render.problems import problems_of
from tests.lab.draining import ABSENT, DRAINING, GPU, IDLE, SERVING, Summary, fleet, plan, summary
from tests.lab.replacing import LATER, World
from tests.lab.snapshots import NOW, reasons

FIRST, SECOND, THIRD = (f"old-{n}-bbbbb" for n in range(3))
UNMANAGED = (None, None, None)
DEADLINE = NOW + timedelta(minutes=10)


def evicted(*pods, serving=1, **more):
    world = World.of(serving, **more)
    for pod in pods:
        world.evict(pod)
    return world


def assert_whole_again(world, size):
    assert world.settle().holds == ()
    assert world.counts.room(world.autoscaling) == size
    assert world.counts.maximum == size
    assert world.record == ""
    assert world.ending == set()
    assert world.serving == size


@pytest.mark.parametrize("mode", ScaleDown)
@pytest.mark.parametrize("desired", [(1, 0, 1), (1, None, None), UNMANAGED])
def test_the_count_rises_and_returns_without_drift(desired, mode):
    world = evicted(FIRST, desired=desired, policy=Policy(scale_down=mode, max_scale_down=0))
    planned = world.run()
    assert world.counts == Counts(2, 0, 2)
    assert world.to_delete == ()
    assert reasons(planned) == ["replacing"]
    assert planned.holds[0].clears_by_itself
    assert not planned.drifted
    assert_whole_again(world, 1)
    assert list(world.pods) == ["new-0-bbbbb"]


@pytest.mark.parametrize(("seconds", "replicas"), [(30, 1), (60, 1), (61, 2), (-61, 2)])
def test_a_pod_that_is_about_to_go_needs_no_help(seconds, replicas):
    world = World.of(serving=1)
    world.evict(FIRST, seconds)
    world.run()
    assert world.counts.replicas == replicas


def test_a_pod_that_stays_terminating_is_held():
    world = World.of(serving=1)
    world.evict(FIRST, seconds=-300)
    (hold,) = world.run().holds
    assert f"kubectl delete pod {FIRST} -n ns --force" in hold.message
    assert not hold.clears_by_itself


def test_the_spare_stays_through_the_last_minute():
    world = evicted(FIRST, room=False)
    world.settle(2)
    world.now = DEADLINE - timedelta(seconds=10)
    assert "new-0-bbbbb is Unschedulable: no GPU" in world.settle(2).holds[0].message
    assert world.counts.replicas == 2
    world.now = DEADLINE
    world.settle(2)
    assert world.counts == Counts(1, 0, 1)
    assert len(world.pods) == 1


def test_each_of_several_gets_one_and_a_growth_comes_on_top():
    world = evicted(FIRST, SECOND, serving=3, room=False)
    world.settle(2)
    assert world.counts.replicas == 5
    world.evict(THIRD)
    world.desired = (4, 0, 4)
    world.settle(2)
    assert len(world.pods) - len(world.ending) == 4
    world.room, world.waiting = True, 1
    assert_whole_again(world, 4)


@pytest.mark.parametrize("mode", [ScaleDown.GRACEFUL, ScaleDown.IDLE_FIRST])
def test_a_shrink_does_not_name_it_and_keeps_its_place(mode):
    world = evicted(FIRST, idle=3, desired=(1, 0, 1), policy=Policy(scale_down=mode))
    world.run()
    assert world.counts == Counts(2, 0, 2)
    assert len(world.to_delete) == 2
    assert FIRST not in world.to_delete
    assert_whole_again(world, 1)


@pytest.mark.parametrize("named", [(), (SECOND,)])
def test_a_pod_that_a_shrink_removed_gets_none(named):
    world = evicted(SECOND, serving=2, desired=(1, 0, 1), to_delete=named)
    world.counts = Counts(1, 0, 1)
    planned = world.plan()
    assert not planned.writes
    assert planned.holds == ()


def test_none_is_added_where_kuberay_has_made_the_successor_itself():
    world = evicted(FIRST, idle=1, desired=(1, 0, 1))
    world.counts = Counts(1, 0, 1)
    assert not world.plan().writes


@pytest.mark.parametrize(
    ("v1", "maximum", "during"),
    [(False, 1, (1, 0, 2)), (False, 5, (1, 0, 5)), (True, 1, (2, 0, 2)), (True, 5, (2, 0, 5))],
)
def test_under_the_autoscaler(v1, maximum, during):
    world = evicted(FIRST, maximum=maximum, autoscaling=True, autoscaler_v1=v1)
    world.run()
    assert world.counts == Counts(*during)
    assert world.settle().holds == ()
    assert world.counts.maximum == maximum
    assert list(world.pods) == ["new-0-bbbbb"]
    assert world.serving == 1
    assert world.record == ""


@pytest.mark.parametrize("autoscaling", [False, True])
@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ({"policy": Policy(max_workers=1)}, "worker-limit"),
        ({"policy": Policy(observe=True)}, "observe"),
        ({"settings": {"paused_until": LATER}}, "paused"),
    ],
)
def test_limits_and_holds_still_rule(more, reason, autoscaling):
    world = evicted(FIRST, autoscaling=autoscaling, **more)
    assert reasons(world.run()) == [reason, "replacing"]
    assert world.counts == Counts(1, 0, 1)


def test_as_many_get_one_as_max_workers_allows():
    world = evicted(FIRST, SECOND, THIRD, serving=3, policy=Policy(max_workers=5))
    world.run()
    assert world.counts.replicas == 5
    assert_whole_again(world, 3)


def test_a_successor_buys_no_shrink_beyond_the_limit():
    world = evicted(FIRST, idle=2, room=False, policy=Policy(max_scale_down=0))
    world.run()
    world.tick()
    world.desired = (1, 0, 3)
    assert world.plan().groups[0].remove == ()


def test_a_hook_adds_no_spare_since_no_run_may_follow():
    assert not evicted(FIRST, policy=Policy(is_hook=True)).plan().writes


@pytest.mark.parametrize("autoscaling", [False, True])
def test_a_ray_that_got_no_sigterm_is_drained_until_the_pods_deadline(autoscaling):
    world = World.of(serving=1, autoscaling=autoscaling)
    world.evict(FIRST, sigterm=False)
    (drain,) = world.plan().drains
    assert drain.pod == FIRST
    assert drain.deadline == DEADLINE
    assert_whole_again(world, 1)


def test_the_patch_comes_before_the_question_to_ray():
    world = evicted(FIRST)
    read = ReadAgain(clusters=True, workers=True, began=0, fresh_for=2)

    def step(effect):
        planned = plan_service(world.snapshot, Policy(), NOW, {"c": Allowance()})
        return next_step(ServiceOutcome(world.snapshot, planned), read, effect, 0)

    assert isinstance(step(Effect.PLAN), AskRay)
    assert isinstance(step(Effect.WRITE), SendPatch)
    world.answers = False
    world.run()
    assert world.counts.replicas == 2
    assert isinstance(step(Effect.WRITE), AskRay)


def one_model(kinds, leaving, hosts=1, span=2):
    """It spans the first workers, and its actor is on the first of them."""
    workers, ray_state = fleet(hosts, gpu=kinds)
    both, first = (frozenset(each.name for each in workers[:n]) for n in (span, 1))
    model = Work("the model", OnDrain.MOVES, both, first, (Need(GPU),) * span, apart=True)
    workers = tuple(replace(w, gone_by=DEADLINE) if w.name == leaving else w for w in workers)
    return workers, replace(ray_state, work=(model,))


def test_the_other_hosts_of_its_replica_are_drained_too():
    planned = plan(*one_model([SERVING, DRAINING], "draining-1", hosts=2), {"gpu": 1}, 2)
    assert summary(planned) == Summary((2,), "", "serving-0", "replacing")


@pytest.mark.parametrize(
    ("kinds", "leaving"), [([SERVING, DRAINING], "draining-1"), ([DRAINING, SERVING], "draining-0")]
)
def test_the_other_workers_of_a_model_that_spans_it_are_replaced_too(kinds, leaving):
    other = f"serving-{kinds.index(SERVING)}"
    planned = plan(*one_model([*kinds, IDLE, IDLE], leaving), {"gpu": 4})
    assert planned.replacements["gpu"].pods == {other}
    assert summary(planned).drains == other


@pytest.mark.parametrize("autoscaling", [False, True])
def test_ten_in_a_row_give_no_alert_a_cause_that_lasts(autoscaling):
    world = World.of(serving=1, autoscaling=autoscaling)
    for _ in range(10):
        world.evict(next(name for name, pod in world.pods.items() if pod.serving))
        while world.ending:
            world.run()
            running = sum(pod.up for pod in world.pods.values())
            (live,) = world.snapshot.clusters
            seen = replace(world.snapshot, clusters=(replace(live, available_workers=running),))
            planned = plan_service(seen, Policy(), world.now, {"c": Allowance()}, {"c": world.ray})
            assert problems_of(ServiceOutcome(seen, planned), world.now.timestamp()) == []
            world.tick()
            world.now += timedelta(minutes=1)
    assert_whole_again(world, 1)


def test_a_shrink_beside_a_replacement_and_an_eviction_does_not_flap():
    world = World.of(serving=2, idle=2, desired=(2, 0, 4))
    world.evict(THIRD)
    world.run([FIRST, SECOND], max_surge=3)
    assert not world.plan().writes


def test_a_growth_up_to_max_workers_does_not_wait_for_it():
    world = evicted(FIRST, desired=(3, 0, 3), policy=Policy(max_workers=3))
    assert reasons(world.run()) == ["worker-limit", "replacing"]
    assert world.counts.replicas == 3


@pytest.mark.parametrize("autoscaling", [False, True])
def test_a_held_shrink_beside_a_replacement_and_an_eviction_adds_no_more_than_they_need(
    autoscaling,
):
    world = evicted(FIRST, serving=2, desired=(1, 0, 1), room=False, autoscaling=autoscaling)
    world.run([SECOND])
    world.settle(5)
    assert world.counts.maximum <= 3


@pytest.mark.parametrize("leaving", [0, 1])
@pytest.mark.parametrize(("is_hook", "size"), [(False, 8), (True, 4)])
def test_a_model_on_four_workers_gets_all_its_new_ones_at_once(leaving, is_hook, size):
    kinds = [DRAINING if n == leaving else SERVING for n in range(4)]
    model = one_model(kinds, f"draining-{leaving}", span=4)
    assert summary(plan(*model, {"gpu": 4}, is_hook=is_hook)).sizes == (size,)


def two_groups(first, second, leaving):
    workers, ray_state = fleet(a=first, b=second)
    return tuple(
        replace(w, gone_by=DEADLINE) if w.group in leaving else w for w in workers
    ), ray_state


@pytest.mark.parametrize(
    ("second", "leaving", "desired", "sizes"),
    [([DRAINING], "ab", 1, (2, 1)), ([SERVING], "a", 2, (1, 2)), ([IDLE] * 3, "a", 1, (1, 1))],
    ids=["one of two gets the place", "a growth goes first", "a shrink makes room"],
)
def test_a_successor_beyond_max_workers_holds_no_other_group(second, leaving, desired, sizes):
    planned = plan(*two_groups([DRAINING], second, leaving), {"a": 1, "b": desired}, max_workers=3)
    assert summary(planned).sizes == sizes
    assert "worker-limit" in reasons(planned)


def test_a_suspended_service_needs_none():
    assert evicted(FIRST, service={"suspended": True}).plan().holds == ()


def test_a_pod_whose_ray_has_exited_gets_one_while_its_sidecar_lingers():
    workers, ray_state = fleet(gpu=[ABSENT])
    exited = replace(workers[0], gone_by=DEADLINE, phase=Phase.CRASHING, started=None)
    assert summary(plan((exited,), ray_state, {"gpu": 1})).sizes == (2,)


def test_a_silent_ray_does_not_make_an_eviction_held():
    holds = evicted(FIRST, answers=False).run().holds
    assert [hold.reason for hold in holds] == ["ray-unreachable", "replacing"]
    assert all(hold.clears_by_itself for hold in holds)


@pytest.mark.parametrize(
    ("version", "variable", "is_v1"),
    [(None, None, False), ("v2", None, False), ("v1", None, True), (None, "false", True)],
)
def test_the_autoscaler_is_version_2_unless_the_spec_says_otherwise(version, variable, is_v1):
    ray = {"env": [{"name": "RAY_enable_autoscaler_v2", "value": variable}] if variable else []}
    spec = {"enableInTreeAutoscaling": True, "autoscalerOptions": {"version": version}}
    spec["headGroupSpec"] = {"template": {"spec": {"containers": [ray]}}}
    assert decode_layout(spec).autoscaler_v1 == is_v1


def test_two_holds_of_one_reason_are_one_series():
    """The Pushgateway would refuse the whole push."""
    world = evicted(FIRST)
    planned = world.service_plan()
    (cluster,) = planned.clusters
    twice = replace(planned, clusters=(replace(cluster, holds=cluster.holds * 2),))
    report = Report((ServiceOutcome(world.snapshot, twice),))
    (holds,) = (
        m for m in ReportCollector(report, RunFacts(0, 0)).collect() if m.name == "raydrift_hold"
    )
    assert [sample.labels["reason"] for sample in holds.samples] == ["replacing"]
