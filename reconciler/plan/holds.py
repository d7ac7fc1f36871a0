"""Drift that is deliberately left. Each rule narrows a cluster's plan and says why."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from reconciler.model.counts import Counts
from reconciler.model.desired import Mode
from reconciler.model.plan import Allowance, ClusterPlan, GroupPlan, Hold, HoldReason, Policy
from reconciler.model.snapshot import Role, Service
from reconciler.model.workers import Phase, Worker
from reconciler.plan.limits import step_down, workers_over_limit
from reconciler.plan.removal import replicas_of
from reconciler.plan.standing import RayView, Standing
from reconciler.spec.annotations import MODE, format_time
from reconciler.text import plural, quote, some_of


@dataclass(frozen=True, slots=True)
class Circumstances:
    service: Service
    policy: Policy
    now: datetime
    allowance: Allowance
    ray: RayView | None = None  # only in `graceful`


def apply_holds(plan: ClusterPlan, case: Circumstances) -> ClusterPlan:
    if not plan.moves:
        return plan
    if holds := tuple(standstills(plan, case)):
        return replace(_retarget(plan, _stay), holds=holds)
    for rule in (
        _suspended_groups,
        _incremental,
        _legacy_pending,
        _reshaped,
        _growth_first,
        _scale_down,
        _worker_limit,
    ):
        plan = rule(plan, case)
    if any(g.replicas_gained(g.target) < -max(g.drained, _credit(g, case)) for g in plan.groups):
        return replace(plan, needs_permit=True)
    return plan


def standstills(plan: ClusterPlan, case: Circumstances) -> Iterator[Hold]:
    """Reasons to leave the whole cluster as it is."""
    service, cluster, settings = case.service, plan.cluster, case.service.settings
    if not service.opted_in:
        yield Hold(
            HoldReason.UNMANAGED,
            "The service has not opted in, so no run patches it. To manage it, start with "
            f"`raydrift adopt {service.key.name} -n {service.key.namespace}`.",
        )
    elif case.policy.observe:
        yield Hold(HoldReason.OBSERVE, "This run only observes. Drop --observe to patch.")
    elif settings.mode is Mode.OBSERVE:
        yield Hold(HoldReason.OBSERVE, f"The service is only observed. Remove {MODE} to patch.")
    if settings.paused_until and case.now < settings.paused_until:
        only = " --only pause" if settings.overrides_at(case.now) else ""  # or both would end
        yield Hold(
            HoldReason.PAUSED,
            f"Paused until {format_time(settings.paused_until)}. To end it sooner, run "
            f"`raydrift resume {service.key.name} -n {service.key.namespace}{only}`.",
        )
    if service.suspended or cluster.suspended:
        yield Hold(
            HoldReason.SUSPENDED,
            f"The {'service' if service.suspended else 'cluster'} is suspended. "
            "Unset its spec.suspend, and the counts follow.",
        )
    queue = cluster.queue if service.queue is None else service.queue
    if queue is not None and settings.mode is not Mode.ENFORCE:
        yield Hold(
            HoldReason.KUEUE,
            f"A patch would bypass the quota of Kueue queue {quote(queue)}. Change the counts "
            f"through Kueue. {MODE}=enforce overrides this, but before Kueue 0.17 a patch then "
            "deletes every pod of the cluster, the head too.",
        )
    if manager := service.other_manager or cluster.other_manager:
        yield Hold(
            HoldReason.MANAGED_ELSEWHERE,
            f"spec.managedBy names {quote(manager)}. Change the counts through that controller.",
        )


def _suspended_groups(plan: ClusterPlan, _case: Circumstances) -> ClusterPlan:
    names = [quote(group.name) for group in plan.groups if group.live.suspend and group.moves]
    return _hold(
        plan,
        lambda group: _stay(group) if group.live.suspend else group.target,
        HoldReason.SUSPENDED,
        f"Group {', '.join(names)} is suspended. Unset its suspend, and the counts follow.",
    )


def _incremental(plan: ClusterPlan, case: Circumstances) -> ClusterPlan:
    if not (case.service.incremental and len(case.service.named) == 2):
        return plan

    def only_a_higher_maximum(group: GroupPlan) -> Counts:
        live, maximum = group.live.counts, group.target.maximum
        raised = maximum > live.maximum and maximum >= live.minimum
        return replace(live, maximum=maximum) if raised else live

    return _hold(
        plan,
        only_a_higher_maximum,
        HoldReason.INCREMENTAL_UPGRADE,
        "An incremental upgrade is under way, so only a higher maxReplicas is applied. "
        "Let it finish, and the rest follows.",
    )


def _legacy_pending(plan: ClusterPlan, _case: Circumstances) -> ClusterPlan:
    bounds_move = any(
        replace(group.target, replicas=0) != replace(group.live.counts, replicas=0)
        for group in plan.groups
    )
    if plan.role is not Role.PENDING or plan.cluster.operator_version or not bounds_move:
        return plan
    return _hold(
        plan,
        _stay,
        HoldReason.LEGACY_PENDING,
        "KubeRay before 1.2 recreates a pending cluster whose bounds change. "
        "Wait until it is active, or upgrade KubeRay.",
    )


def _reshaped(plan: ClusterPlan, case: Circumstances) -> ClusterPlan:
    service = case.service
    names = [
        group.name
        for group in plan.groups
        if group.shrinks and (wanted := service.layout.group(group.name))
        if not group.live.has_shape_of(wanted)
    ]
    if not names:
        return plan
    if len(service.named) == 2 and plan.role is Role.ACTIVE:
        advice = "Let the roll finish: the new cluster gets them."
    elif service.rolls:
        advice = "They are for the next cluster. If KubeRay starts none, restore the old shape."
    else:
        advice = "Rolls are off (upgradeStrategy None): turn them on, or restore the old shape."
    return _hold(
        plan,
        lambda group: _stay(group) if group.name in names else group.target,
        HoldReason.RESHAPED,
        f"Group {some_of([*map(quote, names)], ', ')} has other pod resources or numOfHosts than "
        f"in the RayService, so the lower counts are not meant for it. {advice}",
    )


def _growth_first(plan: ClusterPlan, case: Circumstances) -> ClusterPlan:
    if case.ray is None or not plan.shrinks or any(g.workers is None for g in plan.groups):
        return plan
    targets = {group.name: group.target for group in plan.groups}
    ray = case.ray
    up = Counter(each.group for each in ray.workers if ray.is_up(each))
    coming = {
        group.name: f"group {quote(group.name)} has {up[group.name]} of {plural(pods, 'worker')}"
        for group in plan.cluster.layout.groups
        if up[group.name]
        < (pods := targets.get(group.name, group.counts).size * group.pods_per_replica)
    }

    def never_started(worker: Worker) -> bool:
        """Until Ray has been asked, the step is allowed, so that it will be asked."""
        no_node = ray.answer is None or ray.standing(worker) is Standing.GONE
        return worker.phase is Phase.PENDING and not worker.started and no_node

    def only_the_empty(group: GroupPlan) -> Counts:
        """Pods that never started hold nothing, and may be what keeps the others Pending."""
        if not set(coming) - {group.name}:
            return group.target
        pending = sum(all(map(never_started, replica)) for replica in replicas_of(group) or ())
        return step_down(group, group.drained + pending)

    return _hold(
        plan,
        only_the_empty,
        HoldReason.WAITING_FOR_WORKERS,
        f"Nothing shrinks until the rest is up, and {some_of([*coming.values()])} in Ray. Wait, "
        f"or look at `kubectl get pods -n {plan.cluster.key.namespace} "
        f"-l ray.io/cluster={plan.cluster.name}`.",
    )


def _scale_down(plan: ClusterPlan, case: Circumstances) -> ClusterPlan:
    policy, allowance = case.policy, case.allowance
    most = policy.max_scale_down if allowance.permitted else 0
    if most is None or not plan.shrinks:
        return plan
    if policy.max_scale_down == 0 or policy.max_shrinks == 0:
        option = "--max-shrinks" if policy.max_shrinks == 0 else "--max-scale-down"
        message = f"{option} 0 forbids losing workers. Raise it, or scale down by hand."
    elif allowance.permitted:
        message = (
            f"A group loses at most {plural(most, 'replica')} a run. "
            "Wait for later runs, or raise --max-scale-down."
        )
    else:
        message = (
            f"At most {plural(policy.max_shrinks, 'cluster')} may lose workers in a run. "
            "Wait for later runs, or raise --max-shrinks."
        )
    limited = _hold(
        plan,
        lambda group: step_down(group, max(group.drained, most + _credit(group, case))),
        HoldReason.SCALE_DOWN_LIMIT,
        message,
    )
    return replace(limited, lacks_permit=limited is not plan and not allowance.permitted)


def _worker_limit(plan: ClusterPlan, case: Circumstances) -> ClusterPlan:
    limit = case.policy.max_workers
    if limit is None or (workers := workers_over_limit(plan, limit)) is None:
        return plan
    # All of it: a move between groups must not lose the old workers without gaining the new.
    return _hold(
        plan,
        _stay,
        HoldReason.WORKER_LIMIT,
        f"The patch would allow {workers} worker pods, above --max-workers {limit}. "
        "Lower the desired counts, or raise the limit.",
    )


def _credit(group: GroupPlan, case: Circumstances) -> int:
    return group.free_to_lose(case.allowance.gained.get(group.name, 0))


def _stay(group: GroupPlan) -> Counts:
    return group.live.counts


def _retarget(plan: ClusterPlan, target: Callable[[GroupPlan], Counts]) -> ClusterPlan:
    return replace(plan, groups=tuple(replace(g, target=target(g)) for g in plan.groups))


def _hold(
    plan: ClusterPlan, target: Callable[[GroupPlan], Counts], reason: HoldReason, message: str
) -> ClusterPlan:
    """The hold is recorded only if it keeps something back."""
    if all(target(group) == group.target for group in plan.groups):
        return plan
    return replace(_retarget(plan, target), holds=(*plan.holds, Hold(reason, message)))
