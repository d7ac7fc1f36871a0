"""The log: one line for each change and for everything left alone, then one summary."""

import logging
import os
import sys
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable

import structlog
from structlog.typing import EventDict, FilteringBoundLogger, Processor, WrappedLogger

from reconciler.base.errors import explain
from reconciler.base.terminal import terminal_width
from reconciler.base.text import printable
from reconciler.model.counts import Field
from reconciler.model.outcome import Patch, Report, ServiceOutcome, State
from reconciler.model.snapshot import Key, Service
from reconciler.model.strictness import UNPROTECTED
from reconciler.report.render.bounds import (
    MOST_GROUPS,
    MOST_LINES,
    findings_shown,
    groups_shown,
    omissions,
)
from reconciler.report.render.policy import policy_text

LEVELS = ("debug", "info", "warning", "error")
FORMATS = ("json", "console")

_log = structlog.get_logger()


def configure_logging(level: str = "info", log_format: str | None = None) -> None:
    run_id = uuid.uuid4().hex[:12]
    width = terminal_width(err=True)
    on_terminal = width is not None

    def stamp(_logger: WrappedLogger, _method: str, line: EventDict) -> EventDict:
        line["run_id"] = run_id
        return line

    processors: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        stamp,
    ]
    if log_format == "console" or (log_format is None and on_terminal):
        colors = on_terminal and not os.environ.get("NO_COLOR")
        renderer = structlog.dev.ConsoleRenderer(colors=colors, sort_keys=False, pad_event_to=10)
        processors += [_as_plain_text, _wrapping(renderer, width) if width else renderer]
    else:
        processors.append(structlog.processors.JSONRenderer())
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    # Libraries would break the format, and their lines can hold addresses and headers.
    logging.basicConfig(handlers=[logging.NullHandler()])
    logging.captureWarnings(capture=True)


def log_patch(service: Service, patch: Patch, *, dry_run: bool) -> None:
    """Logs a patch's changes. Call it at once, so that a killed run leaves a record."""
    log = _log.bind(
        namespace=service.key.namespace, service=service.key.name, cluster=patch.plan.cluster.name
    )
    writer = patch.plan.cluster.last_writer
    for change in patch.changes[: 3 * MOST_GROUPS]:
        log.info(
            "would change" if dry_run else "changed",
            group=change.group,
            field=change.field.value,
            old=change.old,
            new=change.new,
            overrode=writer and writer.manager,
            **patch.plan.provenance_of(change)._asdict(),
        )
    for group in [group for group in patch.plan.groups if group.remove][:MOST_GROUPS]:
        log.info("would remove" if dry_run else "removing", group=group.name, pods=group.remove)
    for group in [group for group in patch.plan.groups if group.drains][:MOST_GROUPS]:
        pods = sorted({drain.pod for drain in group.drains})
        log.info("would drain" if dry_run else "draining", group=group.name, pods=pods)


def log_failures(report: Report) -> None:
    namespaces = defaultdict(list)
    for namespace, message in report.unread.items():
        namespaces[message].append(namespace or "*")
    for message, affected in namespaces.items():
        _log.error("failed", namespaces=sorted(affected), message=message)
    for message in sorted(report.pod_failures):
        _log.warning("pods not read", message=message)
    for message in report.not_found:
        _log.error("not found", message=message)
    for service in report.services:
        for message in service.failures:
            log_failure(message, service.key)


def log_failure(message: str, key: Key | None = None, event: str = "failed") -> None:
    about = {"namespace": key.namespace, "service": key.name} if key else {}
    _log.error(event, **about, message=message)


def log_file_warning(message: str) -> None:
    _log.warning("spec warning", message=message)


def log_offences(offences: Iterable[tuple[ServiceOutcome, list[str]]]) -> None:
    for service, names in offences:
        sentences = [f"It has {', '.join(names)}, which --fail-on names."]
        if UNPROTECTED in names:
            sentences += ["An eviction of a worker would lose requests.", *service.plan.unprotected]
        log_failure(" ".join(sentences), service.key, "fail-on")


def log_push_failure(error: Exception) -> None:
    _log.error("push failed", message=explain(error))


def log_report(report: Report) -> None:
    for service in report.services:
        _log_service(service)
    log_failures(report)


def log_summary(report: Report, **facts: object) -> None:
    states = Counter(service.state for service in report.services)
    _log.info(
        "summary",
        services=len(report.services),
        **{state.replace("-", "_"): states[state] for state in State},
        patches=sum(len(service.applied) for service in report.services),
        findings=sum(len(service.plan.findings) for service in report.services),
        policy=policy_text(report),
        **facts,
    )


def _log_service(service: ServiceOutcome) -> None:
    plan = service.plan
    log = _log.bind(namespace=service.key.namespace, service=service.key.name)
    for message in plan.errors[:MOST_LINES]:
        log.error("invalid", message=message)
    for message in plan.warnings[:MOST_LINES]:
        log.warning("spec warning", message=message)
    for message in plan.skipped[:MOST_LINES]:
        log.info("left alone", message=message)
    for cluster in plan.clusters:
        name = cluster.cluster.name
        for hold in cluster.holds:
            drift = [
                {"group": g.name, "field": f.value, "live": g.target[f], "desired": g.desired[f]}
                for g in groups_shown(cluster)
                for f in g.target.differences(g.desired)
                if g.target[f] != g.wanted[f]
            ]
            log.info(
                "held", cluster=name, reason=hold.reason.value, message=hold.message, drift=drift
            )
        if cluster.cluster.layout.autoscaling:
            log.debug("left alone", cluster=name, message=f"The autoscaler owns {Field.REPLICAS}.")
    for finding in findings_shown(service):
        log.warning(
            "finding", cluster=finding.cluster, kind=finding.kind.value, message=finding.message
        )
    _log_loose_ends(log, service)


def _log_loose_ends(log: FilteringBoundLogger, service: ServiceOutcome) -> None:
    for patch in service.patches:
        if patch.final and patch.cause and patch.plan.only_tidies:
            log.warning("names kept", cluster=patch.plan.cluster.name, message=patch.cause)
    if service.unconfirmed:
        log.warning(
            "unconfirmed",
            message="The patch landed, but the desired counts could not be read again after it. "
            "If they changed meanwhile, the next run applies them.",
        )
    if left_out := omissions(service):
        log.warning(
            "cut",
            message=f"Too many to log and push, so some are left out ({', '.join(left_out)}). "
            f"`raydrift diff {service.key.name} -n {service.key.namespace}` shows everything.",
        )


def _as_plain_text(_logger: WrappedLogger, _method: str, line: EventDict) -> EventDict:
    return {k: printable(v) if isinstance(v, str) else v for k, v in line.items()}


def _wrapping(render: structlog.dev.ConsoleRenderer, width: int) -> Processor:
    import wcwidth

    def wrapped(logger: WrappedLogger, method: str, line: EventDict) -> str:
        text = render(logger, method, line)
        return "\n".join(
            wcwidth.wrap(
                text,
                width,
                subsequent_indent="    ",
                break_long_words=False,
                break_on_hyphens=False,
            )
        )

    return wrapped
