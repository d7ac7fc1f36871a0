"""What a replacement does to a group's counts: a spare comes if the work needs one, and goes again.

Choosing, draining and removing the old workers are the steps of `graceful`.
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial

from reconciler.model.counts import MAX_COUNT, Field
from reconciler.model.plan import ClusterPlan, GroupPlan, Replacing
from reconciler.model.ray import OnDrain
from reconciler.model.replacement import Replacement
from reconciler.plan.limits import workers_over_limit
from reconciler.plan.workers.drain_choice import (
    Choice,
    choose,
    no_drain_is_on_its_way,
    to_replace,
    workers_needed,
)
from reconciler.plan.workers.ray_view import Activity, RayView
from reconciler.plan.workers.removal import replicas_of
from reconciler.rules.times import is_in_force


def with_replacement(
    group: GroupPlan, recorded: Replacement | None, request: Replacement | None, now: datetime
) -> GroupPlan:
    """The group with its replacement, if it has one, and with the spares that it has now."""
    existing = {worker.name for worker in group.staying}
    record = recorded
    if record and group.workers is not None:
        record = replace(record, pods=record.pods & existing)
    if request and (more := request.pods & existing):
        record = _joined(record, replace(request, pods=more))
    if record is None:
        return group
    in_force = record.pods if is_in_force(record.until, now) else frozenset()
    if not group.autoscaling:  # the marks tell whose drain has begun, without Ray
        record = replace(record, pods=record.pods & (in_force | group.marked))
    spares = record.spares_in(group.live.counts, autoscaling=group.autoscaling)
    replacing = Replacing(record=record, in_force=in_force, asked=group.desired, raised={})
    in_use = len(replicas_of(group) or ())  # until Ray says otherwise
    return _with_spares(group, replacing, spares if record.pods else 0, in_use)


def _joined(record: Replacement | None, request: Replacement) -> Replacement:
    if record is None:
        return request
    return replace(
        record,
        pods=record.pods | request.pods,
        until=max(record.until, request.until),
        max_surge=max(record.max_surge, request.max_surge),
    )


def plan_spares(plan: ClusterPlan, view: RayView, max_workers: int | None) -> ClusterPlan:
    """Once Ray has been asked."""
    if view.answer is None or not plan.replaces:
        return plan
    wanted = _with_first_workers(_still_wanted(plan, view), view)
    cause = next(group.replacing.record for group in plan.groups if group.replacing)
    groups = [_with_pods(group, wanted, cause) for group in plan.groups]
    choices, settled = choose(groups, view), no_drain_is_on_its_way(plan, view)

    def is_too_many(candidate: GroupPlan) -> bool:
        others = (g for g in groups if g.name != candidate.name and not g.shrinks)
        then = replace(plan, groups=(*others, candidate))
        return max_workers is not None and workers_over_limit(then, max_workers) is not None

    for number, group in enumerate(groups):
        if (replacing := group.replacing) is None or group.workers is None:
            continue
        choice = choices[group.name]
        having = partial(_with_spares, group, replacing, in_use=_in_use(group, choice, view))
        most = replacing.record.max_surge
        spares = _spares_needed(having(group.spares), most, choice, view, settled=settled)
        # Fewer will do, unless nothing could move. Then the limit's hold says why.
        least = max(1, group.spares + (not choice.chosen))
        while spares > least and is_too_many(having(spares)):
            spares -= 1
        groups[number] = having(spares)
    return replace(plan, groups=tuple(groups))


def _still_wanted(plan: ClusterPlan, view: RayView) -> set[str]:
    """A drain cannot be undone, so one that has begun outlasts its time."""
    return {
        worker.name
        for group in plan.groups
        if group.replacing
        for replica in to_replace(group)
        if any(w.name in group.replacing.in_force for w in replica)
        or any(view.activity(w) is Activity.DRAINING or w.name in group.marked for w in replica)
        for worker in replica
    }


def _with_first_workers(pods: set[str], view: RayView) -> set[str]:
    """A model that spans workers moves only if the one with its actor is drained too."""
    work = view.work_on(worker for worker in view.workers if worker.name in pods)
    first = {node for each in work if each.on_drain is OnDrain.MOVES for node in each.anchors}
    return pods | {worker.name for worker in view.workers if view.node_ids([worker]) & first}


def _with_pods(group: GroupPlan, pods: set[str], cause: Replacement) -> GroupPlan:
    """A model's first worker may be in another group than those that were named."""
    own = frozenset(worker.name for worker in group.staying if worker.name in pods)
    if not (group.replacing or own) or replicas_of(group) is None or group.workers is None:
        return group
    replacing = group.replacing or Replacing(
        record=replace(cause, added={}, written={}), in_force=own, asked=group.desired, raised={}
    )
    return replace(group, replacing=replace(replacing, record=replace(replacing.record, pods=own)))


def _in_use(group: GroupPlan, choice: Choice, view: RayView) -> int:
    """The replicas that no shrink may take. While work lacks room, that is all of them."""
    replicas = replicas_of(group) or ()
    if choice.lacking_room or choice.stranded:
        return len(replicas)
    return sum(not view.all_in(each, Activity.GONE, Activity.IDLE) for each in replicas)


def _spares_needed(
    group: GroupPlan, most: int, choice: Choice, view: RayView, *, settled: bool
) -> int:
    """More come only while none is on its way. They stay until the last old worker is empty."""
    replicas = replicas_of(group) or []
    if all(view.all_in(each, Activity.GONE) for each in to_replace(group)):
        return 0
    more = 0
    if not group.autoscaling:
        others = (w for replica in replicas if replica not in choice.busy for w in replica)
        exist = len(replicas) >= max(group.live.counts.size, group.target.size)
        if exist and all(map(view.is_up, others)):
            # The successor of an empty one is as good as a spare.
            empty = sum(each in (*choice.gone, *choice.idle) for each in to_replace(group))
            # Just after a drain, a new replica may have its room before Ray says where it runs.
            more = max(len(choice.lacking_room) - empty, settled and bool(choice.stranded))
    elif group.live.pods_per_replica == 1:
        needs = [workers_needed(each, view) for each in choice.lacking_room]
        wanted = max(*needs, min(most, sum(needs)), len(choice.stranded))
        more = max(0, wanted - max(0, group.target.maximum - len(replicas)))
    return min(most, group.spares + more)


def _with_spares(group: GroupPlan, replacing: Replacing, spares: int, in_use: int) -> GroupPlan:
    """Under autoscaling only the maximum rises, and the autoscaler brings the spare.

    Where the replicas `in_use` hold a shrink back, it comes on top of those.
    """
    record, asked, live = replacing.record, replacing.asked, group.live.counts
    before = record.without_spares(live)
    usual = before.merged(asked)
    base = max(usual.room(group.autoscaling), min(in_use, before.room(group.autoscaling)))
    size = min(MAX_COUNT, base + spares)
    higher: Mapping[Field, int] = {}
    if spares and group.autoscaling:
        higher = {Field.MAX: size}
    elif spares:
        higher = {Field.REPLICAS: max(size, usual.replicas), Field.MAX: max(size, usual.maximum)}
    above = {field: n - usual[field] for field, n in higher.items() if n > usual[field]}
    desired = {
        field: usual[field] + above.get(field, 0)
        for field in (*asked, *record.added_in(live), *above)
    }
    replacing = replace(replacing, raised=above)
    return replace(group, desired=desired, target=live.merged(desired), replacing=replacing)
