"""The arithmetic of --max-scale-down and --max-workers."""

from dataclasses import replace

from reconciler.model.counts import FIELDS, Counts, Field
from reconciler.model.plan import ClusterPlan, GroupPlan
from reconciler.model.snapshot import Group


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
    now = layout.groups
    targets = {group.position: group.target for group in plan.groups}
    then = [replace(group, counts=targets.get(n, group.counts)) for n, group in enumerate(now)]
    for measure in (_pods, _reach) if layout.autoscaling else (_pods,):
        after = sum(map(measure, then))
        if after > max(limit, sum(map(measure, now))):
            return after
    return None


def _pods(group: Group) -> int:
    return group.counts.size * _most_hosts(group)


def _reach(group: Group) -> int:
    return group.counts.maximum * _most_hosts(group)


def _most_hosts(group: Group) -> int:
    """KubeRay 1.1.1 to 1.3 run one pod for each replica where numOfHosts is 0."""
    return 0 if group.suspend else max(1, group.pods_per_replica)
