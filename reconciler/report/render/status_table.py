"""`status` for a person: one row for each service."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import wcwidth

from reconciler.base.text import printable
from reconciler.model.outcome import Report
from reconciler.report.render.status import Standing, census_of, worst_first
from reconciler.report.render.wrap import wrap

_NONE, _UNKNOWN = "<none>", "?"
_GAP = "   "
_INDENT = 4

_Row = dict[str, str]  # by heading. No cell has a space, so that awk can split the row.


def status_table(
    report: Report, now: datetime, *, namespaces: bool, width: int | None
) -> Iterator[str]:
    """Yields the table's lines. Columns that do not fit in `width` go below each row."""
    rows = [_row(standing, report, now) for standing in worst_first(report, now)]
    headings = [each for each in rows[0] if namespaces or each != "NAMESPACE"]
    widths = {h: max(len(h), *(wcwidth.width(row[h]) for row in rows)) for h in headings}
    columns = list(headings)

    def line(row: _Row) -> str:
        return _GAP.join(wcwidth.ljust(row[each], widths[each]) for each in columns).rstrip()

    while (
        width
        and columns[-1] != "NAME"
        and sum(widths[c] + len(_GAP) for c in columns) > width + len(_GAP)
    ):
        columns.pop()
    yield line({each: each for each in columns})
    for row in rows:
        yield line(row)
        rest = (f"{h.lower()}: {row[h]}" for h in headings[len(columns) :] if row[h] != _NONE)
        yield from wrap("; ".join(rest), _INDENT, width) if width else ()


def _row(standing: Standing, report: Report, now: datetime) -> _Row:
    service, plan = standing.outcome, standing.outcome.plan
    counts = [census_of(service, cluster) for _, cluster in service.snapshot.managed]
    gpus = [each.gpus for each in counts]
    managers = plan.service.installations
    return {
        "NAMESPACE": service.key.namespace,
        "NAME": service.key.name,
        "STATE": standing.state,
        "HEALTH": standing.health.state if standing.health else _UNKNOWN,
        "WORKERS": "+".join(f"{_number(c.running)}/{_number(c.desired)}" for c in counts) or _NONE,
        "GPUS": _number(None if None in gpus else sum(filter(None, gpus))),
        "HOLDS": _listed(hold.reason for hold in plan.holds if plan.service.opted_in),
        "FINDINGS": _listed(finding.kind for finding in plan.findings),
        "PAUSE/OVERRIDE": _listed(
            (f"{e.override.group}={e.override.replicas}" if e.override else "paused")
            + f"({_time_left((e.term.until - now).total_seconds())})"
            for e in plan.expiries
        ),
        "INSTALLATION": _UNKNOWN
        if report.policy_problems and not managers
        else _listed(each.name + ("" if each.scheduled else "(hook)") for each in managers),
    }


def _listed(words: Iterable[str]) -> str:
    return printable(",".join(dict.fromkeys(words))).replace(" ", "\\x20") or _NONE


def _number(number: float | None) -> str:
    return _UNKNOWN if number is None else f"{number:.10g}"


def _time_left(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours}h{minutes}m" if hours else f"{minutes}m"
