"""Warns where `raydrift scale` will not do what its user most likely hopes for."""

import math
from collections.abc import Iterator, Mapping

from reconciler.base.text import plural, quote
from reconciler.model.plan import GroupPlan, ServicePlan
from reconciler.model.snapshot import Service
from reconciler.spec.serve_replicas import most_workers_used


def scale_warnings(plan: ServicePlan, sizes: Mapping[str, int]) -> Iterator[str]:
    """Warns of sizes that will not have the effect that the user probably wants."""
    # `plan` has the new overrides, and none of them is applied yet.
    for group in (g for cluster in plan.clusters[:1] for g in cluster.groups if g.name in sizes):
        size, name = sizes[group.name], quote(group.name)
        if group.observed.autoscaling and group.observed.size > size:
            yield (
                f"Group {name} autoscales, so {size} is only its minimum, and it has "
                f"{plural(group.observed.size, 'replica')} now. The autoscaler removes only idle "
                "workers. To free the others, lower Serve's replicas in serveConfigV2."
            )
        elif size > group.observed.size and _has_unused_workers(plan.service, group, size):
            yield (
                f"Serve will not use all the new workers of group {name}: each deployment in "
                "serveConfigV2 has a fixed num_replicas. Raise that too."
            )


def _has_unused_workers(service: Service, group: GroupPlan, size: int) -> bool:
    """Whether Serve would leave some of the group's workers empty at this size."""
    # A healthy Serve has placed every replica already. Otherwise some may wait for a worker.
    used = most_workers_used(service.serve_config)
    all_placed = not service.serve_trouble
    return used < math.inf and (all_placed or size * group.live.pods_per_replica > used)
