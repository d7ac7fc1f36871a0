"""Workers that are shutting down, and what their successors need.

KubeRay counts such a pod until it has gone, so its successor takes a higher count. Naming the pod
in `workersToDelete` would work once, but KubeRay then skips the group until that pod has gone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from reconciler.model.layout import Group
from reconciler.model.observed_group import ObservedGroup
from reconciler.model.ray import Drain, OnDrain
from reconciler.model.workers import Phase, Worker
from reconciler.plan.circumstances import Circumstances
from reconciler.plan.ray_view import RayView
from reconciler.rules.removal import Replica, by_replica, staying


def evicted_replicas(
    group: Group, workers: Sequence[Worker], case: Circumstances
) -> tuple[Replica, ...]:
    """Lists the replicas that are shutting down, and still take up a place in the group's count.

    One that will be gone in a minute needs no help. But a spare stays until its pod has gone.
    """
    cluster, has_spares = case.cluster, group.name in case.cluster.replacements
    deleted = (each for each in workers if each.gone_by and each.phase is not Phase.ENDED)
    ending = {each for each in deleted if has_spares or each.lingers(case.now)}
    if not ending or cluster.suspended or case.service.suspended:
        return ()
    named, hosts = set(group.to_delete or ()), group.pods_per_replica
    evicted = [
        replica
        for replica in by_replica(workers, hosts) or ()
        # Once a host has gone, KubeRay deletes the others, and makes no pod meanwhile.
        if len(replica) == hosts and ending.intersection(replica)
        if not any(worker.name in named for worker in replica)
    ]
    # A pod that a shrink removed has no place left in the count.
    count = max(group.counts.size, group.counts.replicas * cluster.layout.autoscaling)
    places = count - len(by_replica(staying(workers, named, hosts), hosts) or ())
    return tuple(evicted[: max(0, places)])


def deadline_of(replica: Replica) -> datetime:
    """Gives the time at which the first of an evicted replica's pods is killed."""
    return min(worker.gone_by for worker in replica if worker.gone_by)


def companions(evicted: Sequence[Replica], ray: RayView) -> set[str]:
    """Names the pods that share a model with these replicas. The model moves only as a whole."""
    work = ray.work_on(worker for replica in evicted for worker in replica)
    nodes = {node for each in work if each.on_drain is OnDrain.MOVES for node in each.nodes}
    return {worker.name for worker in ray.workers if ray.node_ids([worker]) & nodes}


def missing_drains(group: ObservedGroup, ray: RayView) -> Iterator[Drain]:
    """Gives the drains that Ray has not begun by itself, as when it never got the SIGTERM."""
    for replica in group.evicted:
        yield from (replace(d, deadline=deadline_of(replica)) for d in ray.drains_of([replica]))
