"""Shares --max-shrinks among the fleet. A cluster needs a permit to lose workers."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from reconciler.model.snapshot import Cluster

AUTOSCALER = "python-requests"  # its name in managedFields


def allocate(wanting: Iterable[Cluster], permits: int) -> frozenset[str]:
    """The UIDs of the clusters that get one. It depends on their state, and on nothing else.

    Namespaces take turns, and the cluster that was written longest ago goes first. So one that
    is patched, or reverted, moves to the back.
    """
    ahead: Counter[str] = Counter()
    line: list[tuple[int, int, str]] = []
    for cluster in sorted(wanting, key=lambda each: (_waiting_since(each), each.key)):
        line.append((ahead[cluster.key.namespace], len(line), cluster.uid))
        ahead[cluster.key.namespace] += 1
    return frozenset(uid for *_, uid in sorted(line)[: max(0, permits)])


def _waiting_since(cluster: Cluster) -> datetime:
    """The autoscaler's writes do not count, or a busy cluster would never have its turn."""
    writer = cluster.last_writer
    if writer is None or (cluster.layout.autoscaling and writer.manager == AUTOSCALER):
        return cluster.created
    return writer.time or cluster.created
