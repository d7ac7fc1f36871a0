"""`raydrift replace`."""

import dataclasses
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

import click

from reconciler.base.deadline import RunClock
from reconciler.base.errors import ExitStatus, InvalidError, OutOfTimeError
from reconciler.base.text import plural, some_of
from reconciler.cli.access import Access
from reconciler.cli.connection import RUN_AGAIN, begin_writing, connect, on_stop_signal, started
from reconciler.cli.options import (
    DEFAULT_TIMEOUT,
    ObjectName,
    ServiceName,
    access_options,
    limit_options,
    not_blank,
    option,
)
from reconciler.cli.output import print_table, say
from reconciler.model.outcome import Report, ServiceOutcome
from reconciler.model.policy import Policy
from reconciler.model.replacement import DEFAULT_MAX_SURGE, MOST_SURGE, Replacement
from reconciler.model.step import Effect
from reconciler.model.strictness import Strictness
from reconciler.model.workers import Worker
from reconciler.plan.replacing import (
    Selection,
    lacking_for_replacement,
    runs_could_strand_a_spare,
    workers_of,
)
from reconciler.plan.runs import why_no_run_mends
from reconciler.report.publish.logs import log_failures
from reconciler.report.render.policy import policy_text
from reconciler.rules.times import format_time

if TYPE_CHECKING:
    from reconciler.observe.fleet import FleetReader
    from reconciler.observe.scope import Scope

_LEAST_TIME = timedelta(hours=1)  # for runs to carry on, however short the command's own wait
_MOST_TIME = timedelta(days=365)


@click.command(short_help="Have new workers take over from old ones.")
@click.argument("name", type=ServiceName())
@click.argument("pods", metavar="[POD]...", nargs=-1, type=ObjectName())
@click.option("--group", callback=not_blank, help="The workers of this group.")
@click.option("--node", type=ObjectName(), help="The workers on this node. Cordon it first.")
@option(
    "--max-surge",
    type=click.IntRange(1, MOST_SURGE),
    metavar="N",
    default=DEFAULT_MAX_SURGE,
    show_default=True,
    help="Extra replicas that a group may have while its workers are replaced.",
)
@access_options(fleet=False, timeout=3600)
@limit_options
@option("--dry-run", is_flag=True, help="Print the first step, and change nothing.")
def replace(  # noqa: PLR0913 - one argument for each option
    *,
    name: str,
    pods: tuple[str, ...],
    group: str | None,
    node: str | None,
    max_surge: int,
    access: Access,
    policy: Policy,
    dry_run: bool,
) -> ExitStatus:
    """Have new worker pods take over from these. A spare comes first if the work needs one.

    An old worker goes only once it is empty, and then the counts are the desired ones again. A
    worker stays if Serve would cut its requests, and the hold gives the timeout to set. If this
    command stops, the CronJob carries on. The exit status is 5 if some workers are left.

    \b
    Example:
      raydrift replace llm llm-x7k2p-gpu-worker-8hq4n -n serving
      raydrift replace llm --node gpu-node-3 -n serving
    """
    from reconciler.controller.fleet_pass import one_pass
    from reconciler.controller.run import Run

    if not (pods or group or node):
        raise click.UsageError("Say which workers: name their pods, or give --group or --node.")
    clock = RunClock(started(), DEFAULT_TIMEOUT, access.timeout, pushes=False)
    on_stop_signal(clock.stop, RUN_AGAIN)
    reader, scope = connect(access, clock.times.work, [name], policy, counts_on_runs=True)
    report = one_pass(reader, scope, dataclasses.replace(policy, may_ask_ray=False), Effect.PLAN)
    if status := _refusal_status(report):
        return status
    (before,) = report.services
    if not (old := Selection(pods, group, node).among(before.snapshot)):
        say(f"{before.key} has no such worker, so there is nothing to replace.")
        return ExitStatus.OK
    time_given = timedelta(seconds=min(access.timeout, _MOST_TIME.total_seconds()))
    until = reader.api.now().replace(microsecond=0) + max(time_given, _LEAST_TIME)
    request = Replacement(frozenset(worker.name for worker in old), until, max_surge)
    groups = frozenset(worker.group for worker in old)  # other drift is left to the CronJob
    policy = dataclasses.replace(policy, replacement=request, groups=groups)
    allows_no_spare = runs_could_strand_a_spare(before.snapshot)
    ended = _preview(reader, scope, policy, dry_run=dry_run, allows_no_spare=allows_no_spare)
    if ended is not None:
        return ended
    if allows_no_spare:  # nor may a spare come later
        policy = dataclasses.replace(policy, replacement=dataclasses.replace(request, max_surge=0))
    if clock.stopped:
        raise OutOfTimeError(f"{clock.stopped} Nothing was changed.")
    begin_writing()
    say(f"{before.key}: replacing {some_of(sorted(request.pods), ', ')}.")
    run = Run(lambda _deadline: (reader, scope), policy, clock, Strictness())
    lacks = partial(lacking_for_replacement, pods=request.pods)
    report, _ = run.passes(reader, scope, clock.wait or clock.times.work, lacks)
    status = _print_result(report, request, old, node)
    if clock.stopped and status is ExitStatus.UNMET:
        raise OutOfTimeError(clock.stopped)
    return status


def _refusal_status(report: Report) -> ExitStatus:
    log_failures(report)
    for service in report.services:
        if service.plan.errors:
            raise InvalidError(
                "Nothing was changed, because no run patches an invalid service. "
                f"{service.plan.errors[0]}."
            )
    if report.failed:
        return ExitStatus.FAILED
    if causes := [cause for service in report.services for cause in service.foreign_clusters]:
        say(*causes, "Nothing was changed.")
        return ExitStatus.UNMET
    return ExitStatus.INVALID if report.not_found else ExitStatus.OK


def _preview(
    reader: "FleetReader", scope: "Scope", policy: Policy, *, dry_run: bool, allows_no_spare: bool
) -> ExitStatus | None:
    """Ends a dry run or a blocked replacement with its plan and a status. None means go ahead."""
    from reconciler.controller.fleet_pass import one_pass

    asks_ray = dry_run or allows_no_spare
    report = one_pass(reader, scope, dataclasses.replace(policy, may_ask_ray=asks_ray), Effect.PLAN)
    plans = [plan for service in report.services for plan in service.plan.clusters]
    records = (record for plan in plans if plan.moves for record in plan.replacements.values())
    strands = allows_no_spare and any(record.added for record in records)
    if not (dry_run or strands or any(plan.frozen for plan in plans)):
        return None
    print_table(report, reader.api.now())
    if strands:
        say(
            "This takes a spare. If this command stopped, the CronJob could not take the spare "
            "back, since with scaleDown `any` it may not list Pods. Set the chart's scaleDown to "
            "graceful or idle-first, or first add an idle worker with `raydrift scale`."
        )
    say("Nothing was changed.")
    return _refusal_status(report) or (ExitStatus.OK if dry_run else ExitStatus.UNMET)


def _print_result(
    report: Report, request: Replacement, old: list[Worker], node: str | None
) -> ExitStatus:
    log_failures(report)
    done = False
    for outcome in report.services:
        if missing := [*outcome.plan.errors, *lacking_for_replacement(outcome, request.pods)]:
            say(f"{outcome.key}: the replacement has not ended.")
            say(*missing, indent=2)
        else:
            done = True
            say(f"{outcome.key}: replaced {plural(len(old), 'worker')}.")
        if any(cluster.replacements for _, cluster in outcome.snapshot.managed):
            say(_who_carries_on(outcome, report, request))
        back = sorted(each.name for each in workers_of(outcome.snapshot) if each.node == node)
        if done and back:
            say(f"warning: {some_of(back, ', ')} now run on {node}; cordon it to keep them off.")
    say(f"Policy: {policy_text(report)}.")
    if report.failed or not report.services:
        return ExitStatus.FAILED
    return ExitStatus.OK if done else ExitStatus.UNMET


def _who_carries_on(outcome: ServiceOutcome, report: Report, request: Replacement) -> str:
    if why := why_no_run_mends(outcome.plan.service, report.policy_problems):
        return (
            "warning: Only a run ends the replacement and takes a spare back, and no run will. "
            f"{why} Or repeat this command."
        )
    return f"Runs carry it on, and begin no drain after {format_time(request.until)}."
