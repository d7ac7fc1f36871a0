"""`raydrift wait`."""

import sys
from dataclasses import replace

import click

from reconciler.base.errors import ExitStatus, OutOfTimeError
from reconciler.cli.access import Access
from reconciler.cli.connection import connect, deadline_for, on_stop_signal
from reconciler.cli.options import DEFAULT_TIMEOUT, ObjectName, access_options
from reconciler.cli.output import say
from reconciler.model.outcome import Report
from reconciler.model.policy import Policy
from reconciler.model.step import Effect
from reconciler.model.strictness import Strictness
from reconciler.report.publish.logs import log_failure, log_failures

# It sees only some services, so it cannot tell whose turn it is to shrink.
_ONLY_LOOKING = Policy(max_shrinks=sys.maxsize, given=frozenset(["max_shrinks"]), may_ask_ray=False)


@click.command(short_help="Wait until services have their workers, and Serve is healthy.")
@click.argument("names", metavar="NAME...", nargs=-1, required=True, type=ObjectName())
@access_options(fleet=True, timeout=600)
def wait(names: tuple[str, ...], access: Access) -> ExitStatus:
    """Wait until the counts are in sync, the workers run, none is surplus and Serve is healthy.

    It only reads. At --timeout it says what is missing, and the exit status is 5.

    \b
    Example:
      raydrift wait llm -n serving --timeout 900
    """
    from reconciler.controller.fleet_pass import one_pass
    from reconciler.controller.waiting import passes_until_ready

    deadline, signals = deadline_for(access), list[str]()

    def stop(reason: str) -> None:
        signals.append(reason)
        deadline.cut(0, reason)

    on_stop_signal(stop)
    reader, scope = connect(access, deadline, names, _ONLY_LOOKING)

    def look() -> Report | None:
        api = replace(reader.api, deadline=deadline.within(DEFAULT_TIMEOUT))
        report = one_pass(replace(reader, api=api), scope, _ONLY_LOOKING, Effect.PLAN)
        return None if report.failed and deadline.remaining <= 0 else report

    report, missing = passes_until_ready(
        look, deadline, lambda service: not service.plan.errors, ends=_unusable
    )
    if report is None or signals:
        raise OutOfTimeError(deadline.reason)
    log_failures(report)
    for service in report.services:
        problems = service.plan.spec_problems
        for message in problems:
            log_failure(message, service.key, event="invalid")
        lines = [*problems, *missing.get(service.key, ())]
        say(f"{service.key} is {'not ready:' if lines else 'ready.'}")
        say(*lines, indent=2)
    return Strictness().exit_status(report, unready=bool(missing))


def _unusable(report: Report) -> bool:
    return report.exit_status(allow_invalid=False) is ExitStatus.INVALID
