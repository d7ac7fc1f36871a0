"""Pushes a report, keeping the series that a failed run could not renew.

A PUT would drop them and resolve their alerts. A POST would leave holds and findings that have
ended. So a failed run reads its last push back, and PUTs the old with the new.
"""

import time
from collections import defaultdict
from collections.abc import Iterable
from typing import TextIO, cast

import structlog
from prometheus_client.parser import text_fd_to_metric_families

from reconciler.base.deadline import Deadline
from reconciler.base.errors import RaydriftError, explain
from reconciler.model.alerts import Alert
from reconciler.model.outcome import Report
from reconciler.report.publish.pushgateway import JOB, Pushgateway
from reconciler.report.render.metrics import (
    LAST_SUCCESS,
    LAST_WORKING_RUN,
    NAMESPACE_LABEL,
    PATCH_TIMESTAMP,
    READ_FAILED,
    SERVICE_LABEL,
    SERVICE_METRICS,
    SERVICE_STATE,
    Labels,
    ReportCollector,
    RunFacts,
)

# Beyond either, reading back costs more time and memory than a run has.
_MOST_KEPT = 50_000
_MOST_BYTES_KEPT = 24 << 20
_ADDED_BY_GATEWAY = ("job", "installation", "instance")

_log = structlog.get_logger()


def publish(report: Report, facts: RunFacts, gateway: Pushgateway, deadline: Deadline) -> None:
    if not report.failed:
        gateway.push(ReportCollector(report, facts), deadline, replace_all=True)
        return
    reading = Deadline(time.monotonic() + deadline.remaining / 2, "The Pushgateway is too slow.")
    try:
        kept = reading.call(
            lambda: gateway.read(
                lambda lines: _series_to_keep(lines, report, gateway, reading), reading
            )
        )
    except (RaydriftError, ValueError) as error:  # the latter for lines that are no metrics
        _log.debug("last push not read back", message=explain(error))
        complete = not report.unread and all(service.compared for service in report.services)
        metrics = ReportCollector(report, facts, with_services=complete)
        gateway.push(metrics, deadline, replace_all=False)
    else:
        gateway.push(ReportCollector(report, facts, kept), deadline, replace_all=True)


def _series_to_keep(
    lines: Iterable[bytes], report: Report, gateway: Pushgateway, deadline: Deadline
) -> dict[str, list[tuple[Labels, float]]]:
    uncompared = {service.key for service in report.services if not service.compared}
    # Parsing is slow, so lines are first sifted as bytes.
    own = f'installation="{gateway.installation}",'.encode()
    namespaces = {*report.unread, *(key.namespace for key in uncompared)}
    marks = [f'{NAMESPACE_LABEL}="{namespace}"'.encode() for namespace in namespaces]
    marks.append(b"" if report.nothing_read else LAST_SUCCESS.encode())
    candidates, size = [], 0
    for line in lines:
        deadline.check()
        if line.startswith(b"raydrift_") and own in line and any(mark in line for mark in marks):
            candidates.append(line.decode())
            size += len(line)
            if len(candidates) > _MOST_KEPT or size > _MOST_BYTES_KEPT:
                raise RaydriftError("There are too many series to read back.")

    def is_kept(name: str, labels: Labels) -> bool:
        if name == READ_FAILED:
            return report.nothing_read and bool(labels.get(NAMESPACE_LABEL))
        if name not in SERVICE_METRICS or name == PATCH_TIMESTAMP:
            return name == LAST_SUCCESS or (name == LAST_WORKING_RUN and report.nothing_read)
        key = labels.get(NAMESPACE_LABEL), labels.get(SERVICE_LABEL)
        unlisted = report.nothing_read or key[0] in report.unread
        renewed = name == SERVICE_STATE or labels.get("alert") == Alert.SERVICE_FAILING
        return unlisted or (key in uncompared and not renewed)

    kept = defaultdict(list)
    for family in text_fd_to_metric_families(cast("TextIO", candidates)):
        deadline.check()
        for name, labels, value, *_ in family.samples:
            group = labels.get("job"), labels.get("installation")
            if group == (JOB, gateway.installation) and is_kept(name, labels):
                own_labels = {k: v for k, v in labels.items() if k not in _ADDED_BY_GATEWAY}
                kept[name].append((own_labels, value))
    return kept
