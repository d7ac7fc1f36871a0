"""Stage 1, desired: the counts of the spec, with any override in their place."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from reconciler.model.counts import Field
from reconciler.model.desired import Overridden, ScaleDown
from reconciler.model.observed_group import ObservedGroup
from reconciler.plan.circumstances import Circumstances
from reconciler.plan.evictions import evicted_replicas
from reconciler.plan.overrides.counts import overridden


@dataclass(frozen=True, slots=True)
class Desired:
    """What the user asks of one group."""

    observed: ObservedGroup
    counts: Mapping[Field, int]  # only those that raydrift manages
    overridden: Overridden | None  # the part of them that comes from an override, not the spec


def desire(case: Circumstances) -> list[Desired]:
    """Lists the groups that have a desired count, or a drain or a replacement to finish."""
    cluster, policy = case.cluster, case.policy
    in_spec = {group.name: group.counts for group in case.snapshot.desired.groups}
    overrides = overridden(case.snapshot, cluster, case.now, policy.groups)
    groups, found = _observe(case), []
    # A replacement may reach any group, through a model that spans workers.
    is_replacing = policy.replacement is not None or any(group.evicted for group in groups)
    for group in groups:
        name, override = group.name, overrides.get(group.name)
        is_under_way = group.live.marked or is_replacing or name in cluster.replacements
        if name in in_spec or override or is_under_way:
            counts = {**in_spec.get(name, {}), **(override.counts if override else {})}
            if group.autoscaling:
                counts.pop(Field.REPLICAS, None)
            found.append(Desired(group, counts, override))
    return found


def _observe(case: Circumstances) -> list[ObservedGroup]:
    cluster, layout = case.cluster, case.cluster.layout
    workers, by_group = case.snapshot.workers_of(cluster), defaultdict(list)
    for worker in workers or ():
        by_group[worker.group].append(worker)
    beyond = max(0, (cluster.available_workers or 0) - layout.pods) if layout.autoscaling else 0
    names_workers = case.mode is not ScaleDown.ANY
    return [
        ObservedGroup(
            live=live,
            position=position,
            autoscaling=layout.autoscaling,
            workers=None if workers is None else tuple(by_group[live.name]),
            evicted=evicted_replicas(live, by_group[live.name], case),
            pods_created=bool(workers) or cluster.available_workers is not None,
            pods_beyond_spec=beyond,
            names_workers=names_workers,
        )
        for position, live in enumerate(layout.groups)
        if case.policy.groups is None or live.name in case.policy.groups
    ]
