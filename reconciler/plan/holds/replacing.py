"""The hold `replacing`: which workers are being replaced, and what their replacement waits for."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from reconciler.base.text import plural, quote, some_of
from reconciler.model.plan import Hold, HoldReason
from reconciler.model.replacement import Replacement
from reconciler.plan.choice.drain_choice import Choice
from reconciler.plan.choice.obstacles import Kind, cures, describe, name_of, pods_of
from reconciler.plan.circumstances import Circumstances
from reconciler.plan.evictions import deadline_of
from reconciler.plan.facts import Facts
from reconciler.plan.findings.workers import cannot_create
from reconciler.plan.move import Move
from reconciler.plan.ray_view import RayView
from reconciler.plan.target import GroupTarget, Target
from reconciler.rules.times import format_time

_TIME_FOR_A_NODE_TO_COME = timedelta(minutes=10)  # from Karpenter or the cluster autoscaler


class _Wait(NamedTuple):
    sentences: list[str]
    clears_by_itself: bool = False  # later runs get past it with nobody's help


def replacing_holds(target: Target, facts: Facts, case: Circumstances) -> Iterator[Hold]:
    """Describes the replacements under way. This hold only informs, and changes no count."""
    waits, view = [], facts.ray
    for group in target.groups:
        if (record := group.move.facts.replacement) is None:
            continue
        if group.move.group.evicted:
            waits.append(_evictions(group.move, case))
        if record.pods or not group.move.group.evicted:
            waits.append(_Wait([_what_is_replaced(group.move, record)], clears_by_itself=True))
        if view and view.ray_state and record.pods:
            choice = target.choices.get(group.move.name, Choice(surplus=0))
            wait = _obstacle(group, choice, view, facts, case.cluster.failure)
            waits.append(wait or _Wait(_next_step(group, choice, view), clears_by_itself=True))
            yield from _long_requests(choice)
    if waits:
        message = " ".join(sentence for wait in waits for sentence in wait.sentences)
        yield Hold(HoldReason.REPLACING, message, all(wait.clears_by_itself for wait in waits))


def _long_requests(choice: Choice) -> Iterator[Hold]:
    if advice := cures(choice.unmovable.values()):
        message = " ".join(["Serve would cut requests of the workers to replace.", *advice])
        yield Hold(HoldReason.WORKERS_BUSY, message)


def _evictions(move: Move, case: Circumstances) -> _Wait:
    """Says which workers are shutting down, and what keeps their successors from running."""
    group, ends = move.group, {each: deadline_of(each) for each in move.group.evicted}
    when = some_of(
        [f"{name_of(each)} until {format_time(end)}" for each, end in ends.items()], ", "
    )
    sentences = [f"Group {quote(move.name)} needs a successor for what is shutting down: {when}."]
    sentences += [f"{w.name} is {w.trouble.rstrip('.')}." for w in group.staying if w.trouble][:1]
    if case.cluster.failure:
        sentences.append(f"{cannot_create(case.cluster.failure)}.")
    stuck = [w for each in ends for w in each if w.lingers(case.now) and ends[each] < case.now]
    sentences += (
        f"{worker.name} stays Terminating. If its node is lost, run "
        f"`kubectl delete pod {worker.name} -n {case.cluster.key.namespace} --force`."
        for worker in stuck[:1]
    )
    return _Wait(sentences, clears_by_itself=not stuck)


def _what_is_replaced(move: Move, record: Replacement) -> str:
    if not record.pods:
        return f"Group {quote(move.name)} returns to its usual counts."
    spares = f", with {plural(move.facts.spares, 'spare')}" if move.facts.spares else ""
    return (
        f"Group {quote(move.name)} replaces {some_of(sorted(record.pods), ', ')}{spares}. "
        f"No drain for that begins after {format_time(record.until)}."
    )


def _obstacle(
    target: GroupTarget, choice: Choice, view: RayView, facts: Facts, failure: str
) -> _Wait | None:
    """Says what blocks the group's replacement. `failure` is KubeRay's, for the cluster."""
    move = target.move
    if move.group.replicas is None:
        why = "Its pods do not say which hosts form a replica, as they do from KubeRay 1.6."
        return _Wait([why])
    if move.group.autoscaling and (found := _autoscaler_obstacles(move, choice)):
        return _Wait(found[:1])
    if choice.lacking_room or choice.stranded:
        if failure and move.group.occupied < move.live.size:
            return _Wait([f"The old workers serve on while {cannot_create(failure)}."])
        return _why_no_room_comes(target, choice, view, facts)
    reasons = [f"{name_of(each)} {describe(why)}." for each, why in choice.unmovable.items()]
    kinds = {obstacle.kind for why in choice.unmovable.values() for obstacle in why}
    return _Wait(reasons[:3], clears_by_itself=kinds == {Kind.FOR_NOW}) if reasons else None


def _autoscaler_obstacles(move: Move, choice: Choice) -> list[str]:
    """Describes the replicas to replace that the autoscaler cannot be trusted to remove."""
    found = [
        f"{name_of(each)} runs no Ray, so the autoscaler may leave it. Delete that pod."
        for each in choice.gone
        if not each[0].runs_ray or each[0].trouble
        if each in (*move.facts.to_replace, *move.facts.drained)
    ]
    return found + [
        f"{name_of(each)} is busy, and the autoscaler would remove all its hosts once one is empty."
        for each in move.facts.to_replace
        if len(each) > 1 and each not in (*choice.gone, *choice.idle)
    ]


def _why_no_room_comes(
    target: GroupTarget, choice: Choice, view: RayView, facts: Facts
) -> _Wait | None:
    move, group = target.move, target.move.group
    for worker in group.staying:
        if worker.trouble and worker.name not in pods_of(move.facts.to_replace):
            is_new = view.read - worker.created < _TIME_FOR_A_NODE_TO_COME
            why = f"The old workers serve on while {worker.name} is {worker.trouble}."
            return _Wait([why], clears_by_itself=is_new and not worker.node)
    may_grow = group.autoscaling and len(group.staying) < move.live.maximum
    frees_room = may_grow if choice.stranded else bool(choice.chosen)
    if move.moves or target.drains or frees_room or _workers_to_come(move, choice, view):
        return None
    advice = " If it needs more new workers at once, raise --max-surge." * bool(move.facts.spares)
    if not (choice.lacking_room or facts.no_drain_pending):  # its successor may have that room
        return _Wait(["Ray shows no room yet for the work that is moving."], clears_by_itself=True)
    return _Wait([f"The work of the old workers has no room on the others.{advice}"])


def _workers_to_come(move: Move, choice: Choice, view: RayView) -> list[str]:
    """Lists the new workers that are not in Ray yet."""
    replicas = move.group.replicas or ()
    others = (w for each in replicas if each not in choice.chosen for w in each)
    absent = not move.group.autoscaling and move.group.occupied < move.live.size
    return [w.name for w in others if not view.is_up(w)] + ["KubeRay to make a pod"] * absent


def _next_step(target: GroupTarget, choice: Choice, view: RayView) -> list[str]:
    if drains := sorted({drain.pod for drain in target.drains}):
        return [f"Next is the drain of {some_of(drains, ', ')}."]
    if not (choice.lacking_room or choice.stranded):
        return []
    if coming := _workers_to_come(target.move, choice, view):
        return [f"It waits for {some_of(coming, ', ')}."]
    return ["The work fits on no other worker, so a spare comes first."] * target.move.moves
