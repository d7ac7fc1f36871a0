"""`status`: what each service is doing now, for the table and for JSON alike."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from reconciler.model.condition import Reason
from reconciler.model.outcome import Report, ServiceOutcome, State
from reconciler.model.plan import FindingKind
from reconciler.model.snapshot import Cluster
from reconciler.model.workers import WorkerTotals
from reconciler.report.render.diff_json import diff_json
from reconciler.report.render.policy import why_no_run_comes
from reconciler.report.render.remarks import STATES, Remark

_AS_IN_DIFF = ("namespace", "name", "managed", "errors", "findings", "pause", "overrides")


class Census(NamedTuple):
    """The worker pods of one cluster. None stands for what cannot be known."""

    running: int | None
    desired: int | None
    gpus: float | None  # of those that run


def status_json(report: Report) -> dict[str, Any]:
    """Keys may be added; none may change its meaning or go."""
    diff = diff_json(report)
    services = [
        {key: shown[key] for key in (*_AS_IN_DIFF, "installations")} | _facts(service, report)
        for service, shown in zip(report.services, diff["services"], strict=True)
    ]
    return {"services": services, "errors": diff["errors"]}


def state_of(service: ServiceOutcome) -> str:
    if not service.plan.service.opted_in:
        return "unmanaged"
    # Only a run learns that its patch is refused.
    published = service.snapshot.service.published
    refused = published is not None and published.reason == Reason.PATCH_FAILED
    return STATES[State.FAILED if refused and service.plan.moves else service.state][0]


def census_of(service: ServiceOutcome, cluster: Cluster) -> Census:
    desired, groups = None, cluster.layout.groups
    for plan in (each for each in service.plan.clusters if each.cluster.uid == cluster.uid):
        wanted = {group.name: group.desired_counts for group in plan.groups}
        desired = sum(wanted.get(g.name, g.counts).size * g.pods_per_replica for g in groups)
    if (workers := service.snapshot.workers_of(cluster)) is None:
        return Census(cluster.available_workers, desired, None)
    gpus = sum(
        WorkerTotals.of(each for each in workers if each.group == group.name).running
        * group.gpus_per_pod
        for group in groups
    )
    return Census(WorkerTotals.of(workers).running, desired, gpus)


def remarks_on(service: ServiceOutcome, report: Report) -> Iterator[Remark]:
    """What a row cannot say, and what somebody must act on."""
    plan, published = service.plan, service.snapshot.service.published
    for message in (*service.failures, *plan.spec_problems)[:1]:
        yield Remark("error", message)
    if published and published.reason in {Reason.PATCH_FAILED, Reason.HELD} and plan.moves:
        yield Remark("last run", published.message)
    if why := why_no_run_comes(service, report):
        yield Remark("not covered", why)
    for finding in plan.findings:
        if finding.kind is FindingKind.SERVICE_DISAGREES:
            yield Remark("overruled", finding.message)


def _facts(service: ServiceOutcome, report: Report) -> dict[str, Any]:
    published = service.snapshot.service.published
    return {
        "state": state_of(service),
        "clusters": [
            {"name": cluster.name, "role": role, **census_of(service, cluster)._asdict()}
            for role, cluster in service.snapshot.managed
        ],
        "holds": [{"reason": hold.reason, "message": hold.message} for hold in service.plan.holds],
        "covered": bool(service.plan.service.installations)
        or (None if report.policy_problems else False),
        "condition": published and {"reason": published.reason, "message": published.message},
    }
