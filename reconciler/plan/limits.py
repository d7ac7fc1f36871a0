"""The arithmetic of --max-scale-down and --max-workers."""

from dataclasses import replace

from reconciler.model.counts import FIELDS, Counts, Field
from reconciler.model.plan import ClusterPlan, GroupPlan


def step_down(group: GroupPlan, allowance: int) -> Counts:
    """Valid counts on the way to the target that lose no more than `allowance` replicas."""
    live, target = group.live.counts, group.target
    if group.replicas_gained(target) >= -allowance:
        return target
    if allowance == 0:
        raises_only = Counts(*(max(live[field], target[field]) for field in FIELDS))
        is_valid = raises_only.minimum <= raises_only.replicas <= raises_only.maximum
        if raises_only == live or (is_valid and group.replicas_gained(raises_only) == 0):
            return raises_only
    floor = live.size - allowance
    step = replace(target, maximum=max(target.maximum, floor))
    if Field.REPLICAS in group.desired:
        return replace(step, replicas=max(target.replicas, floor))
    if group.replicas_gained(step) < -allowance:  # only the minimum holds this group up
        return replace(step, minimum=floor)
    return step


def workers_over_limit(plan: ClusterPlan, limit: int) -> int | None:
    """The pods, or the autoscaler's reach, if the plan raises either to above the limit."""
    layout = plan.cluster.layout
    measures = [(layout.pods, sum(group.pods_gained(group.target) for group in plan.groups))]
    if layout.autoscaling:
        reach = sum(group.counts.maximum * group.pods_per_replica for group in layout.groups)
        gain = sum(
            (group.target.maximum - group.live.counts.maximum) * group.live.pods_per_replica
            for group in plan.groups
        )
        measures.append((reach, gain))
    return next((now + gain for now, gain in measures if gain > 0 and now + gain > limit), None)
