"""`diff -o json`. Keys may be added; none may change its meaning or go."""

from dataclasses import asdict
from datetime import datetime
from typing import Any

from reconciler.model.counts import FIELDS, Counts
from reconciler.model.outcome import Report, ServiceOutcome
from reconciler.model.plan import ClusterPlan, GroupPlan
from reconciler.model.temporary import Expiry
from reconciler.model.workers import WorkerTotals
from reconciler.plan.health import health_of
from reconciler.plan.rollout import new_workers, reset_workers
from reconciler.report.render.policy import policy_text
from reconciler.rules.times import format_time


def diff_json(report: Report, now: datetime) -> dict[str, Any]:
    return {
        "drift": report.drifted,
        "services": [_service(service, now) for service in report.services],
        "errors": sorted({*report.unread.values(), *report.not_found}),
        "policy": policy_text(report),
    }


def _service(service: ServiceOutcome, now: datetime) -> dict[str, Any]:
    plan, health = service.plan, health_of(service.snapshot, now)
    return {
        "namespace": service.key.namespace,
        "name": service.key.name,
        "state": service.state,
        "health": health and health.state,
        "healthMessage": health and health.message,
        "drift": any(cluster.drifted for cluster in plan.clusters),
        "errors": [*service.failures, *plan.errors],
        "warnings": list(plan.warnings),
        "skipped": list(plan.skipped),
        "findings": [
            {"kind": finding.kind, "cluster": finding.cluster, "message": finding.message}
            for finding in plan.findings
        ],
        "clusters": [_cluster(cluster) for cluster in plan.clusters],
        "managed": plan.service.opted_in,
        "installations": [each.name for each in plan.service.installations],
        "pause": next((_expiry(each) for each in plan.expiries if not each.override), None),
        "overrides": [_expiry(each) for each in plan.expiries if each.override],
        "rollout": _rollout(service),
    }


def _expiry(expiry: Expiry) -> dict[str, Any]:
    term, override = expiry.term, expiry.override
    return {
        **({"group": override.group, "replicas": override.replicas} if override else {}),
        "until": format_time(term.until),
        "by": term.by or None,
        "reason": term.reason or None,
        "podsLost": expiry.pods_lost,
    }


def _rollout(service: ServiceOutcome) -> dict[str, Any] | None:
    proposal, new = service.plan.service.proposal, new_workers(service.plan)
    if proposal is None:
        return None
    reset, future = reset_workers(service.plan), service.plan.future
    return {
        "kind": proposal.rollout,
        "mayRoll": proposal.doubt or None,
        "fields": list(proposal.fields),
        "pods": sum(pods for _, pods in new),
        "gpus": _number(sum(pods * group.gpus_per_pod for group, pods in new)),
        "podsReset": sum(pods for _, pods in reset),
        "gpusReset": _number(sum(pods * group.gpus_per_pod for group, pods in reset)),
        "holds": _holds(future) if future else [],
    }


def _cluster(plan: ClusterPlan) -> dict[str, Any]:
    writer = plan.cluster.last_writer
    return {
        "name": plan.cluster.name,
        "role": plan.role,
        "autoscaling": plan.cluster.layout.autoscaling,
        "lastWriter": writer
        and {"manager": writer.manager, "time": writer.time and format_time(writer.time)},
        "holds": _holds(plan),
        "groups": [_group(group) for group in plan.groups],
    }


def _holds(plan: ClusterPlan) -> list[dict[str, str]]:
    return [{"reason": hold.reason, "message": hold.message} for hold in plan.holds]


def _group(group: GroupPlan) -> dict[str, Any]:
    pods, workers = group.observed.pods_gained(group.wanted), group.observed.workers
    return {
        "name": group.name,
        "live": _counts(group.live.counts),
        "desired": dict(group.desired),
        "next": _counts(group.target),
        "driftedFields": group.drift,
        "podChange": pods,
        "gpuChange": _number(pods * group.live.gpus_per_pod),
        "workers": None if workers is None else asdict(WorkerTotals.of(workers)),
        "remove": list(group.remove),
    }


def _number(number: float) -> float:
    return int(number) if float(number).is_integer() else number


def _counts(counts: Counts) -> dict[str, int]:
    return {field: counts[field] for field in FIELDS}
