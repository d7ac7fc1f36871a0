"""One run from start to end: sweep the fleet, then publish what happened."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from reconciler.deadline import Timetable
from reconciler.errors import ExitStatus, explain
from reconciler.model.outcome import Patch, Report
from reconciler.model.plan import Policy
from reconciler.model.snapshot import Service
from reconciler.publish.events import EventRecorder
from reconciler.publish.logs import log_patch, log_push_failure, log_report, log_summary
from reconciler.publish.metrics import publish
from reconciler.publish.pushgateway import Pushgateway
from reconciler.read.fleet import FleetReader
from reconciler.read.survey import Scope
from reconciler.render.metrics import RunFacts
from reconciler.sweep import Effect, sweep


@dataclass(frozen=True, slots=True)
class Run:
    connect: Callable[[], tuple[FleetReader, Scope]]
    policy: Policy
    times: Timetable
    gateway: Pushgateway | None = None
    dry_run: bool = False
    allow_invalid: bool = False

    def execute(self) -> ExitStatus:
        report, events = self._sweep()
        log_report(report)
        if events:
            events.record_problems(report)
        status = report.exit_status(allow_invalid=self.allow_invalid)
        pushed = self.gateway is not None and self._push(report, self.gateway)
        if self.gateway and not pushed:
            status = ExitStatus.FAILED
        if events:
            events.finish()
        seconds = round(self.times.elapsed, 2)
        log_summary(
            report, dry_run=self.dry_run, pushed=pushed, seconds=seconds, exit_status=int(status)
        )
        return status

    def _sweep(self) -> tuple[Report, EventRecorder | None]:
        try:
            reader, scope = self.connect()
        except Exception as error:  # noqa: BLE001 - the metrics must still say that the run failed
            return Report(unread={None: explain(error)}, nothing_read=True), None
        closing = replace(reader.api, deadline=self.times.closing)
        events = None if self.dry_run else EventRecorder(closing)

        def on_patch(service: Service, patch: Patch) -> None:
            log_patch(service, patch, dry_run=self.dry_run)
            if events:
                events.record_patch(service, patch)

        effect = Effect.DRY_RUN if self.dry_run else Effect.WRITE
        return sweep(reader, scope, self.policy, effect, on_patch), events

    def _push(self, report: Report, gateway: Pushgateway) -> bool:
        facts, deadline = RunFacts(time.time(), self.times.elapsed), self.times.push
        try:
            deadline.call(lambda: publish(report, facts, gateway, deadline))
        except Exception as error:  # noqa: BLE001 - the summary must still follow
            log_push_failure(error)
            return False
        return True
