"""The holds that only Ray's answer can lift, or that its absence causes."""

from collections.abc import Collection, Iterator, Sequence

from reconciler.base.text import quote, some_of
from reconciler.model.observed_group import ObservedGroup
from reconciler.model.plan import Hold, HoldReason
from reconciler.model.ray import OnDrain, Unreachable
from reconciler.plan.choice.obstacles import name_of, pods_of
from reconciler.plan.move import Move
from reconciler.plan.ray_view import RayView
from reconciler.rules.removal import Replica


def draining(
    replicas: Sequence[Replica], then: str, view: RayView, stranded: Collection[str] = ()
) -> Iterator[Hold]:
    """Reports the drains under way. `stranded` has the nodes whose work has lost its room."""
    stuck = [
        f"{name_of(replica)} holds {work.what}" + ", whose room was taken" * has_no_room
        for replica in replicas
        for work in view.work_on(replica)
        for has_no_room in [work.on_drain is OnDrain.MOVES and bool(work.nodes & {*stranded})]
        if has_no_room or work.on_drain is OnDrain.STAYS
    ]
    if pods := pods_of(replicas):
        until = f" That waits for work that does not move: {some_of(stuck)}." if stuck else ""
        message = f"Work is moving off {some_of(pods, ', ')}. {then}{until}"
        yield Hold(HoldReason.DRAINING, message, clears_by_itself=not stuck, pods=tuple(pods))


def why_replicas_are_unknown(group: ObservedGroup) -> str | None:
    if group.workers is None:
        return "raydrift could not list Pods (grant `list` on pods)"
    if group.replicas is None:
        return (
            f"the pods of group {quote(group.name)} do not say which hosts form a replica, "
            "as they do from KubeRay 1.6"
        )
    return None


def unreachable(moves: Sequence[Move], view: RayView, *, is_held: bool) -> Iterator[Hold]:
    """Reports that Ray gave no answer, if the moves need one. An eviction ends without it."""
    marked = any(move.group.marked and not move.group.autoscaling for move in moves)
    is_needed = is_held or marked or any(move.facts.to_replace for move in moves)
    cause = view.answer.cause if isinstance(view.answer, Unreachable) else "Time ran out first."
    if is_needed or any(move.group.evicted for move in moves):
        message = "Ray's account of the workers could not be read, so none that runs is removed."
        yield Hold(HoldReason.RAY_UNREACHABLE, f"{message} {cause}", clears_by_itself=not is_needed)
