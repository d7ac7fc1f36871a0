"""The hold `replacing`: which workers are being replaced, and what that waits for."""

from dataclasses import replace

from reconciler.base.text import plural, quote, some_of
from reconciler.model.plan import ClusterPlan, GroupPlan, Hold, HoldReason
from reconciler.model.replacement import Replacement
from reconciler.plan.workers.drain_choice import Choice, choose, to_replace, why_not
from reconciler.plan.workers.ray_view import RayView
from reconciler.plan.workers.removal import called, replicas_of
from reconciler.rules.times import format_time


def with_replacing_hold(plan: ClusterPlan, view: RayView | None) -> ClusterPlan:
    if not plan.replaces:
        return plan
    known = view if view and view.ray_state and not plan.frozen else None
    choices = choose(plan.groups, known) if known else {}
    sentences, stuck = [], False
    for group in plan.groups:
        if group.replacing is None:
            continue
        record = group.replacing.record
        sentences.append(_what_is_replaced(group, record))
        if known and record.pods:
            obstacles = _obstacles(group, record, choices[group.name], known)
            sentences += obstacles or _next_step(group, choices[group.name], known)
            stuck |= bool(obstacles)
    hold = Hold(HoldReason.REPLACING, " ".join(sentences), passing=not stuck)
    return replace(plan, holds=(*plan.holds, hold))


def _what_is_replaced(group: GroupPlan, record: Replacement) -> str:
    if not record.pods:
        return f"Group {quote(group.name)} returns to its usual counts."
    spares = f", with {plural(group.spares, 'spare')}" if group.spares else ""
    return (
        f"Group {quote(group.name)} replaces {some_of(sorted(record.pods), ', ')}{spares}. "
        f"No drain for that begins after {format_time(record.until)}."
    )


def _obstacles(group: GroupPlan, record: Replacement, choice: Choice, view: RayView) -> list[str]:
    """What no later run gets past by itself."""
    if replicas_of(group) is None:
        return ["Its pods do not say which hosts form a replica, as they do from KubeRay 1.6."]
    if group.autoscaling and group.live.pods_per_replica > 1:
        busy = [each for each in to_replace(group) if each not in (*choice.gone, *choice.idle)]
        why = "is busy, and the autoscaler would remove all its hosts once one is empty"
        return [f"{called(replica)} {why}." for replica in busy[:1]]
    lasting = [each for each in choice.unmovable if each not in choice.lacking_room]
    found = [f"{called(each)} {why_not(choice.unmovable[each])}." for each in lasting[:3]]
    all_up = len(replicas_of(group) or ()) >= group.target.size and all(
        map(view.is_up, group.staying)
    )
    if (
        choice.lacking_room
        and all_up
        and group.spares >= record.max_surge
        and not (choice.chosen or group.drains)
    ):
        first = choice.lacking_room[0]
        found.append(
            f"{called(first)} {why_not(choice.unmovable[first])}. If it needs more new workers "
            "at once, raise --max-surge."
        )
    unplaced = (each for each in group.staying if each.trouble and each.name not in record.pods)
    if choice.lacking_room or choice.busy:
        found += (
            f"The old workers serve on while {w.name} is {w.trouble}." for w in list(unplaced)[:1]
        )
    return found


def _next_step(group: GroupPlan, choice: Choice, view: RayView) -> list[str]:
    if drains := sorted({drain.pod for drain in group.drains}):
        return [f"Next is the drain of {some_of(drains, ', ')}."]
    if not choice.lacking_room:
        return []
    if coming := [each.name for each in group.staying if not view.is_up(each)]:
        return [f"It waits for {some_of(coming, ', ')}."]
    return ["The work fits on no other worker, so a spare comes first."]
