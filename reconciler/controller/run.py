"""One run from start to end: its passes over the fleet, and then the report."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

from reconciler.base.deadline import Deadline, RunClock, Timetable
from reconciler.base.errors import ExitStatus, explain
from reconciler.controller.fleet_pass import one_pass
from reconciler.controller.hook import as_a_hook_sees, record_releases
from reconciler.controller.shrink_permits import Shrink, ShrinkPermits
from reconciler.controller.waiting import Look, Missing, judge, passes_until_ready
from reconciler.model.outcome import Patch, Report, ServiceOutcome
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Key, Service
from reconciler.model.step import Effect
from reconciler.model.strictness import Strictness
from reconciler.observe.fleet import FleetReader
from reconciler.observe.installations import InstallationFinder
from reconciler.observe.scope import Scope
from reconciler.plan.readiness import is_left_alone, lacking
from reconciler.plan.release import lacking_for_release
from reconciler.report.publish.events import EventRecorder
from reconciler.report.publish.logs import (
    log_failure,
    log_offences,
    log_patch,
    log_push_failure,
    log_report,
    log_summary,
)
from reconciler.report.publish.metrics import publish
from reconciler.report.publish.progress import log_unready
from reconciler.report.publish.pushgateway import Pushgateway
from reconciler.report.publish.recorder import Recorder
from reconciler.report.render.metrics import RunFacts


@dataclass(frozen=True, slots=True)
class Run:
    connect: Callable[[Deadline], tuple[FleetReader, Scope]]
    policy: Policy
    clock: RunClock
    strictness: Strictness
    gateway: Pushgateway | None = None
    dry_run: bool = False
    allow_push_failure: bool = False

    def execute(self) -> ExitStatus:
        report, missing, recorder = self._work()
        log_report(report)
        log_unready(missing)
        log_offences(self.strictness.offences(report))
        if recorder:
            recorder.events.record_problems(report)
        status = self.strictness.exit_status(report, unready=bool(missing))
        if self.clock.wait and self.clock.stopped:
            log_failure(self.clock.stopped)
            status = ExitStatus.FAILED
        pushed = self.gateway is not None and self._push(report, self.gateway)
        if self.gateway and not (pushed or self.allow_push_failure):
            status = ExitStatus.FAILED
        if recorder:
            recorder.finish()
        seconds = round(self.clock.elapsed, 2)
        log_summary(
            report, dry_run=self.dry_run, pushed=pushed, seconds=seconds, exit_status=int(status)
        )
        return status

    def _work(self) -> tuple[Report, Missing, Recorder | None]:
        times = self.clock.times
        try:
            reader, scope = self.connect(times.work)
        except Exception as error:  # noqa: BLE001 - the metrics must still say that the run failed
            return Report(unread={None: explain(error)}, nothing_read=True), {}, None
        if self.clock.wait:
            if self.policy.is_hook:  # it must learn whether a CronJob carries on
                reader = replace(reader, finder=reader.finder or InstallationFinder())
            lacks = lacking_for_release if self.policy.is_hook else lacking
            report, missing = self.passes(reader, scope, self.clock.wait, lacks)
            times = self.clock.renew()
            if self.policy.is_hook and not (missing or report.failed):
                record_releases(replace(reader.api, deadline=times.work), report)
            return report, missing, self._recorder(reader, times)
        # A run that is monitored also repeats, so what a stale list hides is found a minute later.
        reader = replace(reader, from_cache=self.gateway is not None)
        if self.dry_run:
            return self._for_hook(logged_pass(reader, scope, self.policy, None), reader), {}, None
        recorder = self._recorder(reader, times)
        report = logged_pass(reader, scope, self.policy, recorder.events)
        recorder.write_conditions(report, self.policy)
        return self._for_hook(report, reader), {}, recorder

    def passes(
        self,
        reader: FleetReader,
        scope: Scope,
        until: Deadline,
        lacks: Callable[[ServiceOutcome], list[str]],
    ) -> tuple[Report, Missing]:
        """Repeats passes until no service `lacks` anything, or until the deadline."""
        shrinks: list[Shrink] = []
        applied: defaultdict[Key, list[Patch]] = defaultdict(list)

        def next_pass() -> Look | None:
            times = self.clock.renew()
            shrink_permits = ShrinkPermits(self.policy, shrinks, time.monotonic())
            recorder = self._recorder(reader, times)
            working = reader.until(times.work)
            report = logged_pass(working, scope, self.policy, recorder.events, shrink_permits)
            if self.clock.stopped and applied and not report.services:
                return None  # the signal came before it had read any, so the last pass stands
            recorder.write_conditions(report, self.policy)
            shrinks[:] = shrink_permits.shrinks(report.services, time.monotonic())
            for service in report.services:
                applied[service.key] += service.applied
            report = self._for_hook(report, reader)
            awaited = (each for each in report.services if not is_left_alone(each))
            judged = judge(working.api, awaited, lacks)
            recorder.finish()
            return Look(report, judged)

        last, missing = passes_until_ready(next_pass, until)
        return _with_earlier_patches(last or Report(), applied), missing

    def _recorder(self, reader: FleetReader, times: Timetable) -> Recorder:
        return Recorder(replace(reader.api, deadline=times.closing), hook=self.policy.is_hook)

    def _for_hook(self, report: Report, reader: FleetReader) -> Report:
        return as_a_hook_sees(report, reader.api.now()) if self.policy.is_hook else report

    def _push(self, report: Report, gateway: Pushgateway) -> bool:
        facts, deadline = RunFacts(time.time(), self.clock.elapsed), self.clock.times.push
        try:
            deadline.call(lambda: publish(report, facts, gateway, deadline))
        except Exception as error:  # noqa: BLE001 - the summary must still follow
            log_push_failure(error)
            return False
        return True


def _with_earlier_patches(last: Report, applied: defaultdict[Key, list[Patch]]) -> Report:
    """Adds the earlier passes' patches to the last report, so that it covers the whole run."""
    services = []
    for service in last.services:
        earlier = (each for each in applied[service.key] if each not in service.patches)
        services.append(replace(service, patches=(*earlier, *service.patches)))
    return replace(last, services=tuple(services))


def logged_pass(
    reader: FleetReader,
    scope: Scope,
    policy: Policy,
    events: EventRecorder | None,
    shrink_permits: ShrinkPermits | None = None,
) -> Report:
    """Makes one pass, and logs each patch as it lands. Without `events` it is a dry run."""

    def on_patch(service: Service, patch: Patch) -> None:
        log_patch(service, patch, dry_run=events is None)
        if events:
            events.record_patch(service, patch)

    effect = Effect.WRITE if events else Effect.DRY_RUN
    return one_pass(reader, scope, policy, effect, shrink_permits=shrink_permits, on_patch=on_patch)
