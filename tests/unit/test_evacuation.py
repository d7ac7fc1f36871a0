"""Workers on leaving nodes are replaced, once, or let go. test_replacement.py has the steps."""

from dataclasses import replace
from datetime import timedelta

import pytest

from reconciler.model.counts import Counts
from reconciler.model.desired import Mode, ScaleDown
from reconciler.model.evacuation import LeavingNodes
from reconciler.model.outcome import ServiceOutcome
from reconciler.model.plan import Allowance
from reconciler.model.policy import Policy
from reconciler.model.ray import Need, OnDrain, Work
from reconciler.plan.disruption import wanted_budgets
from reconciler.plan.readiness import lacking
from reconciler.plan.service import plan_service
from reconciler.spec.annotations import read_settings
from tests.unit.draining import GPU, IDLE, SERVING, fleet
from tests.unit.evacuating import HOUR, MINUTE, UNMANAGED, evacuating, world_of
from tests.unit.replacing import LATER
from tests.unit.snapshots import NOW, cluster, reasons, snapshot

FIRST, SECOND = "old-0-bbbbb", "old-1-bbbbb"
ONE = Counts(1, 0, 1)


def findings(world):
    return [each.kind for each in world.service_plan().findings if "evacuation" in each.kind]


def is_held_back(world):
    return bool(wanted_budgets(world.snapshot, world.policy, [])[0])


@pytest.mark.parametrize("autoscaling", [False, True])
@pytest.mark.parametrize("desired", [(1, 0, 1), UNMANAGED])
@pytest.mark.parametrize("mode", ScaleDown)
def test_a_busy_worker_is_replaced_once_however_long_the_node_stays(autoscaling, desired, mode):
    world = world_of(desired=desired, autoscaling=autoscaling, policy=evacuating(scale_down=mode))
    first = world.run()
    assert ("to evacuate node-0" in first.holds[-1].message, first.drifted) == (True, False)
    for world.now in (NOW + MINUTE, LATER):
        assert world.settle().holds == ()
        assert (world.counts, list(world.pods), world.serving) == (ONE, ["new-0-bbbbb"], 1)
        assert (findings(world), is_held_back(world), world.record) == ([], True, "")


def test_an_idle_worker_goes_with_no_spare():
    world = world_of(idle=1, leaving={"node-1": NOW})
    world.run()
    assert (world.counts.replicas, world.to_delete) == (2, (SECOND,))


@pytest.mark.parametrize("autoscaling", [False, True])
def test_a_drain_that_is_called_off_gives_the_spare_back(autoscaling):
    world = world_of(autoscaling=autoscaling, room=False)
    world.run(steps=1)
    assert world.counts.maximum == 2
    world.leaving = {}
    assert world.settle().holds == ()
    assert (world.counts, list(world.pods), world.pods[FIRST].drained) == (ONE, [FIRST], False)


@pytest.mark.parametrize("autoscaling", [False, True])
def test_once_ray_drains_the_worker_calling_it_off_keeps_the_spare_to_the_end(autoscaling):
    world = world_of(autoscaling=autoscaling)
    while world.run() and not world.pods[FIRST].drained:
        world.tick()
    world.leaving = {}
    world.run()
    assert world.counts.maximum == 2
    world.settle()
    assert (world.counts, list(world.pods), world.serving) == (ONE, ["new-0-bbbbb"], 1)


def test_one_of_two_nodes_is_uncordoned():
    world = world_of(serving=2, leaving={"node-0": NOW, "node-1": NOW})
    world.run()
    world.leaving = {"node-1": NOW}
    world.settle()
    assert (set(world.pods), world.counts.replicas) == ({FIRST, "new-0-bbbbb"}, 2)


def test_a_run_that_reads_no_nodes_carries_it_on():
    world = world_of()
    world.run()
    world.leaving, world.policy = None, Policy()
    world.settle()
    assert (world.counts, list(world.pods)) == (ONE, ["new-0-bbbbb"])


def test_what_somebody_asked_for_is_not_called_off():
    world = world_of(leaving={})
    world.run([FIRST])
    world.settle()
    assert list(world.pods) == ["new-0-bbbbb"]


@pytest.mark.parametrize("obstacle", ["no room", "pinned", "no Ray", "paused", "maxWorkers"])
def test_a_worker_that_cannot_move_is_let_go_at_the_timeout_and_not_tried_again(obstacle):
    world = world_of(
        room=obstacle != "no room",
        answers=obstacle != "no Ray",
        settings={"paused_until": LATER + HOUR} if obstacle == "paused" else {},
        policy=evacuating(max_workers=1 if obstacle == "maxWorkers" else None),
    )
    world.pods[FIRST].pinned = obstacle == "pinned"
    assert "replacing" in reasons(world.settle(4))
    assert (findings(world), is_held_back(world)) == ([], True)
    world.now, world.room = LATER, True
    world.run()
    assert world.settle().holds == ()
    assert (world.counts, list(world.pods), world.record) == (ONE, [FIRST], "")
    assert (findings(world), is_held_back(world)) == (["evacuation-timed-out"], False)


def test_each_node_has_its_own_time():
    world = world_of(serving=2, leaving={"node-0": NOW - HOUR, "node-1": NOW})
    world.settle()
    assert (set(world.pods), findings(world)) == ({FIRST, "new-0-bbbbb"}, ["evacuation-timed-out"])


@pytest.mark.parametrize("autoscaling", [False, True])
def test_the_worker_with_the_least_time_moves_first(autoscaling):
    leaving = {"node-0": NOW, "node-1": NOW - 50 * MINUTE}
    world = world_of(serving=2, leaving=leaving, autoscaling=autoscaling)
    assert "From 2030-01-01T00:10:00Z" in world.run().holds[-1].message
    while not (drained := [name for name, pod in world.pods.items() if pod.drained]):
        world.tick()
        world.run()
    assert drained == [SECOND]


@pytest.mark.parametrize("autoscaling", [False, True])
@pytest.mark.parametrize(
    ("max_surge", "max_workers", "at_once"), [(1, None, 1), (3, None, 3), (9, None, 6), (9, 8, 2)]
)
def test_as_many_move_at_once_as_the_limits_allow(autoscaling, max_surge, max_workers, at_once):
    leaving = {f"node-{n}": NOW for n in range(6)}
    policy = evacuating(max_surge, max_workers=max_workers)
    world = world_of(serving=6, leaving=leaving, policy=policy, autoscaling=autoscaling)
    moving, pods = [], []
    for _ in range(30):
        assert all(hold.passing for hold in world.run().holds)
        moving.append(sum(pod.drained and pod.serving for pod in world.pods.values()))
        world.tick()
        pods.append(len(world.pods))
    assert (max(moving), max(pods), world.counts) == (at_once, 6 + at_once, Counts(6, 0, 6))
    assert {pod.node for pod in world.pods.values()} == {"other"}


@pytest.mark.parametrize("autoscaling", [False, True])
def test_a_proxy_stays_behind_a_service_that_leaves_out_the_head(autoscaling):
    more = {"leaving": {"node-0": NOW, "node-1": NOW}, "policy": evacuating(2)}
    world = world_of(serving=2, head_serves=False, autoscaling=autoscaling, **more)
    for _ in range(9):
        world.run()
        assert any(pod.serving and not pod.drained for pod in world.pods.values())
        world.tick()


def test_an_idle_workers_successor_takes_the_work_so_no_spare_comes():
    world = world_of(idle=1, leaving={"node-0": NOW, "node-1": NOW})
    for _ in range(9):
        world.run()
        world.tick()
        assert world.counts.replicas == 2
    assert {pod.node for pod in world.pods.values()} == {"other"}


@pytest.mark.parametrize("autoscaling", [False, True])
def test_a_shrink_that_busy_workers_hold_does_not_take_the_spare(autoscaling):
    world = world_of(serving=3, desired=(2, 0, 2), autoscaling=autoscaling)
    first = world.plan()
    assert {first.provenance_of(change).source for change in first.changes} == {"replacement"}
    assert world.run().groups[0].spares == 1
    world.tick()
    unasked = plan_service(world.snapshot, evacuating(may_ask_ray=False), NOW, {"c": Allowance()})
    assert not unasked.moves
    assert reasons(world.settle()) == ["workers-busy"]
    assert (world.counts.room(autoscaling), world.record) == (3, "")
    assert (world.serving, FIRST in world.pods) == (3, False)


def test_under_autoscaling_a_shrink_keeps_the_idle_worker_that_the_work_needs():
    world = world_of(idle=1, desired=(None, 0, 1), autoscaling=True)
    assert [drain.pod for drain in world.plan().drains] == [FIRST]
    world.settle()
    assert (list(world.pods), world.counts.maximum) == ([SECOND], 1)


def test_under_autoscaling_a_drain_that_has_begun_says_so():
    world = world_of(autoscaling=True, room=False)
    world.settle(3)
    world.leaving = {}
    draining, replacing = world.settle(3).holds
    assert (draining.reason, FIRST in draining.message) == ("draining", True)
    assert "Unschedulable" in replacing.message


@pytest.mark.parametrize("mode", ScaleDown)
def test_a_spare_that_has_got_work_stays_until_it_is_empty(mode):
    world = world_of(policy=evacuating(scale_down=mode))
    world.run()
    world.tick(), world.tick()
    world.pods["new-0-bbbbb"].serving, world.leaving = True, {}
    assert "workers-busy" in reasons(world.settle(3))
    world.pods["new-0-bbbbb"].serving = False
    world.settle(3)
    assert (world.counts, list(world.pods), world.record) == (ONE, [FIRST], "")


def test_a_successor_that_tolerates_the_cordon_is_not_replaced_in_turn():
    world = world_of(serving=0, idle=1, new_pods_go_to="node-0")
    assert world.settle().holds == ()
    assert (world.counts, list(world.pods)) == (ONE, ["new-0-bbbbb"])
    assert "Check the group's tolerations" in world.service_plan().warnings[0]


def test_a_pod_that_was_placed_as_the_cordon_came_is_replaced():
    world = world_of()
    world.pods[FIRST].created = NOW + timedelta(seconds=2)
    world.settle()
    assert list(world.pods) == ["new-0-bbbbb"]


def test_a_spare_on_the_same_node_gets_no_work_and_goes_at_the_timeout():
    world = world_of(new_pods_go_to="node-0")
    (hold,) = world.settle().holds
    assert ("new-0-bbbbb is on a leaving node too" in hold.message, hold.passing) == (True, False)
    world.now = LATER
    world.settle()
    assert (world.counts, list(world.pods), world.pods[FIRST].drained) == (ONE, [FIRST], False)


def test_a_worker_that_was_let_go_is_no_room_for_anothers_work():
    world = world_of(idle=1, leaving={"node-0": NOW, "node-1": NOW - HOUR})
    planned = world.plan()
    assert (planned.drains, planned.groups[0].target.replicas) == ([], 3)


def test_a_deploy_does_not_wait_for_it():
    world = world_of(room=False)
    world.settle(3)
    outcome = ServiceOutcome(world.snapshot, world.service_plan())
    assert (lacking(outcome), bool(lacking(outcome, with_evacuation=True))) == ([], True)
    world.desired = (2, 0, 2)
    world.settle(3)
    assert (
        "1 of 2 worker pods running"
        in lacking(ServiceOutcome(world.snapshot, world.service_plan()))[0]
    )


@pytest.mark.parametrize(
    ("text", "evacuate", "errors"), [("true", True, 0), ("false", False, 0), ("False", False, 1)]
)
def test_the_annotation(text, evacuate, errors):
    read = read_settings("llm", {"raydrift.io/evacuate": text}, {})
    assert (read.evacuate, len(read.errors)) == (evacuate, errors)


@pytest.mark.parametrize(
    "more",
    [
        {"settings": {"evacuate": False}},
        {"settings": {"mode": Mode.OBSERVE}},
        {"policy": evacuating(observe=True)},
        {"policy": Policy()},
        {"service": {"queue": "gpus"}},
    ],
)
def test_a_service_that_is_left_out_gets_no_spare_no_budget_and_no_finding(more):
    world = world_of(**more)
    assert (world.settle().holds, list(world.pods), is_held_back(world)) == ((), [FIRST], False)
    world.now = LATER
    assert findings(world) == []


@pytest.mark.parametrize("since", [NOW, NOW - HOUR], ids=["in time", "timed out"])
@pytest.mark.parametrize("mode", [ScaleDown.GRACEFUL, ScaleDown.IDLE_FIRST])
@pytest.mark.parametrize("node", range(3))
def test_in_a_shrink_the_worker_on_a_leaving_node_goes_first(node, mode, since):
    leaving, policy = {f"node-{node}": since}, evacuating(scale_down=mode)
    world = world_of(idle=2, desired=(2, 0, 3), leaving=leaving, policy=policy)
    (group,) = world.plan().groups
    assert {*group.remove, *(drain.pod for drain in group.drains)} == {f"old-{node}-bbbbb"}


def test_a_model_moves_whose_first_worker_is_in_another_group_on_a_node_that_stays():
    workers, ray_state = fleet(cpu=[SERVING, IDLE], gpu=[SERVING, IDLE])
    both, first = frozenset(["serving-0", "serving-2"]), frozenset(["serving-0"])
    model = Work("the model", OnDrain.MOVES, both, first, (Need(GPU),) * 2, apart=True)
    placed = tuple(replace(each, node=each.name) for each in workers)
    view = snapshot({}, cluster({"cpu": (2, 0, 2), "gpu": (2, 0, 2)}), workers={"c": placed})
    view = replace(view, leaving=LeavingNodes({"serving-2": NOW}, {}, NOW))
    answers = {"c": replace(ray_state, work=(model,))}
    planned = plan_service(view, evacuating(), NOW, {"c": Allowance()}, answers).clusters[0]
    assert {drain.pod for drain in planned.drains} == both
