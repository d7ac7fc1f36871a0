"""Turns one service's snapshot into its plan."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from reconciler.base.text import quote
from reconciler.model.desired import ScaleDown
from reconciler.model.plan import Allowance, ClusterPlan, ServicePlan
from reconciler.model.policy import Policy
from reconciler.model.ray import LeftToTheRun, RayAnswers
from reconciler.model.snapshot import Role, Snapshot
from reconciler.plan.checks import layouts_of, spec_warnings, unreadable_records
from reconciler.plan.circumstances import Circumstances
from reconciler.plan.cluster import plan_cluster
from reconciler.plan.expiry import expiries
from reconciler.plan.findings.clusters import find_problems
from reconciler.plan.findings.reverts import find_reverts
from reconciler.plan.findings.serve_need import shortfalls
from reconciler.plan.findings.workers import find_worker_problems
from reconciler.plan.holds.draining import why_replicas_are_unknown
from reconciler.plan.overrides.counts import errors_outside_overrides, overridden
from reconciler.plan.overrides.unrecorded import unrestored_counts
from reconciler.plan.rollout import after_rollout

_SEES_NO_PODS = (
    "Set the chart's scaleDown to graceful or idle-first: with `any` a run may not list Pods, "
    "so it sees no eviction."
)


def plan_service(
    snapshot: Snapshot,
    policy: Policy,
    now: datetime,
    allowances: Mapping[str, Allowance],
    ray_answers: RayAnswers | None = None,
) -> ServicePlan:
    """Plans each managed cluster, and adds the service's errors, warnings and findings."""
    # `allowances` and `ray_answers` are by cluster UID.
    service, spec = snapshot.service, snapshot.desired
    policy = policy.under(service.installations)
    layouts = layouts_of(snapshot)
    flaws = errors_outside_overrides(snapshot, layouts, now)
    errors = (*(flaw.at(spec.origin) for flaw in flaws), *unreadable_records(snapshot))
    warnings = [warning.at(spec.origin) for warning in spec_warnings(spec, layouts)]
    warnings += unrestored_counts(snapshot, now)
    clusters = []
    for role, cluster in () if errors else snapshot.managed:
        answer = (ray_answers or {}).get(cluster.uid)
        case = Circumstances(snapshot, role, cluster, policy, now, allowances[cluster.uid], answer)
        plan = plan_cluster(case)
        if isinstance(answer, LeftToTheRun):
            warnings.append(
                f"This account may not ask Ray which workers of {cluster.name} are idle. The run "
                "will ask Ray, and may take others or wait: it takes no worker that is busy."
            )
        if case.mode is ScaleDown.IDLE_FIRST:
            warnings += _unnamed_losses(plan)
        clusters.append(plan)
    future = None if errors else _plan_after_rollout(snapshot, policy, now)
    warnings += shortfalls(service, clusters, future)
    return ServicePlan(
        service,
        tuple(clusters),
        errors=errors,
        warnings=tuple(warnings),
        skipped=() if errors else tuple(_skipped(snapshot, now)),
        findings=(
            *find_problems(snapshot, spec, now),
            *find_worker_problems(snapshot, now),
            *find_reverts(clusters, now),
        ),
        unprotected=service.unprotected + (_SEES_NO_PODS,) * (policy.scale_down is ScaleDown.ANY),
        expiries=expiries(snapshot, policy, now, is_valid=not errors),
        future=future,
    )


def _plan_after_rollout(snapshot: Snapshot, policy: Policy, now: datetime) -> ClusterPlan | None:
    if (rolled := after_rollout(snapshot, now)) is None:
        return None
    snapshot, cluster = rolled
    without_ray = replace(policy, may_ask_ray=False)
    return plan_cluster(Circumstances(snapshot, Role.PENDING, cluster, without_ray, now))


def _skipped(snapshot: Snapshot, now: datetime) -> Iterator[str]:
    service = snapshot.service
    if service.deleting:
        yield "The service is being deleted."
        return
    if service.refusal and not service.named:
        yield "The service has no cluster, and KubeRay will make none."
    elif not service.named:
        yield "The service's status names no cluster yet."
    for role, name in service.named:
        cluster = snapshot.cluster(name)
        if cluster is None:
            yield f"The {role} cluster {quote(name)} does not exist yet."
        elif cluster.deleting:
            yield f"The {role} cluster {name} is being deleted."
    known = {group.name for layout in snapshot.layouts for group in layout.groups}
    for role, cluster in snapshot.managed:
        absent = known - {group.name for group in cluster.layout.groups}
        for group in snapshot.desired.groups:
            if group.name in absent:
                yield f"The {role} cluster {cluster.name} has no group {quote(group.name)}."
    yield from _overridden_counts(snapshot, now)


def _overridden_counts(snapshot: Snapshot, now: datetime) -> Iterator[str]:
    """Names the spec's counts that an override replaces, so that nobody thinks they apply."""
    if not snapshot.service.settings.overrides:
        return
    for _, cluster in snapshot.managed[:1]:
        overrides = overridden(snapshot, cluster, now)
        for group in snapshot.desired.groups:
            if (override := overrides.get(group.name)) is None:
                continue
            waiting = (
                f"{f} {n}" for f, n in group.counts.items() if override.counts.get(f, n) != n
            )
            if counts := " and ".join(waiting):
                yield (
                    f"The spec gives group {quote(group.name)} {counts}, which is held back by "
                    f"its override until {override.provenance.revision}."
                )


def _unnamed_losses(plan: ClusterPlan) -> Iterator[str]:
    """Warns of each shrink in which KubeRay, and not raydrift, chooses the workers that go."""
    for group in () if plan.cluster.layout.autoscaling else plan.groups:
        shrinks = group.observed.replicas_gained(group.target) < 0
        if shrinks and (why := why_replicas_are_unknown(group.observed)):
            yield (
                f"KubeRay chooses which workers of group {quote(group.name)} leave RayCluster "
                f"{plan.cluster.name}, and may take busy ones, because {why}."
            )
