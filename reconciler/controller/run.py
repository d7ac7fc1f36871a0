"""One run from start to end: sweep the fleet, then publish what happened."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from reconciler.base.deadline import Deadline, RunClock
from reconciler.base.errors import ExitStatus, explain
from reconciler.controller.budget import Ledger
from reconciler.controller.fleet_pass import Effect, sweep
from reconciler.controller.waiting import Missing, take_turns
from reconciler.model.outcome import Patch, Report
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Service
from reconciler.model.strictness import Strictness
from reconciler.observe.fleet import FleetReader
from reconciler.observe.survey import Scope
from reconciler.plan.readiness import is_left_alone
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
        report, missing, events = self._work()
        log_report(report)
        log_unready(missing)
        log_offences(self.strictness.offences(report))
        if events:
            events.record_problems(report)
        status = self.strictness.exit_status(report, unready=bool(missing))
        if self.clock.wait and self.clock.stopped:
            log_failure(self.clock.stopped)
            status = ExitStatus.FAILED
        pushed = self.gateway is not None and self._push(report, self.gateway)
        if self.gateway and not (pushed or self.allow_push_failure):
            status = ExitStatus.FAILED
        if events:
            events.finish()
        seconds = round(self.clock.elapsed, 2)
        log_summary(
            report, dry_run=self.dry_run, pushed=pushed, seconds=seconds, exit_status=int(status)
        )
        return status

    def _work(self) -> tuple[Report, Missing, EventRecorder | None]:
        times = self.clock.times
        try:
            reader, scope = self.connect(times.work)
        except Exception as error:  # noqa: BLE001 - the metrics must still say that the run failed
            return Report(unread={None: explain(error)}, nothing_read=True), {}, None
        missing: Missing = {}
        if self.clock.wait:
            report, missing = self._sweep_and_wait(reader, scope, self.clock.wait)
            times = self.clock.renew()
        events = (
            None if self.dry_run else EventRecorder(replace(reader.api, deadline=times.closing))
        )
        if not self.clock.wait:
            report = sweep_aloud(reader, scope, self.policy, events)
        return report, missing, events

    def _sweep_and_wait(
        self, reader: FleetReader, scope: Scope, until: Deadline
    ) -> tuple[Report, Missing]:
        ledger = Ledger()

        def one_pass() -> Report:
            times = self.clock.renew()
            events = EventRecorder(replace(reader.api, deadline=times.closing))
            policy = replace(self.policy, spent=ledger.spent(time.monotonic()))
            working = replace(reader, api=replace(reader.api, deadline=times.work))
            report = sweep_aloud(working, scope, policy, events)
            ledger.add(report, time.monotonic())
            events.finish()
            return report

        report, missing = take_turns(one_pass, until, lambda service: not is_left_alone(service))
        return ledger.with_earlier_patches(report or Report()), missing

    def _push(self, report: Report, gateway: Pushgateway) -> bool:
        facts, deadline = RunFacts(time.time(), self.clock.elapsed), self.clock.times.push
        try:
            deadline.call(lambda: publish(report, facts, gateway, deadline))
        except Exception as error:  # noqa: BLE001 - the summary must still follow
            log_push_failure(error)
            return False
        return True


def sweep_aloud(
    reader: FleetReader, scope: Scope, policy: Policy, events: EventRecorder | None
) -> Report:
    """A pass that logs each patch as it lands. With no recorder of Events it is a dry run."""

    def on_patch(service: Service, patch: Patch) -> None:
        log_patch(service, patch, dry_run=events is None)
        if events:
            events.record_patch(service, patch)

    return sweep(reader, scope, policy, Effect.WRITE if events else Effect.DRY_RUN, on_patch)
