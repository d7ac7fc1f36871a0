"""Stage 5, target: the allowed counts, as far as workers can go now, and which workers go.

This module makes the target without Ray. `workers/graceful.py` and `workers/autoscaled.py` make it
from Ray's answer.
"""

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

from reconciler.model.plan import Hold
from reconciler.model.ray import Drain
from reconciler.plan.choice.drain_choice import Choice
from reconciler.plan.choice.obstacles import pods_of
from reconciler.plan.move import Move
from reconciler.rules.removal import DRAIN_MARK, ending_unnamed, least_useful_first

# How Kubernetes ends the names of KubeRay's pods.
_GENERATED = re.compile(r".*-[bcdfghjklmnpqrstvwxz2456789]{5}")


@dataclass(frozen=True, slots=True)
class GroupTarget:
    move: Move
    drains: tuple[Drain, ...] = ()  # Ray must accept these before the counts are patched
    remove: tuple[str, ...] = ()  # the pods that go
    to_delete: tuple[str, ...] | None = None  # the new `workersToDelete`, if it changes


@dataclass(frozen=True, slots=True)
class Target:
    groups: list[GroupTarget]
    holds: Sequence[Hold] = ()  # why the target stops short of the allowed counts
    choices: Mapping[str, Choice] = field(default_factory=dict)  # by group
    loses_none: bool = False  # by Ray's answer, no worker goes that is not drained already


def idle_first(move: Move) -> GroupTarget:
    """Makes a target that removes the least useful workers, if raydrift chooses them."""
    if move.group.autoscaling or not move.group.names_workers:
        return GroupTarget(move)
    lapsed, replicas = move.facts.lapsed, least_useful_first(move.group.replicas or ())
    # A worker whose drain has begun is never Ready, and can be given no work.
    replicas.sort(key=lambda each: any(w.ready or w.name not in lapsed for w in each))
    return with_deletions(move, pods_of(replicas[: move.surplus]), move.group.marked - lapsed)


def only_marking(target: GroupTarget) -> GroupTarget:
    """Makes the target of the patch before a drain, which marks the pods and changes no count."""
    still, group = target.move.ending_at(target.move.live), target.move.group
    if not target.drains or group.autoscaling:  # the autoscaler removes a drained pod by itself
        return GroupTarget(still, target.drains)
    marked = group.marked | {drain.pod for drain in target.drains if not drain.deadline}
    # Written even if it is the same, so that the patch tests the list before Ray is told.
    names = with_deletions(still, (), marked).to_delete or group.live.to_delete
    return GroupTarget(still, target.drains, to_delete=names)


def with_deletions(
    move: Move, going: Sequence[str], marked: Set[str], drains: tuple[Drain, ...] = ()
) -> GroupTarget:
    """Makes a target whose `workersToDelete` names the pods that go, and marks those that drain."""
    group = move.group
    if group.workers is None or group.live.suspend:
        return GroupTarget(move, drains)
    existing, written = {worker.name for worker in group.workers}, group.live.to_delete or ()
    marks = [DRAIN_MARK + pod for pod in sorted(marked - set(going))]

    def is_kept(name: str) -> bool:
        """KubeRay never clears the list. A name that is not a generated one cannot be ours."""
        if name.startswith(DRAIN_MARK):
            return name in marks
        return name in existing or not _GENERATED.fullmatch(name)

    names = [*filter(is_kept, written), *(mark for mark in marks if mark not in written)]
    if move.lowers:
        names += ending_unnamed(group.workers, [*written, *pods_of(group.evicted)])
    to_delete = (*names, *going)
    return GroupTarget(move, drains, tuple(going), None if to_delete == written else to_delete)
