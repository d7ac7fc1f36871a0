"""The arithmetic of --max-workers."""

import itertools
from collections.abc import Iterable, Mapping

from reconciler.model.counts import Counts
from reconciler.model.layout import Group
from reconciler.model.snapshot import Cluster


def workers_over_limit(cluster: Cluster, counts: Mapping[str, Counts], limit: int) -> int | None:
    """Counts the pods that the new counts allow. None unless they rise above the limit."""
    now, then = cluster.layout.groups, cluster.layout.with_counts(counts).groups
    measures = (False, True) if cluster.layout.autoscaling else (False,)
    # Where numOfHosts is 0, KubeRay 1.1.1 to 1.3 run one pod a replica and other versions none.
    for at_maximum, fewest_hosts in itertools.product(measures, (0, 1)):
        before, after = (_pods(each, fewest_hosts, at_maximum=at_maximum) for each in (now, then))
        if after > max(limit, before):
            return after
    return None


def _pods(groups: Iterable[Group], fewest_hosts: int, *, at_maximum: bool) -> int:
    running = (group for group in groups if not group.suspend)
    return sum(g.counts.room(at_maximum) * max(fewest_hosts, g.pods_per_replica) for g in running)
