"""The arithmetic of --max-workers."""

import itertools
from collections.abc import Callable, Iterable, Mapping

from reconciler.model.counts import Counts
from reconciler.model.layout import Group
from reconciler.model.snapshot import Cluster


def workers_over_limit(cluster: Cluster, counts: Mapping[str, Counts], limit: int) -> int | None:
    """Counts the pods that these groups' new counts allow, if that rises above the limit."""
    now, then = cluster.layout.groups, cluster.layout.with_counts(counts).groups
    measures = (_size, _maximum) if cluster.layout.autoscaling else (_size,)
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
