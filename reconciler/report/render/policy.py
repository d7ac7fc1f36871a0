"""Whose policy a command obeyed, in words."""

from reconciler.base.text import plural, printable, some_of
from reconciler.model.outcome import Report, ServiceOutcome


def policy_text(report: Report) -> str:
    if report.policy_problems is None:
        return "the options alone"
    managers = [service.plan.service.installations for service in report.services]
    names = sorted({printable(each.name) for installations in managers for each in installations})
    parts = [f"that of installation {some_of(names, ', ')}"] if names else []
    if report.policy_problems:
        parts.append(f"one could not be read, as {some_of(sorted(report.policy_problems))}")
    if not names:
        parts.append("no installation was found, so the options and the defaults apply")
    elif without := sum(not installations for installations in managers):
        parts.append(f"none was found for {plural(without, 'service')}, where the defaults apply")
    return "; ".join(parts)


def why_no_run_comes(outcome: ServiceOutcome, report: Report) -> str | None:
    """For a service that has opted in, but that no installation covers."""
    service = outcome.plan.service
    every_policy_was_read = report.policy_problems == frozenset()
    if not (service.opted_in and every_policy_was_read) or service.installations:
        return None
    return (
        "No installation covers this service, so no CronJob or hook patches it. Check the "
        f"`scope` and `selector` of yours, which must reach namespace {service.key.namespace}."
    )
