"""Stage 3, wanted: the desired counts, with the spares that a replacement needs on top."""

from functools import partial

from reconciler.model.counts import MAX_COUNT, Field
from reconciler.plan.choice.drain_choice import Choice, choose, workers_needed
from reconciler.plan.choice.obstacles import pods_of
from reconciler.plan.circumstances import Circumstances
from reconciler.plan.evictions import companions
from reconciler.plan.facts import Facts, GroupFacts
from reconciler.plan.limits import workers_over_limit
from reconciler.plan.move import Move
from reconciler.plan.ray_view import Activity, RayView


def want(facts: Facts, case: Circumstances) -> list[Move]:
    """Adds each group's spares. Until Ray has been asked, only an evicted worker gets a new one."""
    ray, limit = facts.ray, case.policy.max_workers
    wanted = [_with_spares(g, g.successors_in_place + g.spares_in_use) for g in facts.groups]
    choices = choose(wanted, ray) if ray and ray.answer is not None and facts.replaces else {}

    def is_too_many(candidate: Move) -> bool:
        counts = {m.name: m.to for m in wanted if not m.shrinks} | {candidate.name: candidate.to}
        return limit is not None and workers_over_limit(case.cluster, counts, limit) is not None

    for number, group in enumerate(facts.groups):
        if group.replacement is None or group.observed.workers is None:
            continue
        # After a hook, no run may come to take a successor's place back.
        successors = group.successors_in_place if case.policy.is_hook else group.successors
        having, spares = partial(_with_spares, group), group.spares_in_use
        least = group.successors_in_place + spares
        if ray and (choice := choices.get(group.observed.name)) and group.to_replace:
            if not (choice.lacking_room or choice.stranded):  # or else even idle ones are needed
                busy = [r for r in group.observed.replicas or () if not ray.holds_no_work(r)]
                having = partial(having, in_use=len(busy))
            most = group.replacement.max_surge
            spares = _spares_needed(having(successors + spares), most, choice, ray)
            least = max(1, least + (not choice.chosen))
        # Fewer will do, unless no worker to replace could move. Then the limit's hold says why.
        total = successors + spares
        while total > least and is_too_many(having(total)):
            total -= 1
        wanted[number] = _for_autoscaler_v1(having(total), case)
    return wanted


def _for_autoscaler_v1(move: Move, case: Circumstances) -> Move:
    """Raises `replicas` too. Version 1 counts no evicted pod, so its own raise brings no pod."""
    layout, evicted = case.cluster.layout, len(move.group.evicted)
    if not (evicted and layout.autoscaler_v1) or case.policy.is_hook:
        return move
    counts = {**move.wanted, Field.REPLICAS: min(move.facts.usual.size + evicted, move.to.maximum)}
    return Move(move.facts, counts, move.live.merged(counts))


def _spares_needed(move: Move, most: int, choice: Choice, ray: RayView) -> int:
    """Counts the spares that the group should have, up to `most`."""
    # A spare is added only while no other is starting. Spares stay until the old workers are empty.
    group, to_replace, replicas = move.group, move.facts.to_replace, move.group.replicas or []
    if all(ray.all_in(each, Activity.GONE) for each in to_replace):
        return 0
    more = 0
    if not group.autoscaling:
        others = (w for replica in replicas if replica not in choice.busy for w in replica)
        exist = group.occupied >= max(move.live.size, move.to.size)
        if exist and all(map(ray.is_up, others)):
            # The successor of an empty one is as good as a spare.
            empty = sum(each in (*choice.gone, *choice.idle) for each in to_replace)
            # Just after a drain, a new replica may have its room before Ray says where it runs.
            is_stranded = ray.no_drain_pending and bool(choice.stranded)
            more = max(len(choice.lacking_room) - empty, is_stranded)
        if choice.stranded or (choice.unmovable and not choice.chosen):
            # An evicted model has no time to wait for one new worker after another.
            along = companions(group.evicted, ray).intersection(pods_of(to_replace))
            more = max(more, len(along) - move.facts.spares_in_use)
    elif group.live.pods_per_replica == 1:
        needs = [workers_needed(each, ray) for each in choice.lacking_room]
        needed = max(*needs, min(most, sum(needs)), len(choice.stranded))
        more = max(0, needed - max(0, move.to.maximum - len(replicas) - len(group.evicted)))
    return min(most, move.facts.spares_in_use + more)


def _with_spares(group: GroupFacts, spares: int, in_use: int = MAX_COUNT) -> Move:
    """Puts the spares on top of the desired size, or of the replicas in use if those are more.

    Under autoscaling only the maximum rises, and the autoscaler brings the spare.
    """
    observed, usual = group.observed, group.usual
    live, autoscaling = observed.live.counts, observed.autoscaling
    places = group.without_spares.room(autoscaling) - len(observed.evicted)
    in_use = min(in_use, len(observed.replicas or ()), places)
    base = max(usual.room(autoscaling), in_use if group.to_replace else 0)
    size = min(MAX_COUNT, base + spares)
    raised = (Field.MAX,) if autoscaling else (Field.REPLICAS, Field.MAX)
    surge = {field: size - usual[field] for field in raised if spares and size > usual[field]}
    surged_before = group.replacement.added_in(live) if group.replacement else ()
    fields = (*group.desired.counts, *surged_before, *surge)
    counts = {field: usual[field] + surge.get(field, 0) for field in fields}
    return Move(group, counts, live.merged(counts))
