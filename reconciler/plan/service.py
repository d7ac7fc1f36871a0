"""Turns one service's snapshot into its plan."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial

from reconciler.base.text import quote
from reconciler.model.counts import Field
from reconciler.model.desired import Provenance, ScaleDown, Spec
from reconciler.model.observed_group import ObservedGroup
from reconciler.model.plan import DRAIN_MARK, Allowance, ClusterPlan, GroupPlan, ServicePlan
from reconciler.model.policy import Policy
from reconciler.model.ray import LeftToTheRun, RayAnswers
from reconciler.model.snapshot import Cluster, Role, Snapshot
from reconciler.model.workers import Worker
from reconciler.plan.checks import layouts_of, spec_errors, spec_warnings, unreadable_records
from reconciler.plan.findings.clusters import find_problems
from reconciler.plan.findings.reverts import find_reverts
from reconciler.plan.findings.serve_need import shortfalls
from reconciler.plan.findings.workers import find_worker_problems
from reconciler.plan.holds.replacing import with_replacing_hold
from reconciler.plan.holds.rules import Circumstances, apply_holds, standstills
from reconciler.plan.overrides.counts import errors_beside_overrides, overridden
from reconciler.plan.overrides.expiry import expiries
from reconciler.plan.overrides.unrecorded import left_as_they_are
from reconciler.plan.rollout import after_rollout
from reconciler.plan.workers.graceful import count_drained, shrink_gracefully, unfinished_drains
from reconciler.plan.workers.ray_view import RayView
from reconciler.plan.workers.removal import name_workers, unnamed_losses
from reconciler.plan.workers.spares import plan_spares, with_replacement


def plan_service(
    snapshot: Snapshot,
    policy: Policy,
    now: datetime,
    allowances: Mapping[str, Allowance],
    ray_answers: RayAnswers | None = None,
) -> ServicePlan:
    """`allowances` is by cluster UID."""
    service, spec = snapshot.service, snapshot.desired
    policy = policy.under(service.installations)
    layouts = layouts_of(snapshot)
    flaws = errors_beside_overrides(snapshot, now)
    if flaws is None:
        flaws = list(spec_errors(spec, layouts))
    errors = (*(flaw.at(spec.origin) for flaw in flaws), *unreadable_records(snapshot))
    warnings = [warning.at(spec.origin) for warning in spec_warnings(spec, layouts)]
    warnings += left_as_they_are(snapshot, now)
    clusters = []
    for role, cluster in () if errors else snapshot.managed:
        desired_plan = compare(snapshot, role, cluster, policy, now)
        unsettled = any(group.live.to_delete or group.replacing for group in desired_plan.groups)
        if not (desired_plan.writes or unsettled):
            clusters.append(desired_plan)
            continue
        mode = _mode(snapshot, cluster, policy)
        ray, answer = None, (ray_answers or {}).get(cluster.uid)
        workers = snapshot.workers_of(cluster) or ()
        if mode is ScaleDown.GRACEFUL and policy.may_ask_ray:
            ray = RayView(workers, answer, now)
        case = Circumstances(service, policy, now, allowances[cluster.uid], workers, ray)
        plan = with_replacing_hold(_within_permit(desired_plan, case), ray)
        if isinstance(answer, LeftToTheRun):
            warnings.append(
                f"This account may not ask Ray which workers of {cluster.name} are idle. The run "
                "will ask Ray, and may take others or wait: it takes no worker that is busy."
            )
        if mode is ScaleDown.IDLE_FIRST:
            warnings += unnamed_losses(plan)
        clusters.append(plan)
    future = None if errors else _plan_after_rollout(snapshot, policy, now)
    warnings += shortfalls(service, clusters, future)
    return ServicePlan(
        service,
        tuple(clusters),
        errors=errors,
        warnings=tuple(warnings),
        skipped=() if errors else tuple(_skipped(snapshot, spec, now)),
        findings=(
            *find_problems(snapshot, spec, now),
            *find_worker_problems(snapshot, now),
            *find_reverts(clusters, now),
        ),
        expiries=expiries(
            service.settings, now, partial(_shrinkable_clusters, snapshot, policy, not errors)
        ),
        future=future,
    )


def _plan_after_rollout(snapshot: Snapshot, policy: Policy, now: datetime) -> ClusterPlan | None:
    if (rolled := after_rollout(snapshot, now)) is None:
        return None
    snapshot, cluster = rolled
    desired_plan = compare(snapshot, Role.PENDING, cluster, policy, now)
    return apply_holds(desired_plan, Circumstances(snapshot.service, policy, now, Allowance()))


def _shrinkable_clusters(
    snapshot: Snapshot, policy: Policy, valid: bool, moment: datetime, group: str | None
) -> Iterator[ClusterPlan]:
    """The clusters that runs may shrink at that moment, however many runs that takes.

    With a `group`, their plans have only that one.
    """
    if group is not None:
        only = frozenset([group])
        policy = replace(policy, groups=only if policy.groups is None else policy.groups & only)
    case = Circumstances(snapshot.service, policy, moment, Allowance())
    may_shrink = valid and 0 not in {policy.max_scale_down, policy.max_shrinks}
    for role, cluster in snapshot.managed if may_shrink else ():
        plan = compare(snapshot, role, cluster, policy, moment)
        if not any(standstills(plan, case)):
            yield plan


def _within_permit(desired_plan: ClusterPlan, case: Circumstances) -> ClusterPlan:
    """Plans as if permitted first, so that --max-shrinks is blamed only if it stops a shrink."""
    permitted = replace(case, allowance=replace(case.allowance, permitted=True))
    plan = _hold_and_choose_workers(desired_plan, permitted)
    if plan.needs_permit and not case.allowance.permitted:
        return replace(_hold_and_choose_workers(desired_plan, case), lacks_permit=True)
    return plan


def _hold_and_choose_workers(desired_plan: ClusterPlan, case: Circumstances) -> ClusterPlan:
    """Applies the holds, and chooses the workers that go."""
    if any(standstills(desired_plan, case)):
        return replace(unfinished_drains(apply_holds(desired_plan, case)), frozen=True)
    if case.ray and not isinstance(case.ray.answer, LeftToTheRun):
        plan = count_drained(plan_spares(desired_plan, case.ray, case.policy.max_workers), case.ray)
        return shrink_gracefully(apply_holds(plan, case), case.ray)
    return name_workers(unfinished_drains(apply_holds(desired_plan, case)))


def compare(
    snapshot: Snapshot, role: Role, cluster: Cluster, policy: Policy, now: datetime
) -> ClusterPlan:
    """The plan before any hold or limit."""
    chooses = _mode(snapshot, cluster, policy) is not ScaleDown.ANY
    desired_by_group = {group.name: group.counts for group in snapshot.desired.groups}
    overrides = overridden(snapshot, cluster, now, policy.groups)
    for name, each in overrides.items():
        desired_by_group[name] = {**desired_by_group.get(name, {}), **each.counts}
    autoscaling, workers = cluster.layout.autoscaling, snapshot.workers_of(cluster)
    pods_created = bool(workers) or cluster.available_workers is not None
    pods_beyond_spec = (
        max(0, (cluster.available_workers or 0) - cluster.layout.pods) if autoscaling else 0
    )
    request, by_group = policy.replacement, _by_group(workers or ())
    groups = []
    for position, live in enumerate(cluster.layout.groups):
        if policy.groups is not None and live.name not in policy.groups:
            continue
        draining = any(name.startswith(DRAIN_MARK) for name in live.to_delete or ())
        recorded = cluster.replacements.get(live.name)
        under_way = draining or recorded or (request and request.pods)
        if (desired := desired_by_group.get(live.name, {} if under_way else None)) is None:
            continue
        if autoscaling:
            desired = {field: n for field, n in desired.items() if field is not Field.REPLICAS}
        target = live.counts.merged(desired) if live.counts.differences(desired) else live.counts
        observed = ObservedGroup(
            live=live,
            position=position,
            autoscaling=autoscaling,
            workers=None if workers is None else tuple(by_group[live.name]),
            pods_created=pods_created,
            pods_beyond_spec=pods_beyond_spec,
            chooses=chooses,
        )
        override = overrides.get(live.name)
        group = GroupPlan(observed=observed, desired=desired, overridden=override, target=target)
        groups.append(with_replacement(group, recorded, request, now) if under_way else group)
    return ClusterPlan(cluster, role, tuple(groups), _provenance(snapshot))


def _by_group(workers: Iterable[Worker]) -> defaultdict[str, list[Worker]]:
    found = defaultdict(list)
    for each in workers:
        found[each.group].append(each)
    return found


def _mode(snapshot: Snapshot, cluster: Cluster, policy: Policy) -> ScaleDown:
    """A replacement is there to lose no request, and only `graceful` can do that."""
    if any(each and each.pods for each in (policy.replacement, *cluster.replacements.values())):
        return ScaleDown.GRACEFUL
    return snapshot.service.settings.scale_down or policy.scale_down


def _provenance(snapshot: Snapshot) -> Provenance:
    service = snapshot.service
    if service.settings.needs_configmap:
        return Provenance(
            f"configmap/{service.settings.configmap}", snapshot.desired.revision or ""
        )
    return Provenance(f"rayservice/{service.key.name}", str(service.generation))


def _skipped(snapshot: Snapshot, spec: Spec, now: datetime) -> Iterator[str]:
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
    known = {group.name for group in service.layout.groups}
    known.update(group.name for _, cluster in snapshot.managed for group in cluster.layout.groups)
    for role, cluster in snapshot.managed:
        absent = known - {group.name for group in cluster.layout.groups}
        for group in spec.groups:
            if group.name in absent:
                yield f"The {role} cluster {cluster.name} has no group {quote(group.name)}."
    yield from _held_back(snapshot, spec, now)


def _held_back(snapshot: Snapshot, spec: Spec, now: datetime) -> Iterator[str]:
    """Names the spec's counts that an override replaces, so that nobody takes them for live."""
    if not snapshot.service.settings.overrides:
        return
    for _, cluster in snapshot.managed[:1]:
        overrides = overridden(snapshot, cluster, now)
        for group in spec.groups:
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
