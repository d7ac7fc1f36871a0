"""Orders the clusters that want a permit of --max-shrinks, and counts what each has lost."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime

from reconciler.model.outcome import Patch, Result, ServiceOutcome
from reconciler.model.plan import Allowance, GroupPlan
from reconciler.model.snapshot import Cluster

# By the UID of each cluster that has one: the replicas that its groups lost in earlier passes.
Permits = Mapping[str, Mapping[str, int]]
NO_PERMITS: Permits = {}

AUTOSCALER = "python-requests"  # its name in managedFields


def in_permit_order(wanting: Iterable[Cluster]) -> list[Cluster]:
    """Sorts clusters into the order in which they get permits, by their state alone.

    Namespaces take turns, and the cluster that was written longest ago goes first. So a cluster
    that is patched, or reverted, moves to the back.
    """
    ahead: Counter[str] = Counter()
    line: list[tuple[int, Cluster]] = []
    for cluster in sorted(wanting, key=lambda each: (_waiting_since(each), each.key)):
        line.append((ahead[cluster.key.namespace], cluster))
        ahead[cluster.key.namespace] += 1
    return [cluster for _, cluster in sorted(line, key=lambda place: place[0])]


def allowance_of(outcome: ServiceOutcome, cluster: Cluster, permits: Permits) -> Allowance:
    gained: Counter[str] = Counter()
    for patch in outcome.patches_of(cluster):
        # While the cluster is as it was, only one of a lost patch and its repeat can land.
        for group in patch.plan.groups if _changed(patch, cluster) else ():
            step = group.observed.replicas_gained(group.target)
            if patch.after or (patch.result is Result.UNKNOWN and step < 0):
                gained[group.name] += step
    if cluster.uid in permits:
        gained.subtract(permits[cluster.uid])
    return Allowance(cluster.uid in permits, gained)


def permits_used(outcome: ServiceOutcome) -> dict[str, Counter[str]]:
    """Counts the replicas lost by each cluster that used a permit, by UID and group."""
    # A patch uses a permit if it took workers, or may have, or under `diff` would.
    plans = [
        patch.plan
        for patch in outcome.patches
        if patch.after or patch.result is Result.UNKNOWN
        if patch.result is not Result.ALTERED or _changed(patch, patch.after)
    ]
    lost: dict[str, Counter[str]] = {}
    for plan in (*plans, *outcome.to_patch):
        if plan.needs_permit:
            steps = {group.name: _replicas_lost(group) for group in plan.groups}
            lost.setdefault(plan.cluster.uid, Counter()).update(steps)
    return lost


def _replicas_lost(group: GroupPlan) -> int:
    """Counts the replicas that the group's plan removes or drains."""
    # The patch before a drain lowers no count, yet the drain is what loses the replicas.
    draining = len({drain.pod for drain in group.drains}) / max(1, group.live.pods_per_replica)
    return max(0, -group.observed.replicas_gained(group.target), math.ceil(draining))


def _changed(patch: Patch, cluster: Cluster | None) -> bool:
    return cluster is not None and cluster.generation != patch.plan.cluster.generation


def _waiting_since(cluster: Cluster) -> datetime:
    """Gives the time from which the cluster counts as waiting for a permit."""
    # The autoscaler's writes do not count, or a busy cluster would never have its turn.
    writer = cluster.last_writer
    by_autoscaler = writer and cluster.layout.autoscaling and writer.manager == AUTOSCALER
    return cluster.created if by_autoscaler else cluster.written
