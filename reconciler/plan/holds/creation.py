"""Whether KubeRay may still be creating a group's pods.

One reconcile creates all that are missing, and does not notice a lower count meanwhile. The next
one deletes the surplus by its own choice, which may be the workers that serve.
"""

from collections.abc import Collection
from datetime import datetime, timedelta

from reconciler.model.plan import GroupPlan
from reconciler.model.snapshot import Cluster
from reconciler.model.workers import Phase, Worker

_LONGEST_CREATE = timedelta(seconds=60)  # the API server's own limit for one request


def pods_to_come(group: GroupPlan) -> int:
    named, live = group.live.to_delete or (), group.live
    made = sum(w.phase is not Phase.ENDED and w.name not in named for w in group.workers or ())
    return live.counts.size * live.pods_per_replica - made if live.counts.in_order else 0


def has_given_up(cluster: Cluster, workers: Collection[Worker], now: datetime) -> bool:
    """Something such as a quota keeps the missing pods from being made."""
    if any(w.replica and w.gone_by and now - w.gone_by >= _LONGEST_CREATE for w in workers):
        return True  # KubeRay makes no pod while a host of a broken replica will not go
    written = (cluster.last_writer and cluster.last_writer.time) or cluster.created
    last_step = max([written, *(worker.created for worker in workers)])
    quiet = now - last_step >= _LONGEST_CREATE
    if cluster.failure:  # KubeRay writes its status when a reconcile ends
        return quiet or (cluster.status_time is not None and cluster.status_time >= last_step)
    return quiet and not cluster.reports_failures
