"""`graceful` under autoscaling, where Ray's autoscaler removes the workers above a maximum.

The autoscaler chooses single hosts, some seconds later, and takes busy ones if too few are idle by
then. So raydrift drains the idle ones first, and lowers the maximum only by workers that can be
given no more work.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from reconciler.base.text import plural, some_of
from reconciler.model.plan import Hold, HoldReason
from reconciler.model.workers import Phase
from reconciler.plan.choice.drain_choice import Choice, choose, workers_needed
from reconciler.plan.choice.obstacles import STILL_JOINING, name_of, pods_of
from reconciler.plan.evictions import missing_drains
from reconciler.plan.holds.draining import draining, why_replicas_are_unknown
from reconciler.plan.move import Move
from reconciler.plan.ray_view import Activity, RayView
from reconciler.plan.target import GroupTarget, Target
from reconciler.rules.removal import Replica, least_useful_first


class _Lowered(NamedTuple):
    move: Move
    to_drain: Sequence[Replica] = ()
    leaving: Sequence[Replica] = ()  # the maximum falls once the autoscaler has removed these
    reasons: Sequence[str] = ()  # why no more can go


def shrink_autoscaled(moves: Sequence[Move], view: RayView) -> Target:
    """Makes the target of a cluster with autoscaling, from its allowed moves."""
    choices = choose(moves, view) if any(move.facts.replacement for move in moves) else {}
    lowered = [_lower_maximum(move, choices.get(move.name), view) for move in moves]
    groups = []
    for move, to_drain, _, _ in lowered:
        replaced = _replaced_now(move, choices[move.name], view) if choices else ()
        drains = view.drains_of(dict.fromkeys([*to_drain, *replaced]))
        groups.append(GroupTarget(move, (*drains, *missing_drains(move.group, view))))
    loses = any(each.move.shrinks or each.drains for each in groups)
    return Target(groups, [*_holds(lowered, view)], choices, loses_none=not loses)


def _lower_maximum(move: Move, choice: Choice | None, view: RayView) -> _Lowered:
    """Lowers the group's maximum by the replicas that can go now, and picks those to drain."""
    # `choice` is given during a replacement, whose work may need the idle workers.
    group, unknown = move.group, why_replicas_are_unknown(move.group)
    if unknown and group.workers is None:
        kept = replace(move.to, maximum=max(move.to.maximum, move.live.maximum))
        return _Lowered(move.ending_at(kept), reasons=[unknown] * (kept != move.to))
    if not (move.shrinks and group.workers):
        return _Lowered(move)
    replicas = least_useful_first(group.replicas or ())
    # All that exist, also above the live maximum: or a drained one would be counted at each step.
    existing = max(len(replicas), group.size)
    surplus = existing - move.to.maximum
    gone = [each for each in replicas if view.all_in(each, Activity.GONE)]
    idle = [each for each in replicas if view.holds_no_work(each)]
    drained = [each for each in replicas if view.any_in(each, Activity.DRAINING)]
    replaced = []
    if choice:
        replaced = [one for one in move.facts.to_replace if len(one) == 1 and one in choice.busy]
        idle = [each for each in idle if each in choice.chosen]
    going = list(dict.fromkeys([*gone, *drained, *replaced, *idle]))[:surplus]
    # KubeRay deletes the whole replica of each host that the autoscaler picks, and that may be the
    # idle host of a busy one. Only hosts that never started are sure to be picked first.
    at_once = [
        replica
        for replica in going
        if replica not in (*drained, *replaced)
        if len(replica) == 1 or all(worker.phase is Phase.PENDING for worker in replica)
    ]
    floor = min(existing - len(at_once), group.size)
    staying = [replica for replica in replicas if replica not in going]
    reasons = [unknown] if unknown else [_why_it_stays(replica, view) for replica in staying]
    return _Lowered(
        move.ending_at(move.down_to(floor)) if len(at_once) < surplus else move,
        to_drain=[replica for replica in going if replica not in drained],
        leaving=[replica for replica in going if replica not in at_once],
        reasons=reasons if len(going) < surplus else [],
    )


def _replaced_now(move: Move, choice: Choice, view: RayView) -> list[Replica]:
    """Picks the replaced replicas to drain. The autoscaler adds a worker for their work."""
    facts, going = move.facts, [*choice.idle]
    # With a host that has emptied, KubeRay would delete the others of its replica, busy or not.
    if move.group.live.pods_per_replica == 1 and facts.replacement and not move.shrinks:
        going += choice.busy
        if not any(each in (*facts.to_replace, *facts.drained) for each in going):
            going = _next_batch(move, choice, view, facts.replacement.max_surge)
    return [replica for replica in going if replica in facts.to_replace]


def _next_batch(move: Move, choice: Choice, view: RayView, max_surge: int) -> list[Replica]:
    """Picks as many replicas to replace as the maximum has room for, and keeps a proxy Ready."""
    headroom = min(move.live.maximum, move.to.maximum) - len(move.group.staying)
    headroom -= len(move.group.evicted)
    batch: list[Replica] = []
    for replica in choice.lacking_room:
        larger = [*batch, replica]
        needed = sum(workers_needed(each, view) for each in larger)
        going = view.node_ids(worker for each in larger for worker in each)
        may_go_together = needed <= max_surge and view.has_a_proxy_without(going)
        if needed <= headroom and (may_go_together or not batch):
            batch.append(replica)
    return batch


def _holds(lowered: Sequence[_Lowered], view: RayView) -> Iterator[Hold]:
    if leaving := pods_of(replica for each in lowered for replica in each.leaving):
        message = f"maxReplicas falls once the autoscaler has removed {some_of(leaving, ', ')}."
        yield Hold(HoldReason.DRAINING, message, clears_by_itself=True, pods=tuple(leaving))
    else:
        facts = (each.move.facts for each in lowered if each.move.facts.replacement)
        moving = [replica for each in facts for replica in each.drained]
        yield from draining(moving, "The autoscaler removes each once it is empty.", view)
    if reasons := [reason for each in lowered for reason in each.reasons]:
        advice = "It falls further as the autoscaler or Serve frees workers."
        message = f"maxReplicas stays at the number that are busy: {some_of(reasons)}. {advice}"
        yield Hold(HoldReason.WORKERS_BUSY, message, view.any_in(view.workers, Activity.JOINING))


def _why_it_stays(replica: Replica, view: RayView) -> str:
    if view.all_in(replica, Activity.IDLE):
        return f"{name_of(replica)} is needed for work that is moving"
    if view.any_in(replica, Activity.JOINING):
        return f"{name_of(replica)} {STILL_JOINING.text}"
    held = [work.what for work in view.work_on(replica)] or ["unknown work"]
    more = f" and {plural(len(held) - 1, 'other thing')}" if len(held) > 1 else ""
    return f"{name_of(replica)} holds {held[0]}{more}"
