"""`diff` for a person: what differs, what the next run does about it, and what it cannot mend."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import wcwidth
from click import style

from reconciler.base.text import printable
from reconciler.model.counts import Field
from reconciler.model.outcome import Report, ServiceOutcome
from reconciler.model.plan import ClusterPlan, GroupPlan
from reconciler.report.render.policy import policy_text
from reconciler.report.render.remarks import (
    STATES,
    Remark,
    closing_remarks,
    hold_remarks,
    opening_remarks,
    signed,
    totals,
)

WIDTH = 100
_GROUP_WIDTH = 24


def diff_table(report: Report, now: datetime, warnings: Iterable[str] = ()) -> Iterator[str]:
    """Lines with colour codes. Services with nothing to say are only counted."""
    if report.drifted:
        yield style(
            _row("GROUP", "FIELD", ("LIVE", "DESIRED", "PODS", "GPUS"), "NEXT RUN"), bold=True
        )
    for service in report.services:
        if lines := list(_service_lines(service, now)):
            word, colour = STATES[service.state]
            heading = wrap(f"{service.key}: {word}", indent=0)
            yield from (style(line, fg=colour, bold=True) for line in heading)
            yield from lines
            yield ""
    yield from _remarks(Remark("warning", message, "yellow") for message in warnings)
    if report.services:
        yield from wrap(f"Policy: {policy_text(report)}.", indent=0)
    yield from wrap(totals(report), indent=0)


def _service_lines(service: ServiceOutcome, now: datetime) -> Iterator[str]:
    yield from _remarks(opening_remarks(service))
    for cluster in service.plan.clusters:
        if cluster.drifted or any(group.remove for group in cluster.groups):
            yield from wrap(_cluster_heading(cluster, now), indent=2)
            for group in cluster.groups:
                yield from _group_rows(group)
        yield from _remarks(hold_remarks(cluster))
    yield from _remarks(closing_remarks(service))


def _cluster_heading(plan: ClusterPlan, now: datetime) -> str:
    cluster = plan.cluster
    heading = f"{cluster.name} ({plan.role}{', autoscaling' if cluster.layout.autoscaling else ''})"
    if writer := cluster.last_writer:
        heading += f", last written by {writer.manager}"
        if writer.time:
            heading += f" {_age((now - writer.time).total_seconds())} ago"
    return heading


def _group_rows(group: GroupPlan) -> Iterator[str]:
    name, pods = printable(group.name), group.pods_gained(group.desired_counts)
    if group.drift and wcwidth.width(name) > _GROUP_WIDTH:
        yield from wrap(name, indent=4)
        name = ""
    cost = (signed(pods), signed(pods * group.live.gpus_per_pod))
    for field in group.drift:
        numbers = (str(group.live.counts[field]), str(group.desired[field]), *cost)
        row = _row(name, field, numbers, next_run(group, field))
        yield style(row, fg="red") if pods < 0 else row
        name, cost = "", ("", "")
    if group.remove:
        yield from wrap(f"removes {', '.join(group.remove)}", indent=6)


def next_run(group: GroupPlan, field: Field) -> str:
    if group.target[field] == group.desired[field]:
        return "patch"
    return (
        "hold" if group.target[field] == group.live.counts[field] else f"to {group.target[field]}"
    )


def _row(group: str, field: str, numbers: tuple[str, ...], action: str) -> str:
    columns = " ".join(f"{number:>10}" for number in numbers)
    return f"    {wcwidth.ljust(group, _GROUP_WIDTH)} {field:<11} {columns}  {action}"


def _remarks(remarks: Iterable[Remark]) -> Iterator[str]:
    for label, message, colour in remarks:
        first, *rest = wrap(f"{label}: {message}", indent=2)
        yield first.replace(label, style(label, fg=colour), 1) if colour else first
        yield from rest


def wrap(text: str, indent: int) -> list[str]:
    return wcwidth.wrap(
        printable(text),
        WIDTH,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + 4),
        break_on_hyphens=False,
    )


def _age(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{int(seconds // length)}{unit}"
    return f"{max(0, int(seconds))}s"
