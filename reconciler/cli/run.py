"""`raydrift run`."""

import re
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click
import structlog

from reconciler.cli.connection import connect, deadline_for, on_stop_signal, started
from reconciler.cli.options import ObjectName, Target, option, policy_options, target_options
from reconciler.deadline import Deadline
from reconciler.errors import ExitStatus, explain
from reconciler.model.plan import Policy
from reconciler.model.report import Patch, Report
from reconciler.model.snapshot import Service
from reconciler.report.logs import log_patch, log_report, log_summary

if TYPE_CHECKING:
    from reconciler.report.pushgateway import Pushgateway

_PUSH_SHARE = 0.2  # of --timeout, kept back for the push
_SECONDS_AFTER_SIGNAL = 20  # inside a pod's default grace period of 30
_FILE = {"type": click.Path(path_type=Path, readable=False), "metavar": "FILE"}


def _installation(_context: click.Context, _option: click.Parameter, name: str) -> str:
    if not re.fullmatch(r'[^"\\]+', name) or not name.isprintable():
        raise click.BadParameter("give a name without quotes, backslashes or control characters.")
    return name


@click.command(short_help="Patch the drift, once.")
@click.argument("names", metavar="[NAME]...", nargs=-1, type=ObjectName())
@target_options(fleet=True)
@option("--dry-run", is_flag=True, help="Have the API server check each patch; write nothing.")
@policy_options
@option("--pushgateway", metavar="URL", help="Push metrics here, unless a NAME is given.")
@option(
    "--installation",
    metavar="NAME",
    default="default",
    callback=_installation,
    show_default=True,
    help="Tells this installation's metrics from others'.",
)
@option("--pushgateway-username", "username", help="For basic authentication.")
@option("--pushgateway-password-file", "password_file", **_FILE, help="Its password.")
@option("--pushgateway-token-file", "token_file", **_FILE, help="A bearer token.")
@option("--pushgateway-ca-file", "ca_file", **_FILE, help="The CA of its certificate.")
def run(  # noqa: PLR0913 - one argument for each group of options
    *,
    names: tuple[str, ...],
    target: Target,
    policy: Policy,
    dry_run: bool,
    allow_invalid: bool,
    pushgateway: str | None,
    installation: str,
    username: str | None,
    **files: Path | None,
) -> ExitStatus:
    """Patch the worker counts of managed RayServices' clusters to the desired ones, once.

    Every option can also be set as RAYDRIFT_<OPTION>, such as RAYDRIFT_MAX_SCALE_DOWN=1.

    \b
    Example:
      raydrift run -n serving --pushgateway http://localhost:9091
    """
    wants_push = bool(pushgateway) and not names and not dry_run
    margin = min(0.5, target.timeout * 0.05)  # to log the summary and exit
    grace = min(1.0, target.timeout * 0.05)  # for patches on their way
    reserve = margin + grace + (target.timeout * _PUSH_SHARE if wants_push else 0)
    work = deadline_for(target, reserve, grace)
    push = Deadline(
        started() + target.timeout - margin,
        "The Pushgateway did not take the metrics in time; check it, or raise --timeout.",
    )

    def stop(reason: str) -> None:
        work.cut(0, reason)
        push.cut(_SECONDS_AFTER_SIGNAL, reason)

    on_stop_signal(stop)
    from reconciler.report.pushgateway import Pushgateway

    gateway = Pushgateway(pushgateway, installation, username, **files) if pushgateway else None
    report = _reconcile(target, names, policy, work, dry_run=dry_run)
    status = report.exit_status(allow_invalid=allow_invalid)
    pushed = False
    if gateway and wants_push:
        pushed = _push(report, gateway, push)
        status = status if pushed else ExitStatus.FAILED
    seconds = round(time.monotonic() - started(), 2)
    log_summary(report, dry_run=dry_run, pushed=pushed, seconds=seconds, exit_status=int(status))
    return status


def _reconcile(
    target: Target, names: tuple[str, ...], policy: Policy, deadline: Deadline, *, dry_run: bool
) -> Report:
    from reconciler.apply.gate import Gate
    from reconciler.report.events import EventRecorder
    from reconciler.sweep import Scope, sweep

    try:
        fleet, namespaces = connect(target, deadline)
    except Exception as error:  # noqa: BLE001 - the metrics must still say that the run failed
        report = Report(unread={None: explain(error)}, blind=True)
        log_report(report)
        return report
    events = None if dry_run else EventRecorder(fleet.api)

    def on_patch(service: Service, patch: Patch) -> None:
        log_patch(service, patch, dry_run=dry_run)
        if events:
            events.record_patch(service, patch)

    gate = Gate(fleet, policy, dry_run=dry_run)
    report = sweep(fleet, gate, Scope(namespaces, frozenset(names)), on_patch)
    log_report(report)
    if events:
        events.finish(report)
    return report


def _push(report: Report, gateway: "Pushgateway", deadline: Deadline) -> bool:
    from reconciler.report.metrics import RunFacts
    from reconciler.report.publish import publish

    facts = RunFacts(finished=time.time(), duration=time.monotonic() - started())
    try:
        deadline.call(lambda: publish(report, facts, gateway, deadline))
    except Exception as error:  # noqa: BLE001 - the summary must still follow
        structlog.get_logger().error("push failed", message=explain(error))
        return False
    return True
