"""`diff -o markdown`, for a pull request's comment.

Whatever users wrote is inside code, where it cannot format, link or mention anyone.
"""

import re
from collections.abc import Iterator, Sequence

from reconciler.base.text import plural, printable
from reconciler.model.outcome import Report, ServiceOutcome
from reconciler.model.plan import ClusterPlan
from reconciler.report.render.bounds import MOST_LINES
from reconciler.report.render.policy import policy_text
from reconciler.report.render.remarks import (
    STATES,
    Remark,
    closing_remarks,
    hold_remarks,
    no_run_remarks,
    opening_remarks,
    totals,
)
from reconciler.report.render.table import rows_of
from reconciler.report.render.wrap import wrap

_MOST_CHARACTERS = 60_000  # GitHub refuses a comment above 65,536
_HEADER = (
    "| Cluster | Group | Field | Live | Desired | Pods | GPUs | Next run |",
    "|---|---|---|--:|--:|--:|--:|---|",
)


def diff_markdown(report: Report, warnings: Sequence[str] = ()) -> str:
    """Renders the report, with `warnings` about the input. Quiet services are only counted."""
    blocks = [f"**raydrift:** {totals(report)}"]
    errors = sorted({*report.unread.values(), *report.not_found})
    general = [*(Remark("error", e) for e in errors), *(Remark("warning", w) for w in warnings)]
    general += no_run_remarks(report)
    if general:
        blocks.append(_fenced(general[:MOST_LINES]))
    if (unshown := len(general) - MOST_LINES) > 0:
        blocks.append(f"{plural(unshown, 'more message')} did not fit; `raydrift diff` shows all.")
    policy = [_fenced([Remark("policy", f"{policy_text(report)}.")])] if report.services else []
    room, left_out = _MOST_CHARACTERS - sum(map(len, blocks + policy)), 0
    for service in report.services:
        section = _section(service)
        if len(section) > room:
            left_out += 1
        elif section:
            blocks.append(section)
            room -= len(section) + 2
    if left_out:
        blocks.append(f"{plural(left_out, 'more service')} did not fit; `raydrift diff` shows all.")
    return "\n\n".join(blocks + policy)


def _section(service: ServiceOutcome) -> str:
    clusters = service.plan.clusters
    rows = [row for cluster in clusters for row in _rows(cluster)]
    remarks = list(opening_remarks(service))
    for cluster in clusters:
        remarks += (Remark("removes", ", ".join(g.remove)) for g in cluster.groups if g.remove)
        remarks += hold_remarks(cluster)
    remarks += closing_remarks(service)
    if not (rows or remarks):
        return ""
    heading = f"#### {_code(str(service.key))}: {STATES[service.state][0]}"
    table = "\n".join([*_HEADER, *rows]) if rows else ""
    return "\n\n".join(filter(None, [heading, table, _fenced(remarks) if remarks else ""]))


def _rows(plan: ClusterPlan) -> Iterator[str]:
    where = f"{_code(plan.cluster.name)} ({plan.role})"
    for group in plan.groups:
        first = [where, _code(group.name)]
        for row in rows_of(group):
            yield f"| {' | '.join([*first, row.field, *row.numbers, row.action])} |"
            first = ["", ""]


def _code(text: str) -> str:
    """Formats text as code in a table's cell, by character references if backticks would fail."""
    if re.fullmatch(r"[\w./-]+", text, re.ASCII):
        return f"`{text}`"
    spelt = "".join(char if char.isalnum() else f"&#{ord(char)};" for char in printable(text))
    # GitHub links an e-mail address even here, unless something splits it.
    return f"<code>{spelt.replace('&#64;', '&#64;<!-- -->')}</code>"


def _fenced(remarks: list[Remark]) -> str:
    text = "\n".join(line for each in remarks for line in wrap(f"{each.label}: {each.message}", 0))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
