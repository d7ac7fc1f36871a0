"""The order of a service's steps."""

from dataclasses import dataclass, replace

import pytest

from reconciler.model.desired import ScaleDown
from reconciler.model.outcome import Patch, Result
from reconciler.model.policy import Policy
from reconciler.model.step import Effect, ReadAgain, SendPatch, Waited
from reconciler.plan.outcome import first_outcome
from reconciler.plan.step import next_step
from tests.lab.snapshots import NOW, cluster, snapshot

CLOCK = 100
SPEC, CLUSTERS, PODS = "read the spec", "read the clusters too", "read the pods too"


def read(seconds_ago=0, fresh_for=2, workers=False):
    return ReadAgain(workers, workers, CLOCK - seconds_ago, fresh_for)


@dataclass
class Case:
    """A group has 4 replicas. `last` is the last step, or the result of the last patch."""

    then: str | None
    desired: int = 6
    last: object = None
    effect: Effect = Effect.WRITE


CASES = {
    "in sync": Case(desired=4, then=None),
    "a preview": Case(effect=Effect.PLAN, then=None),
    "a growth": Case(then=SPEC),
    "a shrink": Case(desired=2, then=PODS),
    "just read": Case(last=read(), then="patch"),
    "it became a shrink in that read": Case(desired=2, last=read(), then=PODS),
    "a shrink, just read": Case(desired=2, last=read(workers=True), then="patch"),
    "a slow read": Case(last=read(seconds_ago=3), then=CLUSTERS),
    "a server that is always slow": Case(last=read(seconds_ago=3, fresh_for=6), then="patch"),
    "after a wait": Case(last=Waited(), then=CLUSTERS),
    "after a conflict": Case(last=Result.CONFLICT, then=CLUSTERS),
    "no answer": Case(desired=4, last=Result.UNKNOWN, then=CLUSTERS),
    "it landed": Case(desired=4, last=Result.APPLIED, then=SPEC),
    "in bulk": Case(desired=4, last=Result.APPLIED, effect=Effect.WRITE_IN_BULK, then=None),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_next_step(case):
    view = snapshot({"gpu": (case.desired, 0, 8)}, cluster({"gpu": (4, 0, 8)}))
    outcome, last = first_outcome(view, Policy(scale_down=ScaleDown.ANY), NOW, {"c": {}}), case.last
    if isinstance(last, Result):
        (plan,), landed = outcome.plan.clusters, last is Result.APPLIED
        patch = Patch(plan, last, 0, plan.cluster if landed else None)
        outcome, last = replace(outcome, patches=(patch,), unconfirmed=landed), SendPatch(plan)
    match next_step(outcome, last, case.effect, CLOCK):
        case ReadAgain(clusters=clusters, workers=workers):
            assert case.then == (PODS if workers else CLUSTERS if clusters else SPEC)
        case step:
            assert case.then == (step and "patch")
