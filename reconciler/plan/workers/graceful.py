"""`graceful`: a count falls only by workers that have no work and can get no more."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain

from reconciler.base.text import some_of
from reconciler.model.counts import Counts
from reconciler.model.observed_group import ObservedGroup
from reconciler.model.plan import Hold, HoldReason
from reconciler.plan.choice.drain_choice import Choice, choose
from reconciler.plan.choice.obstacles import cures, describe, name_of, pods_of
from reconciler.plan.evictions import missing_drains
from reconciler.plan.findings.serve_need import NOT_IN_A_ROLL
from reconciler.plan.holds.draining import draining, why_replicas_are_unknown
from reconciler.plan.move import Move
from reconciler.plan.ray_view import RayView
from reconciler.plan.target import GroupTarget, Target, with_deletions

_THEN = "A later run removes each once it is empty, or replaces it if it is wanted again."


def shrink_gracefully(moves: Sequence[Move], view: RayView, *, has_successor: bool) -> Target:
    """Makes the target of a cluster without autoscaling, from its allowed moves."""
    choices = choose([move for move in moves if not move.group.live.suspend], view)
    groups = [_apply_choice(move, choices.get(move.name), view) for move in moves]
    held_back = [old.group for old, new in zip(moves, groups, strict=True) if old.to != new.move.to]
    busy = [replica for choice in choices.values() for replica in choice.busy]
    # In a replacement, a spare comes for work that has lost its room.
    stays = view.no_drain_pending and not any(move.facts.replacement for move in moves)
    stranded = [node for choice in choices.values() for node in choice.stranded if stays]
    holds = [
        *draining(busy, _THEN, view, stranded),
        *_busy_holds(held_back, choices.values(), has_successor=has_successor),
    ]
    lost = [replica for move in moves for replica in move.facts.drained]
    loses = any(replica not in lost for choice in choices.values() for replica in choice.chosen)
    # Until KubeRay has made its pods, a group loses what its spec loses.
    loses |= any(each.move.shrinks and not each.move.group.pods_created for each in groups)
    return Target(groups, holds, choices, loses_none=not loses)


def _apply_choice(move: Move, choice: Choice | None, view: RayView) -> GroupTarget:
    group = move.group
    if choice is None or why_replicas_are_unknown(group):  # a suspended group has no choice
        return with_deletions(move.ending_at(move.losing_at_most(0)), (), group.marked)
    empty, lost = choice.gone + choice.idle, move.facts.drained
    counts = _counts_after_losing(move, group.size - group.occupied + len(empty))
    going = empty[: max(0, group.occupied - counts.size)]
    # KubeRay replaces the rest of the unwanted ones. Not while the count is still to fall: a pod
    # that it makes in that moment would be surplus, and it might then delete a busy one instead.
    if counts.size <= move.live.merged(move.wanted).size or not move.lowers:
        unwanted = [*lost, *move.facts.to_replace]
        going += [replica for replica in empty if replica in unwanted and replica not in going]
    drains = view.drains_of(choice.busy + [replica for replica in choice.idle if replica in going])
    drains += tuple(missing_drains(group, view))
    marks = set(pods_of(choice.busy + lost)) | (set() if view.no_drain_pending else group.marked)
    return with_deletions(move.ending_at(counts), pods_of(going), marks, drains)


def _counts_after_losing(move: Move, replicas: int) -> Counts:
    """Gives the counts that lose at most `replicas` of the replicas that exist."""
    # Even with none to lose, the count falls to the workers that exist, so that no more come.
    has_vacancies = move.group.size < move.live.size
    if replicas <= 0 and move.shrinks and move.group.workers and has_vacancies:
        return move.down_to(move.group.size)
    return move.losing_at_most(max(0, replicas))


def _busy_holds(
    held_back: Iterable[ObservedGroup], choices: Collection[Choice], *, has_successor: bool
) -> Iterator[Hold]:
    kept = {replica: why for choice in choices for replica, why in choice.obstacles.items()}
    reasons = [f"{name_of(replica)} {describe(why)}" for replica, why in kept.items()]
    reasons += filter(None, map(why_replicas_are_unknown, held_back))
    if reasons:
        advice = cures(chain(*kept.values()))
        message = f"No other worker can go: {some_of(reasons)}."
        message = " ".join([message, *([NOT_IN_A_ROLL] if advice and has_successor else advice)])
        only_waits = len(reasons) == len(kept) and all(each.only_waits for each in choices)
        yield Hold(HoldReason.WORKERS_BUSY, message, clears_by_itself=only_waits)
