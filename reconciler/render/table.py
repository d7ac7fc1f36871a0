"""`diff` for a person: what differs, what the next run does about it, and what it cannot mend."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

import wcwidth
from click import style

from reconciler.model.counts import Field
from reconciler.model.outcome import Report, ServiceOutcome, State
from reconciler.model.plan import ClusterPlan, GroupPlan
from reconciler.text import plural, printable

WIDTH = 100
_GROUP_WIDTH = 24
_STATES = {
    State.FAILED: ("failed", "red"),
    State.INVALID: ("invalid", "red"),
    State.HELD: ("held", "yellow"),
    State.PATCHED: ("drifted", "cyan"),
    State.NO_CLUSTER: ("no-cluster", None),
    State.IN_SYNC: ("in-sync", "green"),
}


def diff_table(report: Report, now: datetime) -> Iterator[str]:
    """Lines with colour codes. Services with nothing to say are only counted."""
    if report.drifted:
        yield style(
            _row("GROUP", "FIELD", ("LIVE", "DESIRED", "PODS", "GPUS"), "NEXT RUN"), bold=True
        )
    for service in report.services:
        if lines := list(_service_lines(service, now)):
            word, colour = _STATES[service.state]
            heading = _wrap(f"{service.key}: {word}", indent=0)
            yield from (style(line, fg=colour, bold=True) for line in heading)
            yield from lines
            yield ""
    yield from _wrap(_totals(report), indent=0)


def _service_lines(service: ServiceOutcome, now: datetime) -> Iterator[str]:
    plan = service.plan
    for message in (*service.failures, *plan.errors):
        yield from _remark("error", message, "red")
    for cluster in plan.clusters:
        if cluster.drifted:
            yield from _wrap(_cluster_heading(cluster, now), indent=2)
            for group in cluster.groups:
                yield from _group_rows(group)
        for hold in cluster.holds:
            yield from _remark(f"hold {hold.reason}", hold.message, "yellow")
    for finding in plan.findings:
        on = f" ({finding.cluster})" if finding.cluster else ""
        yield from _remark(f"finding {finding.kind}{on}", finding.message, "magenta")
    for message in plan.warnings:
        yield from _remark("warning", message, "yellow")
    for message in plan.skipped:
        yield from _remark("note", message, None)


def _cluster_heading(plan: ClusterPlan, now: datetime) -> str:
    cluster = plan.cluster
    heading = f"{cluster.name} ({plan.role}{', autoscaling' if cluster.layout.autoscaling else ''})"
    if writer := cluster.last_writer:
        heading += f", last written by {writer.manager}"
        if writer.time:
            heading += f" {_age((now - writer.time).total_seconds())} ago"
    return heading


def _group_rows(group: GroupPlan) -> Iterator[str]:
    name, pods = printable(group.name), group.pods_gained(group.goal)
    if group.drift and wcwidth.width(name) > _GROUP_WIDTH:
        yield from _wrap(name, indent=4)
        name = ""
    cost = (_signed(pods), _signed(pods * group.live.gpus_per_pod))
    for field in group.drift:
        numbers = (str(group.live.counts[field]), str(group.desired[field]), *cost)
        row = _row(name, field, numbers, _next_run(group, field))
        yield style(row, fg="red") if pods < 0 else row
        name, cost = "", ("", "")
    if group.remove:
        yield from _wrap(f"removes {', '.join(group.remove)}", indent=6)


def _next_run(group: GroupPlan, field: Field) -> str:
    if group.target[field] == group.desired[field]:
        return "patch"
    return (
        "hold" if group.target[field] == group.live.counts[field] else f"to {group.target[field]}"
    )


def _row(group: str, field: str, numbers: tuple[str, ...], next_run: str) -> str:
    columns = " ".join(f"{number:>10}" for number in numbers)
    return f"    {wcwidth.ljust(group, _GROUP_WIDTH)} {field:<11} {columns}  {next_run}"


def _totals(report: Report) -> str:
    if not report.services:
        return "No managed service could be read." if report.unread else "No managed service found."
    states = Counter(service.state for service in report.services)
    parts = [f"{states[state]} {word}" for state, (word, _) in _STATES.items() if states[state]]
    text = f"{plural(len(report.services), 'service')}: {', '.join(parts)}."
    if report.drifted:
        groups = [g for s in report.services for c in s.plan.clusters for g in c.groups]
        gains = [(g.pods_gained(g.target), g.live.gpus_per_pod) for g in groups]
        up = [gain for gain in gains if gain[0] > 0]
        down = [(-pods, gpus) for pods, gpus in gains if pods < 0]
        text += f" The next run adds {_cost(up)} and removes {_cost(down)}."
    return text


def _cost(gains: list[tuple[int, float]]) -> str:
    gpus = sum(pods * each for pods, each in gains)
    in_gpus = f" ({gpus:g} GPU{'' if gpus == 1 else 's'})" if gpus else ""
    return plural(sum(pods for pods, _ in gains), "pod") + in_gpus


def _remark(label: str, message: str, colour: str | None) -> Iterator[str]:
    first, *rest = _wrap(f"{label}: {message}", indent=2)
    yield first.replace(label, style(label, fg=colour), 1) if colour else first
    yield from rest


def _wrap(text: str, indent: int) -> list[str]:
    return wcwidth.wrap(
        printable(text),
        WIDTH,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + 4),
        break_on_hyphens=False,
    )


def _signed(number: float) -> str:
    if not number:
        return "0"
    return f"{number:+.0f}" if abs(number) < 1e9 and number == int(number) else f"{number:+.3g}"


def _age(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{int(seconds // length)}{unit}"
    return f"{max(0, int(seconds))}s"
