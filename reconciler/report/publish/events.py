"""Events on the RayService."""

import hashlib
from dataclasses import replace
from datetime import datetime

import structlog

from reconciler.base.text import plural, printable, quote, shorten
from reconciler.kube.api import Api
from reconciler.kube.rejections import RefusedError
from reconciler.kube.resources import EVENTS, Json
from reconciler.model.outcome import Patch, Report, Result
from reconciler.model.snapshot import Service
from reconciler.report.publish.outbox import AT_ONCE, Outbox
from reconciler.rules.annotations import FIELD_MANAGER
from reconciler.rules.times import format_time

CORRECTED = "DriftCorrected"
DRAINING = "WorkersDraining"
HELD = "DriftHeld"
FAILED = "DriftCorrectionFailed"
INVALID = "InvalidDesiredSpec"
PAUSED = "Paused"
OVERRIDDEN = "Overridden"
RESUMED = "Resumed"
_WARNINGS = (FAILED, INVALID)

_LONGEST_MESSAGE = 1000

_log = structlog.get_logger()


class EventRecorder:
    def __init__(self, api: Api, at_once: int = AT_ONCE) -> None:
        self._api = replace(api, attempts=2)
        self._outbox = Outbox(api.deadline, at_once)

    def record(self, service: Service, reason: str, message: str, detail: str = "") -> None:
        """Records an Event in the background. Those that differ only in `detail` are repeats."""
        detail = shorten(detail, _LONGEST_MESSAGE // 2)
        message = shorten(message, _LONGEST_MESSAGE - len(detail))
        event = _event(service, reason, message, detail, self._api.now())
        # By type too, so that a warning never waits behind a thousand corrections.
        tenant = service.key.namespace, event["type"]
        self._outbox.send(tenant, lambda: self._send(event))

    def record_patch(self, service: Service, patch: Patch) -> None:
        if patch.result is not Result.APPLIED:
            return
        plan, where = patch.plan, f"RayCluster {patch.plan.cluster.name}"
        changes = ", ".join(f"{quote(c.group)} {c.field} {c.old} -> {c.new}" for c in patch.changes)
        pods = ", ".join(name for group in plan.groups for name in group.remove)
        if done := "; ".join(filter(None, [changes, pods and f"removes {pods}"])):
            self.record(service, CORRECTED, f"{where}: {done}", _origin(patch))
        if drained := sorted({drain.pod for drain in plan.drains}):
            self.record(service, DRAINING, f"{where}: drains {', '.join(drained)}")

    def record_problems(self, report: Report) -> None:
        # Services that were not reached come last: there may be many, and they say the least.
        for service in sorted(report.services, key=lambda each: each.error is not None):
            if problems := service.plan.spec_problems:
                self.record(service.plan.service, INVALID, " | ".join(problems[:5]))
            if service.failures and service.compared:
                self.record(service.plan.service, FAILED, " ".join(service.failures))

    def finish(self) -> None:
        if errors := self._outbox.finish():
            _log.warning(
                "events lost", message=f"{plural(len(errors), 'Event')} not recorded. {errors[0]}"
            )

    def _send(self, event: Json) -> None:
        namespace, name = event["metadata"]["namespace"], event["metadata"]["name"]
        try:
            self._api.create(EVENTS, namespace, event)
        except RefusedError as error:
            if error.reason != "AlreadyExists":
                raise
            # The first patch's reply holds the count, which spares the permission to get Events.
            latest = {key: event[key] for key in ("lastTimestamp", "message")}
            count = self._api.merge(EVENTS, (namespace, name), latest).get("count", 1)
            self._api.merge(EVENTS, (namespace, name), {"count": count + 1})


def _origin(patch: Patch) -> str:
    sources = dict.fromkeys(map(patch.plan.provenance_of, patch.changes))
    origin = ", ".join(f"{each.source} at revision {each.revision}" for each in sources)
    writer = patch.plan.cluster.last_writer
    overrode = f"overrode {printable(writer.manager)}, " if writer else ""
    return f" ({overrode}from {origin})" if sources else ""


def _event(service: Service, reason: str, message: str, detail: str, moment: datetime) -> Json:
    """Builds an Event. A repeat gets the same name, so that repeats share one object."""
    identity = f"{service.uid} {reason} {'' if reason in _WARNINGS else message}"
    suffix = hashlib.sha256(identity.encode()).hexdigest()[:16]
    now = format_time(moment)
    namespace, name = service.key
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"namespace": namespace, "name": f"{name[:200].rstrip('.-')}.{suffix}"},
        "involvedObject": {
            "apiVersion": "ray.io/v1",
            "kind": "RayService",
            "namespace": namespace,
            "name": name,
            "uid": service.uid,
        },
        "type": "Warning" if reason in _WARNINGS else "Normal",
        "reason": reason,
        "message": message + detail,
        "source": {"component": FIELD_MANAGER},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
