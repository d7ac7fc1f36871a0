"""Warns when a shrink leaves less than Serve's configuration asks for."""

import math
from collections.abc import Iterator

from reconciler.model.plan import ClusterPlan
from reconciler.spec.serve import least_need


def shortfalls(plan: ClusterPlan, serve_config: str) -> Iterator[str]:
    if not any(group.replicas_gained(group.desired_counts) < 0 for group in plan.groups):
        return
    layout = plan.cluster.layout
    desired = {group.position: group.desired_counts for group in plan.groups}
    offered = {"CPUs": layout.head_offer.cpus, "GPUs": layout.head_offer.gpus}
    for position, group in enumerate(layout.groups):
        counts = desired.get(position, group.counts)
        if pods := group.pods_per_replica * (counts.maximum if layout.autoscaling else counts.size):
            offered["CPUs"] += pods * group.offer.cpus
            offered["GPUs"] += pods * group.offer.gpus
    need = least_need(serve_config)
    for what, needed in (("CPUs", need.cpus), ("GPUs", need.gpus)):
        if needed > offered[what] and not math.isclose(needed, offered[what]):
            yield (
                f"Serve's configuration needs at least {needed:g} {what}, but the desired counts "
                f"leave RayCluster {plan.cluster.name} {offered[what]:g}. Lower Serve's replicas "
                "first."
            )
