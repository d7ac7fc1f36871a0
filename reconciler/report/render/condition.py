"""An outcome as the condition `WorkersInSync`."""

from reconciler.base.text import printable, shorten
from reconciler.model.condition import Condition, Reason
from reconciler.model.outcome import ServiceOutcome
from reconciler.model.plan import FindingKind, Hold
from reconciler.report.render.terms import override_text

_LONGEST_PART = 1000
_MOST_PARTS = 20  # so that the message stays within the 32,768 characters that the CRD allows


def condition_of(outcome: ServiceOutcome) -> Condition:
    """The same state always gives the same message, so that a quiet fleet causes no write."""
    reason, sentences = _verdict(outcome)
    parts = (shorten(printable(each), _LONGEST_PART) for each in sentences[:_MOST_PARTS])
    return Condition(reason, " ".join(parts), outcome.snapshot.service.generation)


def new_holds(outcome: ServiceOutcome) -> list[Hold]:
    """Those that the condition on the service does not name yet."""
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
    foreign = [each.message for each in plan.findings if each.kind is FindingKind.FOREIGN_CLUSTER]
    if outcome.failures:
        return Reason.PATCH_FAILED, [*outcome.failures, *holds]
    if plan.spec_problems:
        return Reason.INVALID_SPEC, [*holds, *plan.spec_problems]
    if foreign or not all(hold.passing for hold in plan.holds):
        return Reason.HELD, [*holds, *foreign]
    if holds or any(cluster.drifted for cluster in plan.clusters):
        return Reason.PROGRESSING, holds or ["The next run goes on with the change."]
    if not plan.clusters:
        return Reason.PROGRESSING, ["The service has no cluster yet."]
    overrides = (each.override for each in plan.expiries if each.override)
    return Reason.IN_SYNC, [
        "The worker counts are the desired ones.",
        *(f"An override keeps {override_text(each)}." for each in overrides),
    ]
