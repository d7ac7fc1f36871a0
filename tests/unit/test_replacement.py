"""Replacing workers: a spare comes if it is needed, and the counts always return."""

from dataclasses import replace
from datetime import timedelta

import pytest

from reconciler.model.counts import Counts, Field
from reconciler.model.desired import ScaleDown
from reconciler.model.layout import Group
from reconciler.model.outcome import Patch, Report, Result, ServiceOutcome
from reconciler.model.plan import Allowance
from reconciler.model.policy import Policy
from reconciler.model.ray import Need, OnDrain, Work
from reconciler.model.replacement import Replacement
from reconciler.model.snapshot import Writer
from reconciler.model.temporary import Override, Term
from reconciler.plan.service import plan_service
from reconciler.report.render.diff_json import diff_json
from reconciler.report.render.metrics import ReportCollector, RunFacts
from reconciler.spec.owed import read_replacements, write_owed
from tests.lab.draining import (
    ACTOR,
    DRAINING,
    GPU,
    IDLE,
    PENDING,
    SERVING,
    Summary,
    fleet,
    plan,
    summary,
)
from tests.lab.replacing import LATER, World
from tests.lab.snapshots import NOW, cluster, layout, reasons, snapshot

FIRST = "old-0-bbbbb"
UNMANAGED = (None, None, None)


def asking(*pods, max_surge=1):
    return {"replacement": Replacement(frozenset(pods), LATER, max_surge)}


def hold(planned):
    return next(each for each in planned.holds if each.reason == "replacing")


@pytest.mark.parametrize(
    ("gpu", "hosts", "pod", "expected"),
    [
        ([SERVING], 1, "serving-0", Summary((2,), holds="replacing")),
        ([SERVING, IDLE], 1, "serving-0", Summary((2,), "", "serving-0", "draining replacing")),
        ([SERVING, IDLE], 1, "idle-1", Summary((2,), "idle-1", "idle-1", "replacing")),
        ([SERVING, PENDING], 1, "pending-1", Summary((2,), "pending-1", "", "replacing")),
        ([SERVING, PENDING], 1, "serving-0", Summary((2,), holds="replacing")),
        ([ACTOR], 1, "actor-0", Summary((1,), holds="replacing")),
        ([SERVING, IDLE], 2, "idle-1", Summary((2,), holds="replacing")),
        (
            [SERVING, IDLE, IDLE, IDLE],
            2,
            "idle-1",
            Summary((2,), "", "serving-0 idle-1", "draining replacing"),
        ),
    ],
)
def test_the_first_step(gpu, hosts, pod, expected):
    planned = plan(*fleet(hosts, gpu=gpu), {"gpu": len(gpu) // hosts}, hosts, **asking(pod))
    assert summary(planned) == expected
    assert not planned.drifted


def test_work_that_cannot_move_is_named_and_gets_no_spare():
    stuck = hold(plan(*fleet(gpu=[ACTOR]), {"gpu": 1}, **asking("actor-0")))
    assert "actor-0 holds work actor-0, which a drain does not move" in stuck.message
    assert not stuck.clears_by_itself


def spanning(*kinds):
    """One model, on the first two workers."""
    workers, ray_state = fleet(gpu=kinds)
    both, first = (frozenset(each.name for each in workers[:n]) for n in (2, 1))
    model = Work("the model", OnDrain.MOVES, both, first, (Need(GPU),) * 2, apart=True)
    return workers, replace(ray_state, work=(model,))


def test_a_model_that_spans_workers_takes_its_first_one_along():
    planned = plan(*spanning(SERVING, SERVING, IDLE, IDLE), {"gpu": 4}, **asking("serving-1"))
    assert summary(planned).drains == "serving-0 serving-1"


def test_a_model_that_spans_workers_gets_its_second_spare_under_a_held_shrink():
    workers, ray_state = spanning(SERVING, SERVING, IDLE)
    added, written = {Field.REPLICAS: 1}, {Field.REPLICAS: 3}
    records = {"gpu": Replacement(frozenset(["serving-0"]), LATER, 2, added, written)}
    live = cluster({"gpu": (3, 0, 9)}, replacements=records)
    view = snapshot({"gpu": (1, 0, 9)}, live, workers={"c": workers})
    planned = plan_service(view, Policy(), NOW, {"c": Allowance()}, {"c": ray_state}).clusters[0]
    assert summary(planned).sizes == (4,)


def test_under_autoscaling_a_falling_maximum_leaves_room_for_all_that_a_drain_moves():
    request = asking("draining-0", max_surge=2)
    planned = plan(*spanning(DRAINING, SERVING), {"gpu": 2}, autoscaling=True, **request)
    assert planned.groups[0].target.maximum == 4


def test_under_autoscaling_another_groups_shrink_leaves_the_worker_that_the_work_needs():
    desired = {"gpu": 99, "cpu": 0}
    planned = plan(
        *fleet(gpu=[SERVING], cpu=[IDLE]), desired, autoscaling=True, **asking("serving-0")
    )
    assert summary(planned).drains == "serving-0"
    assert "idle-1 is needed for work that is moving" in planned.holds[0].message


def test_under_autoscaling_a_busy_replica_of_two_hosts_is_not_drained():
    workers, ray_state = fleet(2, gpu=[SERVING, IDLE, IDLE, IDLE])
    planned = plan(workers, ray_state, {"gpu": 99}, 2, autoscaling=True, **asking("serving-0"))
    assert planned.drains == []
    assert not hold(planned).clears_by_itself


@pytest.mark.parametrize("desired", [(1, 0, 1), (1, None, None), UNMANAGED])
def test_the_cronjob_finishes_it_and_sees_no_drift(desired):
    world = World.of(serving=1, desired=desired, policy=Policy(max_scale_down=0))
    world.run([FIRST])
    assert world.counts == Counts(2, 0, 2)
    seen = []
    while world.record:
        world.tick()
        seen.append(world.plan())
        world.run()
    world.tick()
    assert not any(each.drifted for each in seen)
    assert all(hold(each).clears_by_itself for each in seen)
    assert world.counts == Counts(1, 0, 1)
    assert list(world.pods) == ["new-0-bbbbb"]
    assert world.serving == 1


def test_under_autoscaling_only_a_full_group_gets_a_higher_maximum():
    for maximum, during in ((1, 2), (5, 5)):
        world = World.of(serving=1, maximum=maximum, desired=UNMANAGED, autoscaling=True)
        world.run([FIRST])
        assert world.counts == Counts(1, 0, during)
        assert world.pods[FIRST].drained
        world.settle()
        assert world.counts.maximum == maximum
        assert list(world.pods) == ["new-0-bbbbb"]


def test_with_no_room_the_old_worker_serves_on_and_the_spare_goes_at_the_end():
    world = World.of(serving=1, room=False)
    world.run([FIRST])
    for minutes, a_node_may_be_on_its_way in ((0, True), (9, True), (10, False)):
        world.now = NOW + timedelta(minutes=minutes)
        held = hold(world.settle(3))
        assert "serve on while new-0-bbbbb is Unschedulable: no GPU" in held.message
        assert held.clears_by_itself == a_node_may_be_on_its_way
        assert not world.pods[FIRST].drained
    world.now = LATER
    assert world.settle().holds == ()
    assert world.counts == Counts(1, 0, 1)
    assert list(world.pods) == [FIRST]
    assert world.record == ""


@pytest.mark.parametrize("autoscaling", [False, True])
def test_the_hold_says_why_kuberay_makes_no_spare(autoscaling):
    world = World.of(serving=1, autoscaling=autoscaling)
    world.run([FIRST])
    world.counts, world.failure = replace(world.counts, replicas=2), "exceeded quota: gpus"
    stuck = hold(world.plan())
    assert "exceeded quota: gpus" in stuck.message
    assert not stuck.clears_by_itself


@pytest.mark.parametrize("state", ["STARTING", "UPDATING"])
def test_a_replica_that_is_loading_is_only_waited_for(state):
    workers, ray_state = fleet(gpu=[SERVING, IDLE])
    work = tuple(replace(each, serve_state=state) for each in ray_state.work)
    planned = plan(workers, replace(ray_state, work=work), {"gpu": 2}, **asking("serving-0"))
    assert planned.drains == []
    assert hold(planned).clears_by_itself
    assert "would stop it at once" in hold(planned).message


def test_a_spare_goes_although_another_group_lacks_a_worker():
    workers, ray_state = fleet(gpu=[SERVING, IDLE], cpu=[PENDING])
    added, written = {Field.REPLICAS: 1}, {Field.REPLICAS: 2}
    records = {"gpu": Replacement(frozenset(), LATER, 1, added, written)}
    live = cluster({"gpu": (2, 0, 2), "cpu": (1, 0, 1)}, replacements=records)
    view = snapshot({}, live, workers={"c": workers})
    planned = plan_service(view, Policy(), NOW, {"c": Allowance()}, {"c": ray_state}).clusters[0]
    assert planned.groups[0].remove == ("idle-1",)
    assert planned.replacements == {}


def test_a_drain_that_has_begun_keeps_its_spare_past_the_end():
    world = World.of(serving=1)
    world.run([FIRST])
    world.tick(), world.tick()
    world.run()
    world.now = LATER
    world.run()
    assert world.pods[FIRST].drained
    assert world.counts.replicas == 2


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ({"policy": Policy(max_workers=1)}, "worker-limit"),
        ({"policy": Policy(observe=True)}, "observe"),
        ({"settings": {"paused_until": LATER}}, "paused"),
    ],
)
@pytest.mark.parametrize("autoscaling", [False, True])
def test_a_spare_obeys_limits_and_holds(more, reason, autoscaling):
    world = World.of(serving=1, autoscaling=autoscaling, **more)
    assert reasons(world.run([FIRST])) == [reason, "replacing"]
    assert world.counts == Counts(1, 0, 1)
    assert not world.pods[FIRST].drained


def test_it_asks_ray_whatever_the_mode():
    world = World.of(serving=1, policy=Policy(scale_down=ScaleDown.ANY))
    world.run([FIRST])
    world.settle()
    assert list(world.pods) == ["new-0-bbbbb"]
    assert world.serving == 1


def test_a_spare_that_is_given_back_is_named_even_under_any():
    world = World.of(serving=1, policy=Policy(scale_down=ScaleDown.ANY))
    world.run([FIRST])
    world.tick()
    world.record = write_owed({}, {"gpu": replace(read_replacements(world.record)["gpu"], pods=())})
    assert world.plan().groups[0].remove == ("new-0-bbbbb",)


def test_a_new_cluster_that_was_given_the_counts_gives_the_spare_back():
    old = World.of(serving=1, desired=UNMANAGED)
    old.run([FIRST])
    rolled = World(old.counts, UNMANAGED, {}, record=old.record)
    rolled.settle()
    assert rolled.counts == Counts(1, 0, 1)
    assert rolled.record == ""
    assert len(rolled.pods) == 1


@pytest.mark.parametrize("ends_first", [False, True])
def test_an_override_meanwhile_does_not_take_the_spare_for_a_usual_count(ends_first):
    world = World.of(serving=1, desired=UNMANAGED, room=False)
    world.run([FIRST])
    until = NOW + timedelta(minutes=1 if ends_first else 90)
    world.settings = {"overrides": (Override("gpu", 3, Term(until), recorded=True),)}
    assert world.settle(3).owed["gpu"].before[Field.REPLICAS] == 1
    world.now = NOW + timedelta(minutes=2)
    world.settle(3)
    world.room = True
    world.settle()
    world.now = NOW + timedelta(hours=2)
    world.settle()
    assert world.counts == Counts(1, 0, 1)
    assert world.record == ""
    assert FIRST not in world.pods


def test_a_spare_buys_no_shrink_beyond_the_limit():
    world = World.of(serving=4, policy=Policy(max_scale_down=0))
    world.run([FIRST])
    world.tick(), world.tick()
    for pod in list(world.pods.values())[1:]:
        pod.serving = False
    world.desired = (1, 0, 1)
    assert reasons(world.settle()) == ["scale-down-limit"]
    assert len(world.pods) == 4


@pytest.mark.parametrize(("autoscaling", "by_hand"), [(False, (2, 0, 2)), (True, (2, 0, 10))])
def test_a_count_that_is_set_by_hand_meanwhile_stays(autoscaling, by_hand):
    world = World.of(serving=2, desired=UNMANAGED, autoscaling=autoscaling)
    world.run([FIRST])
    world.counts = Counts(*by_hand)
    world.settle()
    assert world.counts == Counts(*by_hand)
    assert world.record == ""
    assert FIRST not in world.pods


def test_a_group_of_another_shape_still_gives_its_spare_back():
    other = layout([Group("gpu", Counts(1, 0, 1), hosts=2)])
    world = World.of(serving=1, service={"layout": other, "rolls": False})
    world.run([FIRST])
    world.settle()
    assert world.counts == Counts(1, 0, 1)
    assert world.record == ""
    assert len(world.pods) == 1


def test_runs_that_may_not_ask_ray_still_end_it():
    world = World.of(serving=1, policy=Policy(scale_down=ScaleDown.IDLE_FIRST))
    world.run([FIRST])
    world.answers, world.now = False, LATER
    world.tick(), world.tick()
    assert world.settle().holds == ()
    assert world.counts == Counts(1, 0, 1)
    assert list(world.pods) == [FIRST]
    assert world.record == ""


def test_a_drain_whose_room_is_taken_gets_a_spare():
    world = World.of(serving=1, idle=1)
    world.run([FIRST])
    world.pods["old-1-bbbbb"].serving = True
    world.settle()
    assert world.counts == Counts(2, 0, 2)
    assert world.serving == 2
    assert FIRST not in world.pods


@pytest.mark.parametrize(("seconds", "replicas"), [(5, 2), (60, 3)])
def test_room_that_is_taken_just_after_a_drain_is_likely_its_successors(seconds, replicas):
    world = World.of(serving=1, idle=1)
    world.run([FIRST])
    world.pods["old-1-bbbbb"].serving = True
    world.writer = Writer("raydrift", NOW - timedelta(seconds=seconds))
    planned = world.plan()
    assert planned.groups[0].target.replicas == replicas
    assert hold(planned).clears_by_itself


def test_a_second_request_does_not_lower_the_surge():
    world = World.of(serving=2, room=False)
    world.run([FIRST], max_surge=2)
    assert world.run(["old-1-bbbbb"]).replacements["gpu"].max_surge == 2


def test_under_autoscaling_a_pod_without_ray_blocks_no_other():
    planned = plan(
        *fleet(gpu=[SERVING, PENDING]),
        {"gpu": 99},
        autoscaling=True,
        **asking("serving-0", "pending-1"),
    )
    assert [drain.pod for drain in planned.drains] == ["serving-0"]
    assert "Delete that pod" in hold(planned).message


@pytest.mark.parametrize(("maximum", "drains"), [(3, []), (4, ["serving-0"])])
def test_under_autoscaling_a_model_that_spans_workers_needs_room_for_all(maximum, drains):
    workers, ray_state = spanning(SERVING, SERVING)
    live = cluster({"gpu": (2, 0, maximum)}, autoscaling=True)
    view, answers = snapshot({}, live, workers={"c": workers}), {"c": ray_state}
    planned = plan_service(view, Policy(**asking("serving-0")), NOW, {"c": Allowance()}, answers)
    assert [drain.pod for drain in planned.clusters[0].drains] == drains


def test_a_record_with_an_impossible_time_is_passed_over():
    record = write_owed({}, {"gpu": Replacement(frozenset(), LATER)})
    assert (
        read_replacements(record.replace("2030-01-01T01:00:00Z", "9999-12-31T23:59:59-23:00")) == {}
    )


def test_a_spare_is_shown_neither_as_desired_nor_as_drift():
    world = World.of(2)
    before, buying = world.snapshot, world.plan(["old-0-bbbbb"])
    world.run(["old-0-bbbbb"])
    patch = Patch(buying, Result.APPLIED, 0, world.snapshot.clusters[0])
    report = Report((ServiceOutcome(before, world.service_plan(), (patch,)),))

    (group,) = diff_json(report, NOW)["services"][0]["clusters"][0]["groups"]
    assert group["live"]["replicas"] == 3
    assert group["desired"] == {"replicas": 2, "minReplicas": 0, "maxReplicas": 2}
    metrics = ReportCollector(report, RunFacts(0, 0)).collect()
    values = {metric.name: [each.value for each in metric.samples] for metric in metrics}
    assert values["raydrift_desired_replicas"] == [2, 0, 2]
    assert values["raydrift_drift_detected"] == [0]
