"""What one pass writes on RayServices: the condition `WorkersInSync`, and Events."""

from dataclasses import replace
from functools import partial

import structlog

from reconciler.base.text import plural
from reconciler.kube.api import Api
from reconciler.kube.rejections import RefusedError
from reconciler.kube.resources import SERVICE_STATUS, Json
from reconciler.model.condition import TYPE, Condition, Reason
from reconciler.model.outcome import Report, ServiceOutcome
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Service
from reconciler.report.publish.events import HELD, EventRecorder
from reconciler.report.publish.outbox import Outbox
from reconciler.report.render.condition import condition_of, hold_text, new_holds
from reconciler.rules.times import format_time

_log = structlog.get_logger()


class Recorder:
    def __init__(self, api: Api, *, hook: bool) -> None:
        self.events = EventRecorder(api)
        self._api = replace(api, attempts=2)
        self._hook = hook
        self._outbox = Outbox(api.deadline)
        self._forbidden: dict[str, RefusedError] = {}  # by namespace

    def write_conditions(self, report: Report, policy: Policy) -> None:
        """Writes each condition that has changed, in the background."""
        if policy.groups is not None:  # a verdict on some groups would hide the others' drift
            return
        for outcome in report.services:
            service = outcome.snapshot.service
            if outcome.compared and not outcome.gone and _should_write(service, policy):
                new = condition_of(outcome)
                if new != service.published:
                    # So that bad news never waits behind a thousand services that are fine.
                    tenant = service.key.namespace, new.reason == Reason.IN_SYNC
                    self._outbox.send(tenant, partial(self._write, outcome, new))

    def finish(self) -> None:
        errors = self._outbox.finish()
        # A hook's account may have no permission to write the condition.
        expected = set(map(str, self._forbidden.values())) if self._hook else set()
        if errors := [error for error in errors if error not in expected]:
            message = f"{plural(len(errors), 'condition')} not written. {errors[0]}"
            _log.warning("conditions lost", message=message)
        self.events.finish()  # last, since writing a condition may record an Event

    def _write(self, outcome: ServiceOutcome, new: Condition) -> None:
        service = outcome.snapshot.service
        if refusal := self._forbidden.get(service.key.namespace):
            raise refusal
        try:
            self._api.apply(SERVICE_STATUS, service.key, self._manifest(service, new))
        except RefusedError as error:
            if error.status == 403:
                self._forbidden[service.key.namespace] = error
            raise
        # The condition is the only memory of a hold, so without it each run would repeat the Event.
        for hold in new_holds(outcome):
            self.events.record(service, HELD, hold_text(hold))

    def _manifest(self, service: Service, new: Condition) -> Json:
        old = service.published
        since = old.since if old and old.status == new.status else format_time(self._api.now())
        condition = {
            "type": TYPE,
            "status": new.status,
            "reason": new.reason,
            "message": new.message,
            "observedGeneration": new.generation,
            "lastTransitionTime": since,
        }
        return {
            "apiVersion": "ray.io/v1",
            "kind": "RayService",
            "metadata": {"name": service.key.name, "uid": service.uid},
            "status": {"conditions": [condition]},
        }


def _should_write(service: Service, policy: Policy) -> bool:
    """Whether this run should write the service's condition.

    Where only a hook runs, nothing would renew the condition. A run that only observes would
    overwrite what the run that patches has written.
    """
    managers = service.installations
    renewed = not managers or any(each.scheduled for each in managers)
    return service.has_conditions and renewed and not policy.under(managers).observe
