"""Permits go in turn, and one that is not used goes to the next in line."""

from dataclasses import replace

from reconciler.controller.shrink_permits import ShrinkPermits
from reconciler.model.desired import ScaleDown
from reconciler.model.outcome import Patch, Result
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Key
from reconciler.plan.outcome import first_outcome, plan_again
from tests.lab.snapshots import NOW, cluster, snapshot

POLICY = Policy(max_shrinks=2, scale_down=ScaleDown.ANY)


def shrinking(name):
    view = snapshot({"gpu": (1, 0, 5)}, cluster({"gpu": (5, 0, 5)}, name))
    view = replace(view, service=replace(view.service, key=Key("ns", name)))
    return first_outcome(view, POLICY, NOW)


def finish(shrink_permits, outcome, result):
    permits = shrink_permits.permits_of(outcome.snapshot)
    permitted = plan_again(outcome, POLICY, NOW, permits)
    patch = Patch(permitted.plan.clusters[0], result, 0, final=True)
    shrink_permits.take_back(permits, done := replace(permitted, patches=(patch,)))
    return done


def names(keys):
    return {key.name for key in keys}


def test_only_a_patch_that_may_have_landed_keeps_its_permit():
    shrink_permits, fleet = ShrinkPermits(POLICY), {name: shrinking(name) for name in "dcba"}
    shrink_permits.line_up(fleet.values())
    assert names(shrink_permits.hand_out()) == {"a", "b"}
    finish(shrink_permits, fleet["a"], Result.UNKNOWN)
    assert shrink_permits.hand_out() == set()
    finish(shrink_permits, fleet["b"], Result.REFUSED)
    shrink_permits.line_up([fleet["b"]])  # it has had its turn
    assert names(shrink_permits.hand_out()) == {"c"}


def test_a_shrink_keeps_its_permit_through_the_passes_of_a_minute():
    first, fleet = ShrinkPermits(POLICY), {name: shrinking(name) for name in "abc"}
    first.line_up([fleet["a"]])
    first.hand_out()
    shrinks = first.shrinks([finish(first, fleet["a"], Result.UNKNOWN)], clock=100)
    for clock, served in ((159, {"b"}), (160, {"b", "c"})):
        later = ShrinkPermits(POLICY, shrinks, clock)
        later.line_up([fleet["b"], fleet["c"]])
        assert names(later.hand_out()) == served
