"""The hold `replacing`: which workers are being replaced, and what that waits for."""

from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from reconciler.base.text import plural, quote, some_of
from reconciler.model.plan import ClusterPlan, GroupPlan, Hold, HoldReason
from reconciler.model.replacement import Replacement
from reconciler.plan.findings.workers import cannot_create
from reconciler.plan.workers.drain_choice import Choice, choose, to_replace, why_not
from reconciler.plan.workers.ray_view import RayView
from reconciler.plan.workers.removal import called, replicas_of
from reconciler.rules.times import format_time

_TIME_FOR_A_NODE_TO_COME = timedelta(minutes=10)  # from Karpenter or the cluster autoscaler


class _Wait(NamedTuple):
    sentences: list[str]
    passing: bool = False  # later runs get past it with nobody's help


def with_replacing_hold(plan: ClusterPlan, view: RayView | None) -> ClusterPlan:
    if not plan.replaces:
        return plan
    known = view if view and view.ray_state and not plan.frozen else None
    choices = choose(plan.groups, known) if known else {}
    sentences, passing = [], True
    for group in plan.groups:
        if group.replacing is None:
            continue
        record = group.replacing.record
        sentences.append(_what_is_replaced(group, record))
        if known and record.pods:
            choice = choices[group.name]
            wait = _obstacle(group, record, choice, known, plan.cluster.failure)
            wait = wait or _Wait(_next_step(group, choice, known), passing=True)
            sentences += wait.sentences
            passing &= wait.passing
    hold = Hold(HoldReason.REPLACING, " ".join(sentences), passing)
    return replace(plan, holds=(*plan.holds, hold))


def _what_is_replaced(group: GroupPlan, record: Replacement) -> str:
    if not record.pods:
        return f"Group {quote(group.name)} returns to its usual counts."
    spares = f", with {plural(group.spares, 'spare')}" if group.spares else ""
    return (
        f"Group {quote(group.name)} replaces {some_of(sorted(record.pods), ', ')}{spares}. "
        f"No drain for that begins after {format_time(record.until)}."
    )


def _obstacle(
    group: GroupPlan, record: Replacement, choice: Choice, view: RayView, failure: str
) -> _Wait | None:
    """`failure` is KubeRay's, for the whole cluster."""
    if (replicas := replicas_of(group)) is None:
        why = "Its pods do not say which hosts form a replica, as they do from KubeRay 1.6."
        return _Wait([why])
    if group.autoscaling and (found := _beside_the_autoscaler(group, choice)):
        return _Wait(found[:1])
    if choice.lacking_room or choice.stranded:
        if failure and len(replicas) < group.live.counts.size:
            return _Wait([f"The old workers serve on while {cannot_create(failure)}."])
        return _why_no_room_comes(group, record, choice, view)
    reasons = [f"{called(each)} {why_not(why)}." for each, why in choice.unmovable.items()]
    return _Wait(reasons[:3], choice.only_waits) if reasons else None


def _beside_the_autoscaler(group: GroupPlan, choice: Choice) -> list[str]:
    found = [
        f"{called(each)} runs no Ray, so the autoscaler may leave it. Delete that pod."
        for each in choice.gone
        if not each[0].runs_ray or each[0].trouble
    ]
    return found + [
        f"{called(each)} is busy, and the autoscaler would remove all its hosts once one is empty."
        for each in to_replace(group)
        if len(each) > 1 and each not in (*choice.gone, *choice.idle)
    ]


def _why_no_room_comes(
    group: GroupPlan, record: Replacement, choice: Choice, view: RayView
) -> _Wait | None:
    for worker in group.staying:
        if worker.trouble and worker.name not in record.pods:
            is_new = view.read - worker.created < _TIME_FOR_A_NODE_TO_COME
            why = f"The old workers serve on while {worker.name} is {worker.trouble}."
            return _Wait([why], passing=is_new and not worker.node)
    may_grow = group.autoscaling and len(group.staying) < group.live.counts.maximum
    frees_room = may_grow if choice.stranded else bool(choice.chosen)
    if group.moves or group.drains or frees_room or _coming(group, choice, view):
        return None
    advice = " If it needs more new workers at once, raise --max-surge." if group.spares else ""
    if not choice.lacking_room:  # its successor may only just have taken that room
        return _Wait([f"Ray shows no room yet for the work that is moving.{advice}"], passing=True)
    return _Wait([f"The work of the old workers has no room on the others.{advice}"])


def _coming(group: GroupPlan, choice: Choice, view: RayView) -> list[str]:
    """The new workers that are not in Ray yet."""
    others = (w for each in replicas_of(group) or () if each not in choice.chosen for w in each)
    absent = not group.autoscaling and len(replicas_of(group) or ()) < group.live.counts.size
    return [w.name for w in others if not view.is_up(w)] + ["KubeRay to make a pod"] * absent


def _next_step(group: GroupPlan, choice: Choice, view: RayView) -> list[str]:
    if drains := sorted({drain.pod for drain in group.drains}):
        return [f"Next is the drain of {some_of(drains, ', ')}."]
    if not (choice.lacking_room or choice.stranded):
        return []
    if coming := _coming(group, choice, view):
        return [f"It waits for {some_of(coming, ', ')}."]
    return ["The work fits on no other worker, so a spare comes first."] * group.moves
