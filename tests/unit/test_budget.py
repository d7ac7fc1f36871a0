"""Permits go in turn, and one that is not used goes to the next in line."""

from dataclasses import replace

from reconciler.controller.budget import Budget
from reconciler.model.desired import ScaleDown
from reconciler.model.outcome import Patch, Result
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Key
from reconciler.plan.outcome import first_outcome, plan_again
from tests.unit.snapshots import NOW, cluster, snapshot

POLICY = Policy(max_shrinks=2, scale_down=ScaleDown.ANY)


def shrinking(name):
    view = snapshot({"gpu": (1, 0, 5)}, cluster({"gpu": (5, 0, 5)}, name))
    view = replace(view, service=replace(view.service, key=Key("ns", name)))
    return first_outcome(view, POLICY, NOW)


def finish(budget, outcome, result):
    permits = budget.permits_of(outcome.snapshot)
    permitted = plan_again(outcome, POLICY, NOW, permits)
    patch = Patch(permitted.plan.clusters[0], result, 0, final=True)
    budget.take_back(permits, done := replace(permitted, patches=(patch,)))
    return done


def names(keys):
    return {key.name for key in keys}


def test_only_a_patch_that_may_have_landed_keeps_its_permit():
    budget, fleet = Budget(POLICY), {name: shrinking(name) for name in "dcba"}
    budget.line_up(fleet.values())
    assert names(budget.hand_out()) == {"a", "b"}
    finish(budget, fleet["a"], Result.UNKNOWN)
    assert budget.hand_out() == set()
    finish(budget, fleet["b"], Result.REFUSED)
    budget.line_up([fleet["b"]])  # it has had its turn
    assert names(budget.hand_out()) == {"c"}


def test_a_shrink_keeps_its_permit_through_the_passes_of_a_minute():
    first, fleet = Budget(POLICY), {name: shrinking(name) for name in "abc"}
    first.line_up([fleet["a"]])
    first.hand_out()
    shrinks = first.shrinks([finish(first, fleet["a"], Result.UNKNOWN)], clock=100)
    for clock, served in ((159, {"b"}), (160, {"b", "c"})):
        later = Budget(POLICY, shrinks, clock)
        later.line_up([fleet["b"], fleet["c"]])
        assert names(later.hand_out()) == served
