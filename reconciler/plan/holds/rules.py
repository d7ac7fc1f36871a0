"""Drift that is deliberately left. Each rule narrows a cluster's plan and says why."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from reconciler.base.text import plural, printable, quote, some_of
from reconciler.model.counts import Counts
from reconciler.model.layout import Group
from reconciler.model.plan import Allowance, ClusterPlan, GroupPlan, Hold, HoldReason
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Cluster, Role, Service
from reconciler.model.workers import Phase, Worker
from reconciler.plan.limits import step_down, workers_over_limit
from reconciler.plan.workers.ray_view import Activity, RayView
from reconciler.plan.workers.removal import replicas_of
from reconciler.rules.creation import Progress, has_given_up, pods_to_come
from reconciler.rules.holds import moves_bounds, only_a_higher_maximum, standstill_reasons
from reconciler.rules.shape import is_reshaped
from reconciler.rules.times import is_in_force
from reconciler.spec.annotations import MODE, format_time

ANOTHER_SHAPE = "other resources, claims, start parameters, scheduling or numOfHosts"


@dataclass(frozen=True, slots=True)
class Circumstances:
    service: Service
    policy: Policy
    now: datetime
    allowance: Allowance
    workers: tuple[Worker, ...] = ()  # of the whole cluster
    ray: RayView | None = None  # only in `graceful`


def apply_holds(plan: ClusterPlan, case: Circumstances) -> ClusterPlan:
    if not (plan.moves or plan.replaces):
        return plan
    if holds := tuple(standstills(plan, case)):
        return replace(_retarget(plan, _stay), holds=holds)
    for rule in (
        _suspended_groups,
        _incremental,
        _legacy_pending,
        _reshaped,
        _stalled,
        _still_creating,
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
    service, settings = case.service, case.service.settings
    if not service.opted_in:
        yield Hold(
            HoldReason.UNMANAGED,
            "The service has not opted in, so no run patches it. To manage it, start with "
            f"`raydrift adopt {service.key.name} -n {service.key.namespace}`.",
        )
    names = standstill_reasons(
        service,
        plan.cluster,
        observing=case.policy.observe,
        mode=settings.mode,
        paused=is_in_force(settings.paused_until, case.now),
    )
    for reason in map(HoldReason, names):
        if service.opted_in or reason is not HoldReason.OBSERVE:
            yield Hold(reason, _explain_standstill(reason, plan.cluster, case))


def _explain_standstill(reason: HoldReason, cluster: Cluster, case: Circumstances) -> str:
    service, settings = case.service, case.service.settings
    if reason is HoldReason.OBSERVE:
        return _explain_observing(case)
    if reason is HoldReason.PAUSED and settings.paused_until:
        only = " --only pause" if settings.overrides_at(case.now) else ""  # or both would end
        return (
            f"Paused until {format_time(settings.paused_until)}. To end it sooner, run "
            f"`raydrift resume {service.key.name} -n {service.key.namespace}{only}`."
        )
    if reason is HoldReason.SUSPENDED:
        return (
            f"The {'service' if service.suspended else 'cluster'} is suspended. "
            "Unset its spec.suspend, and the counts follow."
        )
    if reason is HoldReason.KUEUE:
        queue = service.queue or cluster.queue or ""
        return (
            f"A patch would bypass the quota of Kueue queue {quote(queue)}. Change the counts "
            f"through Kueue. {MODE}=enforce overrides this, but before Kueue 0.17 a patch then "
            "deletes every pod of the cluster, the head too."
        )
    manager = service.other_manager or cluster.other_manager or ""
    return f"spec.managedBy names {quote(manager)}. Change the counts through that controller."


def _explain_observing(case: Circumstances) -> str:
    installations = case.service.installations
    if not case.policy.observe:
        return f"The service is only observed. Remove {MODE} to patch."
    if installations and "observe" not in case.policy.given:
        return (
            f"Installation {printable(installations[0].name)} only observes. Turn its "
            "`observe` off, or patch once with `raydrift run --no-observe`."
        )
    return "This run only observes. Drop --observe to patch."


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
    return _hold(
        plan,
        lambda group: only_a_higher_maximum(group.live.counts, group.target),
        HoldReason.INCREMENTAL_UPGRADE,
        "An incremental upgrade is under way, so only a higher maxReplicas is applied. "
        "Let it finish, and the rest follows.",
        passing=True,
    )


def _legacy_pending(plan: ClusterPlan, _case: Circumstances) -> ClusterPlan:
    bounds_move = any(moves_bounds(group.live.counts, group.target) for group in plan.groups)
    if plan.role is not Role.PENDING or plan.cluster.operator_version or not bounds_move:
        return plan
    return _hold(
        plan,
        _stay,
        HoldReason.LEGACY_PENDING,
        "KubeRay before 1.2 recreates a pending cluster whose bounds change. "
        "Wait until it is active, or upgrade KubeRay.",
        passing=True,
    )


def _reshaped(plan: ClusterPlan, case: Circumstances) -> ClusterPlan:
    service = case.service
    has_successor = (len(service.named) == 2 or service.rolls_out) and plan.role is Role.ACTIVE
    names = [
        group.name
        for group in plan.groups
        if group.shrinks and (wanted := service.layout.group(group.name))
        if is_reshaped(group.live, wanted, rolls=service.rolls, has_successor=has_successor)
    ]
    if not names:
        return plan
    if has_successor:
        advice = "Let the roll finish: the new cluster gets them."
    elif service.rolls:
        advice = "They are for the next cluster. If KubeRay starts none, restore the old shape."
    else:
        advice = "Rolls are off (upgradeStrategy None): turn them on, or restore the old shape."

    def only_its_spares_go(group: GroupPlan) -> Counts:
        return step_down(group, group.spares) if group.spares else _stay(group)

    return _hold(
        plan,
        lambda group: only_its_spares_go(group) if group.name in names else group.target,
        HoldReason.RESHAPED,
        f"Group {some_of([*map(quote, names)], ', ')} has {ANOTHER_SHAPE} than in the RayService, "
        f"so the lower counts are not meant for it. {advice}",
        passing=has_successor,
    )


def _stalled(plan: ClusterPlan, case: Circumstances) -> ClusterPlan:
    """From 1.6, bounds that are out of order stop KubeRay for the whole cluster."""
    layout = plan.cluster.layout
    mends = any(not group.live.counts.in_order and group.moves for group in plan.groups)
    if case.ray is None or layout.autoscaling or not mends:
        return plan
    moving = {group.name: group for group in plan.groups if group.moves}
    named = {name for group in layout.groups for name in group.to_delete or ()}
    pods = Counter(w.group for w in case.workers if not w.ending and w.name not in named)

    def room(group: Group) -> int:
        """A shrink may be held at the live count, and then leaves the surplus as it is."""
        move = moving.get(group.name)
        return (move.target if move and not move.lowers else group.counts).size

    exposed = [
        quote(group.name)
        for group in layout.groups
        if group.counts.in_order or group.name not in moving
        if pods[group.name] > room(group) * group.pods_per_replica
    ]
    return _hold(
        plan,
        _stay if exposed else lambda group: group.target,
        HoldReason.WORKERS_BUSY,
        f"Once the bounds are in order, KubeRay would choose which surplus workers of group "
        f"{some_of(exposed, ', ')} go. First raise its live replicas to those that run.",
    )


def _still_creating(plan: ClusterPlan, case: Circumstances) -> ClusterPlan:
    at_risk = {
        group.name: f"{plural(missing, 'pod')} of group {quote(group.name)}"
        for group in plan.groups
        if group.chooses and group.lowers and not group.autoscaling
        if (missing := _pods_to_come(group)) > 0
        if any(worker.runs_ray for worker in group.staying)
    }
    if not at_risk or has_given_up(_progress(plan.cluster), case.workers, case.now):
        return plan
    return _hold(
        plan,
        lambda group: _stay(group) if group.name in at_risk else group.target,
        HoldReason.WAITING_FOR_WORKERS,
        f"KubeRay may still be creating {some_of([*at_risk.values()])}. With a lower count it "
        "would then choose which to delete, so the count falls once it has finished or failed.",
        passing=True,
    )


def _pods_to_come(group: GroupPlan) -> int:
    live = group.live
    return pods_to_come(
        live.counts, live.pods_per_replica, group.workers or (), live.to_delete or ()
    )


def _progress(cluster: Cluster) -> Progress:
    written = (cluster.last_writer and cluster.last_writer.time) or cluster.created
    return Progress(written, cluster.failure, cluster.reports_failures, cluster.status_time)


def _growth_first(plan: ClusterPlan, case: Circumstances) -> ClusterPlan:
    if case.ray is None or not plan.shrinks or any(g.workers is None for g in plan.groups):
        return plan
    targets = {group.name: group.target for group in plan.groups}
    ray = case.ray
    # The growth may be waiting for the very quota that the shrink gives back.
    grows = any(group.replicas_gained(group.target) > 0 for group in plan.groups)
    blocked = any(_pods_to_come(group) > 0 for group in plan.groups)
    if blocked and not grows and has_given_up(_progress(plan.cluster), case.workers, case.now):
        return plan

    def wanted(group: Group) -> int:
        """What the autoscaler asks for beyond the minimum is no growth of ours."""
        counts = targets.get(group.name, group.counts)
        replicas = counts.minimum if plan.cluster.layout.autoscaling else counts.size
        return replicas * group.pods_per_replica

    up = Counter(each.group for each in ray.workers if ray.is_up(each))
    coming = {
        group.name: f"group {quote(group.name)} has {up[group.name]} of {plural(pods, 'worker')}"
        for group in plan.cluster.layout.groups
        if up[group.name] < (pods := wanted(group))
    }

    def only_the_empty(group: GroupPlan) -> Counts:
        """Spares, and pods that never started, may be what keeps the others Pending."""
        others_come = set(coming) - {group.name}
        return _without_the_empty(group, ray, group.spares) if others_come else group.target

    return _hold(
        plan,
        only_the_empty,
        HoldReason.WAITING_FOR_WORKERS,
        f"Nothing shrinks until the rest is up, and {some_of([*coming.values()])} in Ray. Wait, "
        f"or look at `kubectl get pods -n {plan.cluster.key.namespace} "
        f"-l ray.io/cluster={plan.cluster.name}`.",
        passing=True,
    )


def _without_the_empty(group: GroupPlan, ray: RayView, at_least: int = 0) -> Counts:
    """As far as a group is sure to shrink: by replicas that are drained, or never started."""

    def never_started(worker: Worker) -> bool:
        """Until Ray has been asked, the step is allowed, so that it will be asked."""
        no_node = ray.answer is None or ray.activity(worker) is Activity.GONE
        return worker.phase is Phase.PENDING and not worker.started and no_node

    if group.workers == ():
        return group.target
    if group.workers is None and group.autoscaling:
        return replace(group.target, maximum=max(group.target.maximum, group.live.counts.maximum))
    pending = sum(all(map(never_started, replica)) for replica in replicas_of(group) or ())
    return step_down(group, max(at_least, group.drained + pending))


def _scale_down(plan: ClusterPlan, case: Circumstances) -> ClusterPlan:
    policy, allowance = case.policy, case.allowance
    most = policy.max_scale_down if allowance.permitted else 0
    if most is None or not plan.shrinks:
        return plan
    if forbidden := 0 in {policy.max_scale_down, policy.max_shrinks}:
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
    return _hold(
        plan,
        lambda group: step_down(group, max(group.drained, most + _credit(group, case))),
        HoldReason.SCALE_DOWN_LIMIT,
        message,
        passing=not forbidden,
    )


def _worker_limit(plan: ClusterPlan, case: Circumstances) -> ClusterPlan:
    limit = case.policy.max_workers
    if limit is None:
        return plan
    # Ray may keep back the rest of a shrink, so that makes no room for growth.
    surely = _retarget(plan, partial(_without_the_empty, ray=case.ray)) if case.ray else plan
    if (workers := workers_over_limit(surely, limit)) is None:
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
    """Taking back a spare, or what this run has added, is no loss under the limits."""
    gained = case.allowance.gained.get(group.name, 0)
    return group.free_to_lose(max(gained, group.spares + min(0, gained)))


def _stay(group: GroupPlan) -> Counts:
    return group.live.counts


def _retarget(plan: ClusterPlan, target: Callable[[GroupPlan], Counts]) -> ClusterPlan:
    return replace(plan, groups=tuple(replace(g, target=target(g)) for g in plan.groups))


def _hold(
    plan: ClusterPlan,
    target: Callable[[GroupPlan], Counts],
    reason: HoldReason,
    message: str,
    *,
    passing: bool = False,
) -> ClusterPlan:
    """The hold is recorded only if it keeps something back."""
    if all(target(group) == group.target for group in plan.groups):
        return plan
    return replace(_retarget(plan, target), holds=(*plan.holds, Hold(reason, message, passing)))
