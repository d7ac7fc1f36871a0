"""`diff` for a person: what differs, what the next run does about it, and what it cannot mend."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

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
    no_run_remarks,
    opening_remarks,
    signed,
    totals,
)
from reconciler.report.render.wrap import wrap

_INDENT = 4  # of the rows
_LONGEST_GROUP = 24  # a longer name gets a line of its own


class Row(NamedTuple):
    group: str
    field: str
    numbers: tuple[str, ...]  # live, desired, pods and GPUs
    action: str


_HEADER = Row("GROUP", "FIELD", ("LIVE", "DESIRED", "PODS", "GPUS"), "NEXT RUN")


class _Columns(NamedTuple):
    """The widths of the columns that vary."""

    group: int
    numbers: tuple[int, ...]

    def line(self, row: Row) -> str:
        numbers = " ".join(map(str.rjust, row.numbers, self.numbers))
        group = wcwidth.ljust(row.group, self.group)
        return f"{' ' * _INDENT}{group} {row.field:<11} {numbers}  {row.action}"


_FULL_SIZE = _Columns(_LONGEST_GROUP, (10, 10, 10, 10))


def diff_table(
    report: Report, now: datetime, warnings: Iterable[str] = (), width: int | None = None
) -> Iterator[str]:
    """Lines with colour codes, for a terminal of this width or, without one, for a pipe.

    Services with nothing to say are only counted.
    """
    columns = _FULL_SIZE if width is None else _columns_within(report, width)
    if report.drifted and columns:
        yield style(columns.line(_HEADER), bold=True)
    for service in report.services:
        if lines := list(_service_lines(service, now, columns, width)):
            word, colour = STATES[service.state]
            heading = wrap(f"{service.key}: {word}", 0, width)
            yield from (style(line, fg=colour, bold=True) for line in heading)
            yield from lines
            yield ""
    yield from _remarks((Remark("error", message, "red") for message in report.not_found), width)
    yield from _remarks((Remark("warning", message, "yellow") for message in warnings), width)
    yield from _remarks(no_run_remarks(report), width)
    if report.services:
        yield from wrap(f"Policy: {policy_text(report)}.", 0, width)
    yield from wrap(totals(report), 0, width)


def _columns_within(report: Report, width: int) -> _Columns | None:
    """The roomiest columns that fit. None if not even the narrowest do."""
    groups = (g for s in report.services for c in s.plan.clusters for g in c.groups)
    rows = [_HEADER, *(row for group in groups for row in rows_of(group))]

    def spare(columns: _Columns) -> int:
        return width - max(len(columns.line(row._replace(group=""))) for row in rows)

    if spare(_FULL_SIZE) >= 0:
        return _FULL_SIZE
    longest_name = min(_LONGEST_GROUP, max(wcwidth.width(row.group) for row in rows))
    needed = [max(map(len, cells)) for cells in zip(*(row.numbers for row in rows), strict=True)]
    for padding in (1, 0):
        numbers = tuple(each + padding for each in needed)
        if (room := spare(_Columns(0, numbers))) >= len(_HEADER.group):
            return _Columns(min(room, longest_name), numbers)
    return None


def _service_lines(
    service: ServiceOutcome, now: datetime, columns: _Columns | None, width: int | None
) -> Iterator[str]:
    yield from _remarks(opening_remarks(service), width)
    for cluster in service.plan.clusters:
        if cluster.drifted or any(group.remove for group in cluster.groups):
            yield from wrap(_cluster_heading(cluster, now), 2, width)
            for group in cluster.groups:
                yield from _group_lines(group, columns, width)
        yield from _remarks(hold_remarks(cluster), width)
    yield from _remarks(closing_remarks(service), width)


def _cluster_heading(plan: ClusterPlan, now: datetime) -> str:
    cluster = plan.cluster
    heading = f"{cluster.name} ({plan.role}{', autoscaling' if cluster.layout.autoscaling else ''})"
    if writer := cluster.last_writer:
        heading += f", last written by {writer.manager}"
        if writer.time:
            heading += f" {_age((now - writer.time).total_seconds())} ago"
    return heading


def rows_of(group: GroupPlan) -> Iterator[Row]:
    """Yields a row for each count that differs. Only the first has the group's name and cost."""
    name, pods = printable(group.name), group.observed.pods_gained(group.wanted)
    cost = (signed(pods), signed(pods * group.live.gpus_per_pod))
    for field in group.drift:
        numbers = (str(group.live.counts[field]), str(group.wanted[field]), *cost)
        yield Row(name, field, numbers, _next_run(group, field))
        name, cost = "", ("", "")


def _group_lines(group: GroupPlan, columns: _Columns | None, width: int | None) -> Iterator[str]:
    shrinks = group.observed.pods_gained(group.wanted) < 0
    for row in rows_of(group):
        name_fits = columns is not None and wcwidth.width(row.group) <= columns.group
        if row.group and not name_fits:
            yield from wrap(row.group, _INDENT, width)
        if columns:
            lines = [columns.line(row if name_fits else row._replace(group=""))]
        else:
            lines = wrap(_in_words(row), _INDENT + 2, width)
        yield from (style(line, fg="red") if shrinks else line for line in lines)
    if group.remove:
        yield from wrap(f"removes {', '.join(group.remove)}", _INDENT + 2, width)


def _in_words(row: Row) -> str:
    """A row for a terminal that is too narrow for columns."""
    live, desired, pods, gpus = row.numbers
    cost = f", pods {pods}, GPUs {gpus}" if pods else ""
    return f"{row.field}: live {live}, desired {desired}{cost}; next run: {row.action}"


def _next_run(group: GroupPlan, field: Field) -> str:
    if group.target[field] == group.wanted[field]:
        return "patch"
    if group.target[field] == group.live.counts[field]:
        return "hold"
    return f"to {group.target[field]}"


def _remarks(remarks: Iterable[Remark], width: int | None) -> Iterator[str]:
    for label, message, colour in remarks:
        first, *rest = wrap(f"{label}: {message}", 2, width)
        shown = label[: len(first.lstrip())]  # a long label goes on in the next line
        yield first.replace(shown, style(shown, fg=colour), 1) if colour else first
        yield from rest


def _age(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{int(seconds // length)}{unit}"
    return f"{max(0, int(seconds))}s"
