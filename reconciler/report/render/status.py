"""`status`: what each service is doing now, for the table and for JSON alike."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from reconciler.base.text import some_of
from reconciler.model.condition import Reason
from reconciler.model.health import Health, HealthState
from reconciler.model.outcome import Report, ServiceOutcome, State
from reconciler.model.plan import FindingKind
from reconciler.model.snapshot import Cluster
from reconciler.model.workers import WorkerTotals
from reconciler.plan.health import health_of
from reconciler.plan.runs import why_none_is_scheduled
from reconciler.report.render.diff_json import diff_json
from reconciler.report.render.remarks import STATES, Remark

_AS_IN_DIFF = (
    *("namespace", "name", "managed", "health", "healthMessage"),
    *("errors", "findings", "pause", "overrides", "installations"),
)
_OVERRULED = "overruled"
_EXPLAINED = {
    FindingKind.REVERTED: "reverted",
    FindingKind.NOTHING_MANAGED: "nothing-managed",
    FindingKind.FOREIGN_CLUSTER: "foreign-cluster",
    FindingKind.SERVICE_DISAGREES: _OVERRULED,
}
# Healths and STATEs. A service stands where the worse of its two does.
_WORST_FIRST = (
    *("down", "stuck", "degraded", "failed", "invalid", "held", "drifted"),
    *("deleting", "starting", "no-cluster", "rolling", "suspended"),
)
_WORD = re.compile(r"[a-z0-9]+(?:[-.][a-z0-9]+)*")  # such as the name of an object


class Standing(NamedTuple):
    """A service with its STATE and its HEALTH."""

    outcome: ServiceOutcome
    state: str
    health: Health | None


class Census(NamedTuple):
    """The worker pods of one cluster. None stands for what cannot be known."""

    running: int | None
    desired: int | None
    gpus: float | None  # of those that run


def status_json(report: Report, now: datetime) -> dict[str, Any]:
    """Builds `status -o json`. Keys may be added; none may change its meaning or go."""
    diff = diff_json(report, now)
    services = [
        {key: shown[key] for key in _AS_IN_DIFF} | _facts(service, report)
        for service, shown in zip(report.services, diff["services"], strict=True)
    ]
    return {"services": services, "errors": diff["errors"]}


def worst_first(report: Report, now: datetime) -> list[Standing]:
    """Sorts the services by the worse of their state and health, and then by name."""

    def place(standing: Standing) -> tuple[int, bool]:
        words = {standing.state, standing.health and standing.health.state}
        worst = next((n for n, word in enumerate(_WORST_FIRST) if word in words), len(_WORST_FIRST))
        return worst, not standing.outcome.plan.findings

    found = (Standing(s, state_of(s), health_of(s.snapshot, now)) for s in report.services)
    return sorted(found, key=place)


def state_of(service: ServiceOutcome) -> str:
    if not service.plan.service.opted_in:
        return "unmanaged"
    state, published = service.state, service.snapshot.service.published
    if any(finding.kind is FindingKind.REVERTED for finding in service.plan.findings):
        # The patches land, so the counts are right just after each run.
        state = State.PATCHED if state is State.IN_SYNC else state
    elif published and published.reason == Reason.PATCH_FAILED and service.plan.moves:
        state = State.FAILED  # only a run learns that its patch is refused
    return STATES[state][0]


def census_of(service: ServiceOutcome, cluster: Cluster) -> Census:
    desired, groups = None, cluster.layout.groups
    for plan in (each for each in service.plan.clusters if each.cluster.uid == cluster.uid):
        desired = cluster.layout.with_counts({g.name: g.desired_counts for g in plan.groups}).pods
    if (workers := service.snapshot.workers_of(cluster)) is None:
        return Census(cluster.available_workers, desired, None)
    gpus = sum(
        WorkerTotals.of(each for each in workers if each.group == group.name).running
        * group.gpus_per_pod
        for group in groups
    )
    return Census(WorkerTotals.of(each for each in workers if each.group).running, desired, gpus)


def remarks(report: Report, now: datetime) -> Iterator[str]:
    """Gives the lines below the table. What holds for several services is said once."""
    alike: dict[tuple[str, str], tuple[Remark, list[str]]] = {}
    for standing in worst_first(report, now):
        for remark in _remarks_on(standing, report):
            # The cure of an overruled service is the same whatever its counts.
            gist = "" if remark.label == _OVERRULED else _without_names(remark, standing.outcome)
            _, keys = alike.setdefault((remark.label, gist), (remark, []))
            keys.append(str(standing.outcome.key))
    for remark, keys in alike.values():
        first, *others = dict.fromkeys(keys)
        likewise = f" Likewise: {some_of(others, ', ')}." if others else ""
        yield f"{first}: {remark.label}: {remark.message}{likewise}"


def _remarks_on(standing: Standing, report: Report) -> Iterator[Remark]:
    """Yields what a service's row has no room for, and what somebody must act on."""
    service, health = standing.outcome, standing.health
    plan, published = service.plan, service.snapshot.service.published
    if health and health.causes and health.state is not HealthState.HEALTHY:
        yield Remark(health.state, health.message)
    if plan.service.deleting:
        return
    for message in (*service.failures, *plan.spec_problems)[:1]:
        yield Remark("error", message)
    found = [Remark(_EXPLAINED[f.kind], f.message) for f in plan.findings if f.kind in _EXPLAINED]
    yield from found
    told = published and published.reason in {Reason.PATCH_FAILED, Reason.HELD} and plan.moves
    if published and told and all(each.message != published.message for each in found):
        yield Remark("last run", published.message)
    if why := why_none_is_scheduled(plan.service, report.policy_problems):
        yield Remark("no run" if plan.service.installations else "not covered", why)


def _without_names(remark: Remark, service: ServiceOutcome) -> str:
    """Blanks the names of the service's own objects, so that its remark can match another's."""
    own = service.snapshot.service
    names = {*own.key, own.settings.configmap, *(name for _, name in own.named)}
    return _WORD.sub(lambda word: "" if word[0] in names else word[0], remark.message)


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
