"""An outcome as the condition `WorkersInSync`."""

from collections.abc import Iterator

from reconciler.base.text import printable, shorten
from reconciler.model.condition import Condition, Reason
from reconciler.model.outcome import ServiceOutcome
from reconciler.model.plan import FindingKind, Hold, ServicePlan
from reconciler.model.snapshot import Service
from reconciler.report.render.terms import override_text

_LONGEST_PART = 1000
_MOST_PARTS = 20  # so that the message stays within the 32,768 characters that the CRD allows


def condition_of(outcome: ServiceOutcome) -> Condition:
    """Builds the condition. An unchanged state gives the same message, and so causes no write."""
    reason, sentences = _verdict(outcome)
    parts = (shorten(printable(each), _LONGEST_PART) for each in sentences[:_MOST_PARTS])
    return Condition(reason, " ".join(parts), outcome.snapshot.service.generation)


def new_holds(outcome: ServiceOutcome) -> list[Hold]:
    """Returns the holds that the service's condition does not name yet."""
    published = outcome.snapshot.service.published
    told = published.message if published else ""
    return [hold for hold in outcome.plan.holds if _heading(hold) not in told]


def hold_text(hold: Hold) -> str:
    return f"{_heading(hold)} {hold.message}"


def _heading(hold: Hold) -> str:
    return f"Hold {hold.reason}:"


def _verdict(outcome: ServiceOutcome) -> tuple[Reason, list[str]]:
    plan = outcome.plan
    holds = list(dict.fromkeys(map(hold_text, plan.holds)))

    def found(kind: FindingKind) -> list[str]:
        return [each.message for each in plan.findings if each.kind is kind]

    foreign = found(FindingKind.FOREIGN_CLUSTER)
    if failures := [*outcome.failures, *found(FindingKind.REVERTED)]:
        return Reason.PATCH_FAILED, [*failures, *holds]
    if flaws := [*plan.spec_problems, *found(FindingKind.NOTHING_MANAGED)]:
        return Reason.INVALID_SPEC, [*holds, *flaws]
    if foreign or not all(hold.clears_by_itself for hold in plan.holds):
        return Reason.HELD, [*holds, *foreign]
    if holds or any(cluster.drifted for cluster in plan.clusters):
        return Reason.PROGRESSING, holds or ["The next run goes on with the change."]
    if not plan.clusters:
        return _without_a_cluster(plan.service)
    return Reason.IN_SYNC, ["The worker counts are the desired ones.", *_overrides(plan)]


def _overrides(plan: ServicePlan) -> Iterator[str]:
    for override in (each.override for each in plan.expiries if each.override):
        if any(each.cluster.layout.group(override.group) for each in plan.clusters):
            yield f"An override keeps {override_text(override)}."
        else:
            yield f"The override of {override_text(override)} has no group, and so no effect."


def _without_a_cluster(service: Service) -> tuple[Reason, list[str]]:
    """Gives the reason and the message for a service that has no cluster.

    A GitOps sync waits for Progressing to end, so that reason is only for a cluster that will come.
    """
    if service.refusal:
        return Reason.INVALID_SPEC, [f"KubeRay makes no cluster for it ({service.refusal})."]
    if service.suspended:
        return Reason.IN_SYNC, ["The service is suspended, so it has no workers."]
    return Reason.PROGRESSING, ["The service has no cluster yet."]
