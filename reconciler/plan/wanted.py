"""Stage 3, wanted: the desired counts, with the spares that a replacement needs on top."""

from functools import partial

from reconciler.model.counts import MAX_COUNT, Field
from reconciler.plan.choice.drain_choice import Choice, choose, workers_needed
from reconciler.plan.circumstances import Circumstances
from reconciler.plan.facts import Facts, GroupFacts
from reconciler.plan.limits import workers_over_limit
from reconciler.plan.move import Move
from reconciler.plan.ray_view import Activity, RayView


def want(facts: Facts, case: Circumstances) -> list[Move]:
    """Adds each group's spares. Until Ray has been asked, a group keeps its present spares."""
    wanted, ray = [_with_present_spares(group) for group in facts.groups], facts.ray
    if ray is None or ray.answer is None or not facts.replaces:
        return wanted
    choices, limit = choose(wanted, ray), case.policy.max_workers

    def is_too_many(candidate: Move) -> bool:
        counts = {m.name: m.to for m in wanted if not m.shrinks} | {candidate.name: candidate.to}
        return limit is not None and workers_over_limit(case.cluster, counts, limit) is not None

    for number, group in enumerate(facts.groups):
        observed = group.desired.observed
        if group.replacement is None or observed.workers is None:
            continue
        choice = choices[observed.name]
        having = partial(_with_spares, group, in_use=_in_use(group, choice, ray))
        most = group.replacement.max_surge
        spares = _spares_needed(having(group.spares), most, choice, ray, facts)
        # Fewer will do, unless nothing could move. Then the limit's hold says why.
        least = max(1, group.spares + (not choice.chosen))
        while spares > least and is_too_many(having(spares)):
            spares -= 1
        wanted[number] = having(spares)
    return wanted


def _with_present_spares(group: GroupFacts) -> Move:
    spares = group.spares if group.replacement and group.replacement.pods else 0
    return _with_spares(group, spares, len(group.desired.observed.replicas or ()))


def _in_use(group: GroupFacts, choice: Choice, ray: RayView) -> int:
    """Counts the replicas that no shrink may take: all of them, while any work lacks room."""
    replicas = group.desired.observed.replicas or ()
    if choice.lacking_room or choice.stranded:
        return len(replicas)
    return sum(not ray.holds_no_work(each) for each in replicas)


def _spares_needed(move: Move, most: int, choice: Choice, ray: RayView, facts: Facts) -> int:
    """Counts the spares that the group should have, up to `most`."""
    # A spare is added only while no other is starting. Spares stay until the old workers are empty.
    group, to_replace, replicas = move.group, move.facts.to_replace, move.group.replicas or []
    if all(ray.all_in(each, Activity.GONE) for each in to_replace):
        return 0
    more = 0
    if not group.autoscaling:
        others = (w for replica in replicas if replica not in choice.busy for w in replica)
        exist = len(replicas) >= max(move.live.size, move.to.size)
        if exist and all(map(ray.is_up, others)):
            # The successor of an empty one is as good as a spare.
            empty = sum(each in (*choice.gone, *choice.idle) for each in to_replace)
            # Just after a drain, a new replica may have its room before Ray says where it runs.
            is_stranded = facts.no_drain_pending and bool(choice.stranded)
            more = max(len(choice.lacking_room) - empty, is_stranded)
    elif group.live.pods_per_replica == 1:
        needs = [workers_needed(each, ray) for each in choice.lacking_room]
        needed = max(*needs, min(most, sum(needs)), len(choice.stranded))
        more = max(0, needed - max(0, move.to.maximum - len(replicas)))
    return min(most, move.facts.spares + more)


def _with_spares(group: GroupFacts, spares: int, in_use: int) -> Move:
    """Puts the spares on top of the desired size, or of the replicas in use if those are more.

    Under autoscaling only the maximum rises, and the autoscaler brings the spare.
    """
    desired, before = group.desired, group.without_spares
    live, autoscaling = desired.observed.live.counts, desired.observed.autoscaling
    usual = before.merged(desired.counts)
    base = max(usual.room(autoscaling), min(in_use, before.room(autoscaling)))
    size = min(MAX_COUNT, base + spares)
    raised = (Field.MAX,) if autoscaling else (Field.REPLICAS, Field.MAX)
    surge = {field: size - usual[field] for field in raised if spares and size > usual[field]}
    surged_before = group.replacement.added_in(live) if group.replacement else ()
    counts = {f: usual[f] + surge.get(f, 0) for f in (*desired.counts, *surged_before, *surge)}
    return Move(group, counts, live.merged(counts))
