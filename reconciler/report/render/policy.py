"""Whose policy a command obeyed, in words."""

from reconciler.base.text import plural, printable, some_of
from reconciler.model.outcome import Report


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
