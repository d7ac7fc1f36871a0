"""`graceful`: a count falls only by workers that have no work and can get no more."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from reconciler.base.text import quote, some_of
from reconciler.model.counts import Counts
from reconciler.model.plan import DRAIN_MARK, ClusterPlan, GroupPlan, Hold, HoldReason
from reconciler.model.ray import OnDrain, Unreachable
from reconciler.plan.limits import down_to, step_down
from reconciler.plan.workers.autoscaled import drain_replaced, lower_maximum
from reconciler.plan.workers.drain_choice import (
    Choice,
    choose,
    drained,
    no_drain_is_on_its_way,
    to_replace,
)
from reconciler.plan.workers.ray_view import RayView
from reconciler.plan.workers.removal import Replica, called, replicas_of, with_names
from reconciler.plan.workers.room import NO_ROOM, OLD_RAY

_ADVICE = {
    NO_ROOM: "Lower Serve's replicas, or add room for them.",
    OLD_RAY: "Lower Serve's replicas until a worker is idle, or roll the cluster with the new "
    "counts, or upgrade Ray. To take a worker and lose its requests, ask for `idle-first`.",
}


def count_drained(plan: ClusterPlan, view: RayView) -> ClusterPlan:
    if plan.cluster.layout.autoscaling:
        return plan
    groups = (replace(group, drained=len(drained(group, view))) for group in plan.groups)
    return replace(plan, groups=tuple(groups))


def shrink_gracefully(plan: ClusterPlan, view: RayView) -> ClusterPlan:
    """Narrows a plan that has passed the other holds."""
    if plan.cluster.layout.autoscaling:
        return _shrink_autoscaled(plan, view)
    choices = choose([group for group in plan.groups if not group.live.suspend], view)
    settled = no_drain_is_on_its_way(plan, view)
    groups = tuple(
        _apply_choice(group, choices[group.name], view, settled=settled)
        if group.name in choices
        else group
        for group in plan.groups
    )
    held_back = [
        old for old, new in zip(plan.groups, groups, strict=True) if old.target != new.target
    ]
    holds = [*_draining_holds(choices.values(), view), *_busy_holds(held_back, choices.values())]
    if view.ray_state is None:
        holds = [_unreachable(view)] if held_back or _needs_ray(groups) else []
    lost = [replica for group in plan.groups for replica in drained(group, view)]
    loses = any(replica not in lost for choice in choices.values() for replica in choice.chosen)
    # Until KubeRay has made its pods, a group loses what its spec loses.
    loses |= any(group.shrinks and not group.observed.pods_created for group in groups)
    return _with_groups_and_holds(plan, groups, tuple(holds), view, loses=loses)


def unfinished_drains(plan: ClusterPlan) -> ClusterPlan:
    """Keeps groups with marked pods from shrinking, when this run will not ask Ray about them.

    That is so for a cluster that is held, or no longer `graceful`.
    """
    if not (pods := sorted(pod for group in plan.groups for pod in group.marked)):
        return plan
    message = (
        f"A drain of {some_of(pods, ', ')} may have begun, so its group loses no other worker. "
        "Only an unheld `graceful` run finishes it. Or delete the pod once `ray list nodes` shows "
        "its node as DEAD, and not before: it serves on after it is no longer Ready. If the node "
        f"is not draining, remove {DRAIN_MARK}POD from the group's workersToDelete."
    )
    groups = tuple(replace(g, target=step_down(g, 0)) if g.marked else g for g in plan.groups)
    return replace(
        plan,
        groups=groups,
        holds=(*plan.holds, Hold(HoldReason.DRAINING, message, pods=tuple(pods))),
        needs_permit=plan.needs_permit and any(group.shrinks for group in groups),
    )


def _with_groups_and_holds(
    plan: ClusterPlan,
    groups: tuple[GroupPlan, ...],
    holds: tuple[Hold, ...],
    view: RayView,
    *,
    loses: bool,
) -> ClusterPlan:
    asks_ray = view.answer is None and bool(holds)
    return replace(
        plan,
        groups=groups,
        holds=(*plan.holds, *holds),
        asks_ray=asks_ray,
        needs_permit=plan.needs_permit and (loses or asks_ray),
    )


def _needs_ray(groups: Iterable[GroupPlan]) -> bool:
    return any(group.marked or to_replace(group) for group in groups)


def _apply_choice(group: GroupPlan, choice: Choice, view: RayView, *, settled: bool) -> GroupPlan:
    replicas = replicas_of(group)
    if group.workers is None or replicas is None:
        return with_names(replace(group, target=step_down(group, 0)), ())
    empty, lost = choice.gone + choice.idle, drained(group, view)
    target = _lose_at_most(group, group.observed.size - len(replicas) + len(empty))
    going = empty[: max(0, len(replicas) - target.size)]
    # KubeRay replaces the rest of the unwanted ones. Not while the count is still to fall: a pod
    # that it makes in that moment would be surplus, and it might then delete a busy one instead.
    if target.size <= group.desired_counts.size or not group.lowers:
        unwanted = [*lost, *to_replace(group)]
        going += [replica for replica in empty if replica in unwanted and replica not in going]
    to_drain = choice.busy + [replica for replica in choice.idle if replica in going]
    drains = view.drains_of(to_drain)
    marks = set(_pods(choice.busy + lost)) | (set() if settled else group.marked)
    return with_names(replace(group, target=target, drains=drains), _pods(going), marks)


def _lose_at_most(group: GroupPlan, replicas: int) -> Counts:
    """Even with none to lose, the count falls to the workers that exist, so that no more come."""
    has_vacancies = group.observed.size < group.live.counts.size
    if replicas <= 0 and group.shrinks and group.workers and has_vacancies:
        return down_to(group, group.observed.size)
    return step_down(group, max(0, replicas))


def _draining_holds(choices: Iterable[Choice], view: RayView) -> Iterator[Hold]:
    replicas = [replica for choice in choices for replica in choice.busy]
    stuck = [
        f"{called(replica)} holds {work.what}"
        for replica in replicas
        for work in view.work_on(replica)
        if work.on_drain is OnDrain.STAYS
    ]
    if replicas:
        until = f" That waits for work that does not move: {some_of(stuck)}." if stuck else ""
        yield Hold(
            HoldReason.DRAINING,
            f"Work is moving off {some_of(_pods(replicas), ', ')}. A later run removes each once "
            f"Ray has let it go, or replaces it if it is wanted again.{until}",
            passing=True,
            pods=tuple(_pods(replicas)),
        )


def _busy_holds(held_back: Iterable[GroupPlan], choices: Iterable[Choice]) -> Iterator[Hold]:
    obstacles = [each for choice in choices for each in choice.obstacles.items()]
    reasons = [f"{replica} {why}" for replica, why in obstacles]
    reasons += filter(None, map(_why_replicas_are_unknown, held_back))
    if reasons:
        advice = (way for cause, way in _ADVICE.items() if any(cause in each for each in reasons))
        message = " ".join([f"No other worker can go: {some_of(reasons)}.", *advice])
        yield Hold(HoldReason.WORKERS_BUSY, message)


def _why_replicas_are_unknown(group: GroupPlan) -> str | None:
    if group.workers is None:
        return "the Pods could not be listed"
    if replicas_of(group) is None:
        return (
            f"the pods of group {quote(group.name)} do not say which hosts form a replica, "
            "as they do from KubeRay 1.6"
        )
    return None


def _unreachable(view: RayView) -> Hold:
    cause = view.answer.cause if isinstance(view.answer, Unreachable) else "Time ran out first."
    return Hold(
        HoldReason.RAY_UNREACHABLE,
        f"Ray's account of the workers could not be read, so none that runs is removed. {cause}",
    )


def _shrink_autoscaled(plan: ClusterPlan, view: RayView) -> ClusterPlan:
    choices = choose(plan.groups, view) if plan.replaces else {}
    lowered = [
        lower_maximum(g, choices.get(g.name), view, _why_replicas_are_unknown(g))
        for g in plan.groups
    ]
    groups, holds = tuple(each.group for each in lowered), []
    if plan.replaces:
        choices = choose(groups, view)
        groups = tuple(drain_replaced(group, choices[group.name], view) for group in groups)
    if leaving := _pods(replica for each in lowered for replica in each.leaving):
        message = f"maxReplicas falls once the autoscaler has removed {some_of(leaving, ', ')}."
        holds.append(Hold(HoldReason.DRAINING, message, passing=True, pods=tuple(leaving)))
    elif moving := _pods(each for g in groups if g.replacing for each in drained(g, view)):
        message = (
            f"Work is moving off {some_of(moving, ', ')}, which cannot be undone. "
            "The autoscaler removes each once its work runs elsewhere."
        )
        holds.append(Hold(HoldReason.DRAINING, message, passing=True, pods=tuple(moving)))
    if obstacles := [obstacle for each in lowered for obstacle in each.obstacles]:
        advice = "It falls further as the autoscaler or Serve frees workers."
        message = f"maxReplicas stays at the number that are busy: {some_of(obstacles)}. {advice}"
        holds += [Hold(HoldReason.WORKERS_BUSY, message)] if view.ray_state else []
    if view.ray_state is None and (obstacles or any(map(to_replace, groups))):
        holds.append(_unreachable(view))
    loses = any(group.shrinks or group.drains for group in groups)
    return _with_groups_and_holds(plan, groups, tuple(holds), view, loses=loses)


def _pods(replicas: Iterable[Replica]) -> list[str]:
    return [worker.name for replica in replicas for worker in replica]
