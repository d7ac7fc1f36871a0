"""The checks that `raydrift wait` repeats. They only read."""

import sys
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace

from reconciler.base.errors import RaydriftError, explain
from reconciler.controller.fleet_pass import one_pass
from reconciler.controller.waiting import Look, judge
from reconciler.model.outcome import Report
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Key, Service
from reconciler.model.step import Effect
from reconciler.observe.arrival import Arrival
from reconciler.observe.fleet import FleetReader
from reconciler.observe.scope import Scope
from reconciler.plan.readiness import lacking

# It sees only some services, so it cannot tell whose turn it is to shrink.
ONLY_LOOKING = Policy(max_shrinks=sys.maxsize, given=frozenset(["max_shrinks"]), may_ask_ray=False)

_UNMANAGED = "Its manifests are applied, but it is not managed yet: check its labels."


def look_at_services(reader: FleetReader, scope: Scope, applied: Container[Key] = ()) -> Look:
    report = one_pass(reader, scope, ONLY_LOOKING, Effect.PLAN)
    valid = (each for each in report.services if not each.plan.errors)
    return Look(report, judge(reader.api, valid, lacking, applied))


def look_at_manifests(reader: FleetReader, arrival: Arrival, services: Sequence[Service]) -> Look:
    """Checks that all the manifests are live, and only then what their services lack."""
    try:
        awaited = arrival.awaited(reader, services)
    except RaydriftError as error:
        return Look(Report(unread={None: explain(error)}, nothing_read=True), {})
    if any(awaited.values()):
        return Look(Report(), {key: lines for key, lines in awaited.items() if lines})
    scope = Scope((), frozenset(map(str, awaited)), arrival.at_once)
    report, lacks = look_at_services(reader, scope, arrival.manifests.services)
    absent = awaited.keys() - {each.key for each in report.services} if report.not_found else ()
    return Look(replace(report, not_found=()), {**lacks, **{key: [_UNMANAGED] for key in absent}})


@dataclass(slots=True)
class Looks:
    """Runs each check with its own timeout, and drops one that the final deadline cut short."""

    reader: FleetReader
    seconds: float
    look: Callable[[FleetReader], Look]
    has_looked: bool = False

    def __call__(self) -> Look | None:
        api = self.reader.api
        while True:
            own_time = api.deadline.within(self.seconds)
            seen = self.look(self.reader.until(own_time))
            was_too_short = own_time.remaining <= 0 < api.deadline.remaining
            if was_too_short:  # slow is not dead: a large fleet may be far away
                self.seconds *= 2
            if not (was_too_short and seen.report.nothing_read):
                break
        may_be_partial = seen.report.failed or (seen.missing and self.has_looked)
        self.has_looked = True
        return None if may_be_partial and api.deadline.remaining <= 0 else seen
