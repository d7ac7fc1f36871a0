"""`graceful`: a count falls only by workers that hold nothing and can be given nothing."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from reconciler.model.plan import ClusterPlan, GroupPlan, Hold, HoldReason
from reconciler.model.ray import Drain, NodeState, Unreachable
from reconciler.plan.drain_choice import Choice, choose, drained
from reconciler.plan.limits import step_down
from reconciler.plan.removal import Replica, replicas_of, with_names
from reconciler.plan.standing import RayView, Standing
from reconciler.text import plural, quote, some_of


def count_drained(plan: ClusterPlan, view: RayView) -> ClusterPlan:
    if plan.cluster.layout.autoscaling:
        return plan
    groups = (replace(group, drained=len(drained(group, view))) for group in plan.groups)
    return replace(plan, groups=tuple(groups))


def shrink_gracefully(plan: ClusterPlan, view: RayView) -> ClusterPlan:
    """Narrows a plan that has passed the other holds."""
    if plan.cluster.layout.autoscaling:
        return _spare_the_busy(plan, view)
    choices = choose([group for group in plan.groups if not group.live.suspend], view)
    groups = tuple(
        _carry_out(group, choices[group.name], view) if group.name in choices else group
        for group in plan.groups
    )
    short = [old for old, new in zip(plan.groups, groups, strict=True) if old.target != new.target]
    holds: Iterable[Hold] = _holds(short, choices.values())
    if view.account is None:
        holds = [_unreachable(view)] if short or any(g.marked for g in groups) else []
    loses = any(len(choices[g.name].chosen) > g.drained for g in groups if g.name in choices)
    return _narrowed(plan, groups, tuple(holds), view, loses=loses)


def unfinished_drains(plan: ClusterPlan) -> ClusterPlan:
    """For a cluster that is paused, or no longer `graceful`, with drains under way."""
    pods = sorted(pod for group in plan.groups for pod in group.marked - set(group.remove))
    if not pods:
        return plan
    message = (
        f"A drain of {some_of(pods, ', ')} has begun, so it may take no more work. Only an unheld "
        "`graceful` run finishes it. Or delete the pod once it is not Ready: KubeRay replaces it."
    )
    return replace(plan, holds=(*plan.holds, Hold(HoldReason.DRAINING, message)))


def _narrowed(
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


def _carry_out(group: GroupPlan, choice: Choice, view: RayView) -> GroupPlan:
    replicas = replicas_of(group)
    if group.workers is None or replicas is None:
        return with_names(replace(group, target=step_down(group, 0)), ())
    empty, lost = choice.gone + choice.idle, drained(group, view)
    target = step_down(group, max(0, group.size - len(replicas) + len(empty)))
    going = empty[: max(0, len(replicas) - target.size)]
    # KubeRay replaces the rest of the drained ones. Not while the count is still to fall: a pod
    # that it makes in that moment would be surplus, and it might then delete a busy one instead.
    if target.size <= group.goal.size:
        going += [replica for replica in empty if replica in lost and replica not in going]
    to_drain = choice.busy + [replica for replica in choice.idle if replica in going]
    drains = (
        Drain(worker.name, node.id, idle=node.state is NodeState.IDLE)
        for replica in to_drain
        for worker in replica
        for node in view.live_nodes(worker.name)
        if node.state is not NodeState.DRAINING
    )
    marks = set(_pods(choice.busy + lost)) if view.account else group.marked
    return with_names(replace(group, target=target, drains=tuple(drains)), _pods(going), marks)


def _holds(short: list[GroupPlan], choices: Iterable[Choice]) -> Iterator[Hold]:
    draining, obstacles = [], []
    for choice in choices:
        draining += _pods(choice.busy)
        obstacles += [f"{pod} {why}" for pod, why in choice.obstacles.items()]
    for group in short:
        if group.workers is None:
            obstacles.append("the Pods could not be listed")
        elif replicas_of(group) is None:
            obstacles.append(
                f"the pods of group {quote(group.name)} do not say which hosts form a replica, "
                "as they do from KubeRay 1.6"
            )
    if draining:
        yield Hold(
            HoldReason.DRAINING,
            f"Work is moving off {some_of(draining, ', ')}. A later run removes each once Ray has "
            "let it go. A drain cannot be undone: one that is wanted again is replaced.",
        )
    if obstacles:
        yield Hold(
            HoldReason.WORKERS_BUSY,
            f"No other worker can go: {some_of(obstacles)}. Lower Serve's replicas, end that "
            "work, or add room for it.",
        )


def _unreachable(view: RayView) -> Hold:
    cause = view.answer.cause if isinstance(view.answer, Unreachable) else "Time ran out first."
    return Hold(
        HoldReason.RAY_UNREACHABLE,
        f"Ray's account of the workers could not be read, so none that runs is removed. {cause}",
    )


def _spare_the_busy(plan: ClusterPlan, view: RayView) -> ClusterPlan:
    """The autoscaler takes the nodes above a maximum, idle ones first. It must find enough."""
    groups, kept = [], []
    for group in plan.groups:
        busy = [
            replica
            for replica in replicas_of(group) or [(worker,) for worker in group.staying]
            if {Standing.BUSY, Standing.UNKNOWN} & set(map(view.standing, replica))
        ]
        spare = 0 if group.workers is None else max(0, group.size - len(busy))
        groups.append(replace(group, target=step_down(group, spare)))
        if groups[-1].target != group.target:
            kept += [f"{replica[0].name} holds {_contents(replica, view)}" for replica in busy]
            kept += ["the Pods could not be listed"] * (group.workers is None)
    holds: tuple[Hold, ...] = ()
    if kept and view.account is None:
        holds = (_unreachable(view),)
    elif kept:
        advice = "It falls further as the autoscaler or Serve frees workers."
        message = f"maxReplicas stays at the number that are busy: {some_of(kept)}. {advice}"
        holds = (Hold(HoldReason.WORKERS_BUSY, message),)
    return _narrowed(plan, tuple(groups), holds, view, loses=any(g.shrinks for g in groups))


def _contents(replica: Replica, view: RayView) -> str:
    nodes = {node.id for worker in replica for node in view.live_nodes(worker.name)}
    held = [work.what for work in view.account.work if work.nodes & nodes] if view.account else []
    more = f" and {plural(len(held) - 1, 'other thing')}" if len(held) > 1 else ""
    return held[0] + more if held else "unknown work"


def _pods(replicas: Iterable[Replica]) -> list[str]:
    return [worker.name for replica in replicas for worker in replica]
