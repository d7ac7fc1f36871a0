"""What the caller counts as a failure."""

from collections.abc import Iterator
from dataclasses import dataclass

from reconciler.base.errors import ExitStatus
from reconciler.model.outcome import Report, ServiceOutcome
from reconciler.model.plan import FindingKind, HoldReason
from reconciler.model.rollout import Rollout

ANY_HOLD, ROLL, WARNING, UNPROTECTED = "held", "roll", "warning", "unprotected"
CONDITIONS = (ANY_HOLD, ROLL, WARNING, UNPROTECTED, *map(str, HoldReason), *map(str, FindingKind))


@dataclass(frozen=True, slots=True)
class Strictness:
    allow_invalid: bool = False
    fail_on: tuple[str, ...] = ()

    def exit_status(self, report: Report, *, unready: bool = False) -> ExitStatus:
        """Gives the exit status. An invalid spec (3) or a failure (4) outranks status 5."""
        status = report.exit_status(allow_invalid=self.allow_invalid)
        unmet = unready or any(self.offences(report))
        return ExitStatus.UNMET if unmet and status is ExitStatus.OK else status

    def offences(self, report: Report) -> Iterator[tuple[ServiceOutcome, list[str]]]:
        """Lists each service that meets a condition of --fail-on, with those conditions."""
        for service in report.services if self.fail_on else ():
            holds = {hold.reason for hold in service.plan.holds}
            named = {*holds, *_conditions_beside_holds(service)} & {*self.fail_on}
            if found := named | (holds if ANY_HOLD in self.fail_on else set()):
                yield service, sorted(map(str, found))


def _conditions_beside_holds(service: ServiceOutcome) -> Iterator[str]:
    plan = service.plan
    yield from (finding.kind for finding in plan.findings)
    if service.outgrows_quota:
        yield FindingKind.QUOTA_EXCEEDED
    if plan.service.proposal and plan.service.proposal.rollout is Rollout.ROLL:
        yield ROLL
    if plan.warnings:
        yield WARNING
    if plan.unprotected:
        yield UNPROTECTED
