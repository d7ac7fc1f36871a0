"""Plans one cluster in five stages: desired, facts, wanted, allowed and target."""

from collections.abc import Sequence
from dataclasses import replace

from reconciler.model.plan import ClusterPlan, GroupPlan
from reconciler.plan.allowed import Allowed, allow
from reconciler.plan.circumstances import Circumstances
from reconciler.plan.desired import Desired, desire
from reconciler.plan.facts import Facts, gather_facts
from reconciler.plan.holds.draining import unreachable
from reconciler.plan.holds.replacing import replacing_holds
from reconciler.plan.move import Move
from reconciler.plan.records import group_plan, records_after
from reconciler.plan.target import GroupTarget, Target, idle_first, only_marking
from reconciler.plan.wanted import want
from reconciler.plan.workers.autoscaled import shrink_autoscaled
from reconciler.plan.workers.graceful import shrink_gracefully


def plan_cluster(case: Circumstances) -> ClusterPlan:
    desired = desire(case)
    if all(_is_at_rest(each, case) for each in desired):  # as nearly every cluster is
        cluster, groups = case.cluster, tuple(map(_unchanged_group, desired))
        return ClusterPlan(cluster, case.role, groups, cluster.owed, cluster.replacements)
    facts = gather_facts(desired, case)
    wanted = want(facts, case)
    # Planned as if permitted first, so that --max-shrinks is blamed only if it stops a shrink.
    permitted = replace(case, allowance=replace(case.allowance, permitted=True))
    plan = _plan_toward(wanted, facts, permitted)
    if plan.needs_permit and not case.allowance.permitted:
        return _plan_toward(wanted, facts, case)
    return plan


def _plan_toward(wanted: Sequence[Move], facts: Facts, case: Circumstances) -> ClusterPlan:
    """Runs the last two stages, and turns their result into the cluster's plan."""
    allowed = allow(wanted, facts, case)
    target = _make_target(allowed, facts, case)
    by_ray = target.holds
    if facts.ray and facts.ray.ray_state is None:
        is_held = [move.to for move in allowed.moves] != [each.move.to for each in target.groups]
        by_ray = [*unreachable(allowed.moves, facts.ray, is_held=is_held)]
    asks_ray = case.answer is None and bool(by_ray)
    holds = (*allowed.holds, *by_ray, *replacing_holds(target, facts.ray, case))

    def plan_for(groups: Sequence[GroupTarget], marking: ClusterPlan | None = None) -> ClusterPlan:
        return ClusterPlan(
            case.cluster,
            case.role,
            tuple(group_plan(group, case.snapshot) for group in groups),
            *records_after(() if facts.standstills else groups, case.cluster),
            holds=holds,
            lacks_permit=not case.allowance.permitted,
            needs_permit=allowed.needs_permit and (asks_ray or not target.loses_none),
            asks_ray=asks_ray,
            frozen=bool(facts.standstills),
            marking=marking,
        )

    drains = any(group.drains for group in target.groups)
    marking = plan_for([*map(only_marking, target.groups)]) if drains else None
    return plan_for(target.groups, marking)


def _make_target(allowed: Allowed, facts: Facts, case: Circumstances) -> Target:
    if facts.standstills:
        return Target([*map(GroupTarget, allowed.moves)])
    if facts.ray is None:
        return Target([*map(idle_first, allowed.moves)])
    if case.cluster.layout.autoscaling:
        return shrink_autoscaled(allowed.moves, facts.ray)
    return shrink_gracefully(allowed.moves, facts.ray, has_successor=case.has_successor)


def _is_at_rest(desired: Desired, case: Circumstances) -> bool:
    """Whether the group has no drift, override, replacement, eviction or pod to delete."""
    group, live = desired.observed, desired.observed.live
    is_replaced = case.policy.replacement or live.name in case.cluster.replacements
    has_drifted = live.counts.differences(desired.counts)
    return not (has_drifted or is_replaced or desired.overridden or live.to_delete or group.evicted)


def _unchanged_group(desired: Desired) -> GroupPlan:
    group, live = desired.observed, desired.observed.live.counts
    return GroupPlan(
        observed=group, desired=desired.counts, without_spares=live, wanted=live, target=live
    )
