"""`graceful` under autoscaling, where Ray's autoscaler removes the workers above a maximum.

It chooses single hosts, some seconds later, and takes busy ones if too few are idle by then. So the
idle ones are drained first, and the maximum falls only by workers that can be given no more work.
"""

from dataclasses import replace
from typing import NamedTuple

from reconciler.base.text import plural
from reconciler.model.plan import GroupPlan
from reconciler.model.workers import Phase
from reconciler.plan.limits import down_to
from reconciler.plan.workers.drain_choice import STILL_JOINING, Choice, to_replace, workers_needed
from reconciler.plan.workers.ray_view import Activity, RayView
from reconciler.plan.workers.removal import Replica, called, least_useful_first, replicas_of


class Lowered(NamedTuple):
    group: GroupPlan
    leaving: list[Replica]  # the maximum falls once the autoscaler has removed these
    obstacles: list[str]  # why no more can go


def lower_maximum(
    group: GroupPlan, choice: Choice | None, view: RayView, unknown: str | None
) -> Lowered:
    """`choice` is given while the cluster replaces workers, whose work may need the idle ones.

    `unknown` is set if the group's pods cannot be sorted into replicas, and says why.
    """
    live, target = group.live.counts, group.target
    if unknown and group.workers is None:
        kept = replace(target, maximum=max(target.maximum, live.maximum))
        return Lowered(replace(group, target=kept), [], [unknown] * (kept != target))
    if not (group.shrinks and group.workers):
        return Lowered(group, [], [])
    replicas = least_useful_first(replicas_of(group) or ())
    # All that exist, also above the live maximum: or a drained one would be counted at each step.
    existing = max(len(replicas), group.observed.size)
    surplus = existing - target.maximum
    gone = [each for each in replicas if view.all_in(each, Activity.GONE)]
    idle = [each for each in replicas if view.all_in(each, Activity.GONE, Activity.IDLE)]
    draining = [each for each in replicas if Activity.DRAINING in map(view.activity, each)]
    replaced = []
    if choice:
        replaced = [each for each in to_replace(group) if len(each) == 1 and each in choice.busy]
        idle = [each for each in idle if each in choice.chosen]
    going = list(dict.fromkeys([*gone, *draining, *replaced, *idle]))[:surplus]
    # KubeRay deletes the whole replica of each host that the autoscaler picks, and that may be the
    # idle host of a busy one. Only hosts that never started are sure to be picked first.
    at_once = [
        replica
        for replica in going
        if replica not in (*draining, *replaced)
        if len(replica) == 1 or all(worker.phase is Phase.PENDING for worker in replica)
    ]
    if len(at_once) < surplus:
        target = down_to(group, min(existing - len(at_once), group.observed.size))
    drains = view.drains_of(replica for replica in going if replica not in draining)
    staying = [replica for replica in replicas if replica not in going]
    obstacles = [unknown] if unknown else [_why_it_stays(replica, view) for replica in staying]
    return Lowered(
        replace(group, target=target, drains=drains),
        [replica for replica in going if replica not in at_once],
        obstacles if len(going) < surplus else [],
    )


def drain_replaced(group: GroupPlan, choice: Choice, view: RayView) -> GroupPlan:
    """The autoscaler adds a worker for what a drain moves, and removes the one that is empty."""
    if group.replacing is None:
        return group
    going = [*choice.idle]
    # With a host that has emptied, KubeRay would delete the others of its replica, busy or not.
    if group.live.pods_per_replica == 1 and not group.shrinks:
        going += choice.busy
        going = going or _next_batch(group, choice, view, group.replacing.record.max_surge)
    drains = view.drains_of(replica for replica in going if replica in to_replace(group))
    return replace(group, drains=tuple(dict.fromkeys([*group.drains, *drains])))


def _next_batch(group: GroupPlan, choice: Choice, view: RayView, max_surge: int) -> list[Replica]:
    """Those for whose successors the live maximum leaves room. Some proxy must stay Ready."""
    headroom = min(group.live.counts.maximum, group.target.maximum) - len(group.staying)
    batch: list[Replica] = []
    for replica in choice.lacking_room:
        larger = [*batch, replica]
        needed = sum(workers_needed(each, view) for each in larger)
        going = view.node_ids(worker for each in larger for worker in each)
        may_go_together = needed <= max_surge and view.has_a_proxy_without(going)
        if needed <= headroom and (may_go_together or not batch):
            batch.append(replica)
    return batch


def _why_it_stays(replica: Replica, view: RayView) -> str:
    if view.all_in(replica, Activity.IDLE):
        return f"{called(replica)} is needed for work that is moving"
    if Activity.JOINING in map(view.activity, replica):
        return f"{called(replica)} {STILL_JOINING}"
    held = [work.what for work in view.work_on(replica)] or ["unknown work"]
    more = f" and {plural(len(held) - 1, 'other thing')}" if len(held) > 1 else ""
    return f"{called(replica)} holds {held[0]}{more}"
