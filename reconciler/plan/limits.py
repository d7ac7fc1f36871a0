"""The arithmetic of --max-scale-down and --max-workers."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace

from reconciler.model.counts import FIELDS, Counts, Field
from reconciler.model.layout import Group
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
    return down_to(group, group.observed.size - allowance)


def down_to(group: GroupPlan, floor: int) -> Counts:
    """Valid counts on the way to the target that leave room for `floor` replicas."""
    live, target = group.live.counts, group.target
    if floor > target.maximum and Field.MAX not in group.desired:
        return live  # its live minimum is above its maximum, and no step avoids the unmanaged one
    step = replace(target, maximum=max(target.maximum, floor))
    if Field.REPLICAS in group.desired:
        return replace(step, replicas=max(target.replicas, floor))
    if (
        group.replicas_gained(step) < floor - group.observed.size
    ):  # only the minimum holds this group up
        return replace(step, minimum=floor)
    return step


def workers_over_limit(plan: ClusterPlan, limit: int) -> int | None:
    """How many pods the plan runs, or lets the autoscaler run, if that rises above the limit."""
    layout = plan.cluster.layout
    now = layout.groups
    targets = {group.position: group.target for group in plan.groups}
    then = [replace(group, counts=targets.get(n, group.counts)) for n, group in enumerate(now)]
    measures = (_size, _maximum) if layout.autoscaling else (_size,)
    # Where numOfHosts is 0, KubeRay 1.1.1 to 1.3 run one pod a replica and other versions none.
    for measure, fewest_hosts in itertools.product(measures, (0, 1)):
        before, after = (_pods(groups, measure, fewest_hosts) for groups in (now, then))
        if after > max(limit, before):
            return after
    return None


def _pods(groups: Iterable[Group], replicas: Callable[[Counts], int], fewest_hosts: int) -> int:
    running = (group for group in groups if not group.suspend)
    return sum(replicas(g.counts) * max(fewest_hosts, g.pods_per_replica) for g in running)


def _size(counts: Counts) -> int:
    return counts.size


def _maximum(counts: Counts) -> int:
    return counts.maximum
