"""The hold `replacing`: which workers are being replaced, and what their replacement waits for."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import chain

from reconciler.base.text import plural, quote, some_of
from reconciler.model.plan import Hold, HoldReason
from reconciler.model.replacement import Replacement
from reconciler.plan.choice.drain_choice import Choice
from reconciler.plan.choice.obstacles import (
    Kind,
    Obstacle,
    all_are,
    cures,
    describe,
    name_of,
    pods_of,
)
from reconciler.plan.circumstances import Circumstances
from reconciler.plan.evictions import deadline_of
from reconciler.plan.findings.workers import cannot_create
from reconciler.plan.holds.draining import why_replicas_are_unknown
from reconciler.plan.move import Move
from reconciler.plan.ray_view import RayView
from reconciler.plan.target import GroupTarget, Target
from reconciler.rules.times import format_time, is_in_force

_TIME_FOR_A_NODE_TO_COME = timedelta(minutes=10)  # from Karpenter or the cluster autoscaler

_held = partial(Hold, HoldReason.REPLACING)
_passing = partial(Hold, HoldReason.REPLACING, clears_by_itself=True)


def replacing_holds(target: Target, view: RayView | None, case: Circumstances) -> Iterator[Hold]:
    """Describes the replacements under way. These holds only inform, and change no count."""
    parts, obstacles = [], list[Obstacle]()
    for group in target.groups:
        move, record = group.move, group.move.facts.replacement
        if move.group.evicted:
            parts.append(_evictions(move, case))
            yield from _successors_over_the_limit(move, case)
        if record and (record.pods or not move.group.evicted):
            parts.append(_passing(_what_is_replaced(move, record, case.now)))
        if record and record.pods and view and view.ray_state:
            choice = target.choices.get(move.name, Choice(surplus=0))
            parts += _obstacles(group, choice, view, case.cluster.failure)
            obstacles += chain(*choice.unmovable.values())
    if advice := cures(each for each in obstacles if each.kind is Kind.LONG_REQUESTS):
        yield Hold(HoldReason.WORKERS_BUSY, " ".join(["Serve would cut requests.", *advice]))
    if parts:
        yield _held(" ".join(p.message for p in parts), all(p.clears_by_itself for p in parts))


def _evictions(move: Move, case: Circumstances) -> Hold:
    """Says which workers are shutting down, and what keeps their successors from running."""
    group, ends = move.group, {each: deadline_of(each) for each in move.group.evicted}
    going = [f"{name_of(each)} is shutting down until {format_time(ends[each])}" for each in ends]
    sentences = [f"Group {quote(move.name)} needs a successor: {some_of(going)}."]
    sentences += [f"{w.name} is {w.trouble.rstrip('.')}." for w in group.staying if w.trouble][:1]
    if case.cluster.failure:
        sentences.append(f"{cannot_create(case.cluster.failure)}.")
    stuck = [w for each in ends for w in each if w.lingers(case.now) and ends[each] < case.now]
    sentences += (
        f"{worker.name} stays Terminating. If its node is lost, run "
        f"`kubectl delete pod {worker.name} -n {case.cluster.key.namespace} --force`."
        for worker in stuck[:1]
    )
    return _held(" ".join(sentences), clears_by_itself=not stuck)


def _successors_over_the_limit(move: Move, case: Circumstances) -> Iterator[Hold]:
    room, limit = move.facts.usual.room(move.group.autoscaling), case.policy.max_workers
    wanted = move.live.merged(move.wanted).room(move.group.autoscaling)
    if limit is not None and not case.policy.is_hook and wanted < room + move.facts.successors:
        message = (
            f"--max-workers {limit} leaves no room for a successor in group {quote(move.name)}."
        )
        yield Hold(HoldReason.WORKER_LIMIT, f"{message} Raise the limit.")


def _what_is_replaced(move: Move, record: Replacement, now: datetime) -> str:
    if not record.pods:
        return f"Group {quote(move.name)} returns to its usual counts."
    spares = f", with {plural(move.facts.spares, 'spare')}" if move.facts.spares else ""
    when = f"after {format_time(record.until)}" if is_in_force(record.until, now) else "any more"
    return (
        f"Group {quote(move.name)} replaces {some_of(sorted(record.pods), ', ')}{spares}. "
        f"No drain for that begins {when}."
    )


def _obstacles(target: GroupTarget, choice: Choice, view: RayView, failure: str) -> Iterator[Hold]:
    """Says what the group's replacement waits for. `failure` is KubeRay's, for the cluster."""
    move = target.move
    if move.group.replicas is None:
        yield _held(f"It cannot go on, because {why_replicas_are_unknown(move.group)}.")
    elif move.group.autoscaling and (why := next(_beyond_the_autoscaler(move, choice), None)):
        yield _held(why)
    elif choice.lacking_room or choice.stranded:
        yield _wait_for_room(target, choice, view, failure)
    else:
        for replica, kept in list(choice.unmovable.items())[:3]:
            yield _held(f"{name_of(replica)} {describe(kept)}.", all_are(Kind.FOR_NOW, kept))


def _beyond_the_autoscaler(move: Move, choice: Choice) -> Iterator[str]:
    """Describes the replicas to replace that the autoscaler cannot be trusted to remove."""
    for each in (*move.facts.to_replace, *move.facts.drained):
        if each in choice.gone and (not each[0].runs_ray or each[0].trouble):
            yield f"{name_of(each)} runs no Ray, so the autoscaler may leave it. Delete that pod."
    for each in move.facts.to_replace:
        if len(each) > 1 and each not in (*choice.gone, *choice.idle):
            why = "the autoscaler would remove all its hosts once one is empty"
            yield f"{name_of(each)} is busy, and {why}."


def _wait_for_room(target: GroupTarget, choice: Choice, view: RayView, failure: str) -> Hold:
    move, group = target.move, target.move.group
    lacks_pods = group.occupied < move.live.size
    if failure and lacks_pods:
        return _held(f"The old workers serve on while {cannot_create(failure)}.")
    for worker in group.staying:
        if worker.trouble and worker.name not in pods_of(move.facts.to_replace):
            is_new = view.read - worker.created < _TIME_FOR_A_NODE_TO_COME
            why = f"The old workers serve on while {worker.name} is {worker.trouble}."
            return _held(why, clears_by_itself=is_new and not worker.node)
    others = (w for w in group.staying if w.name not in pods_of(choice.chosen))
    if coming := [worker.name for worker in others if not view.is_up(worker)]:
        return _passing(f"It waits for {some_of(coming, ', ')}.")
    may_grow = group.autoscaling and len(group.staying) < move.live.maximum
    frees_room = may_grow if choice.stranded else bool(choice.chosen)
    if move.moves or target.drains or frees_room or (lacks_pods and not group.autoscaling):
        return _passing("The work fits on no other worker, so a new one comes first.")
    if not (choice.lacking_room or view.no_drain_pending):  # its successor may have that room
        return _passing("Ray shows no room yet for the work that is moving.")
    advice = " If it needs more new workers at once, raise --max-surge." * bool(move.facts.spares)
    return _held(f"The work of the old workers has no room on the others.{advice}")
