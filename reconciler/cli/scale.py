"""`raydrift scale`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from reconciler.base.deadline import Deadline, Timetable
from reconciler.base.errors import ExitStatus, InvalidError, OutOfTimeError, RaydriftError
from reconciler.base.text import quote
from reconciler.cli.access import Access
from reconciler.cli.connection import begin_writing, connect, times_for_annotating
from reconciler.cli.options import ServiceName, access_options, limit_options, option
from reconciler.cli.output import print_table, say
from reconciler.cli.term import end_of, for_option, reason_option
from reconciler.model.counts import MAX_COUNT
from reconciler.model.outcome import Report, ServiceOutcome
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Key, Service
from reconciler.model.step import Effect
from reconciler.model.temporary import Override, Term
from reconciler.plan.runs import why_no_run_mends
from reconciler.plan.scale_effects import scale_warnings
from reconciler.plan.scaling import plan_scale
from reconciler.report.publish.logs import log_failures
from reconciler.report.render.policy import policy_text
from reconciler.report.render.scale import how_it_ends, lost_meanwhile, scale_results
from reconciler.report.render.terms import override_text
from reconciler.rules.annotations import OVERRIDE
from reconciler.spec.temporary import write_overrides

if TYPE_CHECKING:
    from reconciler.observe.fleet import FleetReader
    from reconciler.observe.scope import Scope


def _sizes(
    _context: click.Context, _option: click.Parameter, given: tuple[str, ...]
) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for text in given:
        match = re.fullmatch(r"(.+)=(0|[1-9][0-9]{0,9})", text, re.DOTALL)
        if match is None or int(match[2]) > MAX_COUNT:
            raise click.BadParameter(f"{quote(text)} is not a group and a size, such as gpu=6.")
        if match[1] in sizes:
            raise click.BadParameter(f"group {quote(match[1])} is given twice.")
        sizes[match[1]] = int(match[2])
    return sizes


@click.command(short_help="Give groups another size for a while, at once.")
@click.argument("name", type=ServiceName())
@click.argument("sizes", metavar="GROUP=N...", nargs=-1, required=True, callback=_sizes)
@for_option
@reason_option
@access_options(fleet=False, logs="warning")  # its prose says what the log would
@limit_options
@option("--dry-run", is_flag=True, help="Print the plan, and store nothing.")
def scale(  # noqa: PLR0913 - one argument for each group of options
    *,
    name: str,
    sizes: dict[str, int],
    duration: timedelta,
    reason: str,
    access: Access,
    policy: Policy,
    dry_run: bool,
) -> ExitStatus:
    """Override the replicas of worker groups for a while, and apply that at once.

    Bounds widen to admit N. Under autoscaling, N is the minimum. Runs keep the size through a roll,
    and take it back at the end. `raydrift resume` ends it sooner.

    It obeys the mode and the limits of the installation that manages the service, and refuses a
    size above its maxWorkers. The exit status is 5 if the override is stored but held back.

    \b
    Example:
      raydrift scale llm gpu=6 -n serving --for 2h --reason INC-1
    """
    from reconciler.act.annotate import who_am_i
    from reconciler.observe.unlabelled import not_found

    times, answers = times_for_annotating(access)
    reader, scope = connect(access, times.work, [name], policy, counts_on_runs=True)
    namespace, _, name = name.rpartition("/")
    key = Key(namespace or str(scope.namespaces[0]), name)
    if (found := times.work.call(lambda: reader.service(key))) is None:
        raise InvalidError(*not_found(reader, scope, ()))
    term = Term(end_of(duration, reader.api.now()), who_am_i(reader.api), reason)
    policy = replace(policy, groups=frozenset(sizes))  # other drift is left to the CronJob
    scaling = _Scaling(reader, scope, policy, sizes, term)
    return scaling.preview(found) if dry_run else scaling.carry_out(found, times, answers)


@dataclass(frozen=True, slots=True)
class _Scaling:
    reader: "FleetReader"
    scope: "Scope"
    policy: Policy
    sizes: Mapping[str, int]
    term: Term
    _plans: list[ServiceOutcome] = field(default_factory=list)  # one for each try to store it

    def preview(self, service: Service) -> ExitStatus:
        from reconciler.controller.fleet_pass import one_pass
        from reconciler.controller.quotas import with_quota_warnings
        from reconciler.observe.preview import ScaledReader

        api = self.reader.api
        plan = api.deadline.call(lambda: self._plan(service)).plan
        reader = self.reader.as_preview(ScaledReader, overrides=plan.service.settings.overrides)
        report = with_quota_warnings(api, one_pass(reader, self.scope, self.policy, Effect.PLAN))
        print_table(report, api.now(), scale_warnings(plan, self.sizes))
        self._say_what_is_replaced(service, "would replace")
        say("Nothing was stored.")
        log_failures(report)
        return report.exit_status(allow_invalid=False)

    def carry_out(self, found: Service, times: Timetable, answers: Deadline) -> ExitStatus:
        from reconciler.controller.run import logged_pass
        from reconciler.report.publish.events import OVERRIDDEN, EventRecorder

        begin_writing()
        service, warnings = self._store(found, answers)
        warnings += scale_warnings(self._plans[-1].plan, self.sizes)
        key = service.key
        texts = [override_text(Override(group, n, self.term)) for group, n in self.sizes.items()]
        events = EventRecorder(replace(self.reader.api, deadline=times.closing))
        events.record(service, OVERRIDDEN, f"Overrode {', and '.join(texts)}.")
        say(*(f"{key}: stored the override of {text}." for text in texts))
        self._say_what_is_replaced(service, "replaces")
        report = logged_pass(self.reader, self.scope, self.policy, events)
        log_failures(report)
        if report.unread:
            say("It is not applied yet. That is left to a run.", indent=2)
        for outcome in report.services:
            warnings += (*lost_meanwhile(self._plans[0].snapshot, outcome), *outcome.plan.warnings)
            lines = [*scale_results(outcome, self.sizes), *(f"warning: {w}" for w in warnings)]
            say(*lines, indent=2)
        say(f"Policy: {policy_text(report)}.")
        say(*how_it_ends(key, self.term, why_no_run_mends(service, report.policy_problems)))
        events.finish()
        return self._exit_status(report)

    def _plan(self, service: Service) -> ServiceOutcome:
        snapshot = self.reader.snapshot_of(service)
        return plan_scale(snapshot, self.sizes, self.term, self.policy, self.reader.api.now())

    def _store(self, found: Service, answers: Deadline) -> tuple[Service, list[str]]:
        """Stores the overrides. Returns the service as it was just before, and quota warnings."""
        from reconciler.act.annotate import IN_DOUBT, Annotations, annotate
        from reconciler.controller.quotas import with_quota_warnings

        warnings: list[str] = []

        def stored(service: Service) -> Annotations:
            planned = self._plan(service)
            (checked,) = with_quota_warnings(self.reader.api, Report((planned,))).services
            warnings[:] = checked.plan.warnings[len(planned.plan.warnings) :]
            self.reader.api.deadline.check()
            self._plans.append(planned)
            return {OVERRIDE: write_overrides(planned.plan.service.settings.overrides)}

        try:
            service = answers.call(lambda: annotate(self.reader.until(answers), found, stored))
        except OutOfTimeError as error:
            outcome = IN_DOUBT if self._plans else "Nothing was stored."
            raise RaydriftError(f"{error} {outcome}") from None
        return service, warnings

    def _say_what_is_replaced(self, service: Service, verb: str) -> None:
        for old in service.settings.overrides_at(self.reader.api.now()):
            if old.group in self.sizes:
                say(f"{service.key}: this {verb} the override of {override_text(old)}.")

    def _exit_status(self, report: Report) -> ExitStatus:
        if report.failed:
            return ExitStatus.FAILED
        if report.not_found or any(outcome.plan.errors for outcome in report.services):
            return ExitStatus.INVALID
        clusters = [plan for outcome in report.services for plan in outcome.plan.clusters]
        nowhere = clusters and set(self.sizes) - {g.name for plan in clusters for g in plan.groups}
        foreign = any(outcome.foreign_clusters for outcome in report.services)
        return ExitStatus.UNMET if report.drifted or nowhere or foreign else ExitStatus.OK
