"""Which of a group's workers are left to lose, and the order in which they go."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import timedelta

from reconciler.rules.workers import Phase, Worker

Replica = tuple[Worker, ...]

# Before a pod's name in `workersToDelete`, it says that Ray must be asked about that pod. No pod
# can have such a name, so KubeRay deletes nothing for it.
DRAIN_MARK = "draining:"
# How long after a replacement's end its last drain is left to finish, where Ray cannot be asked.
TIME_FOR_A_LAST_DRAIN = timedelta(hours=1)


def staying(workers: Sequence[Worker], to_delete: Iterable[str], hosts: int) -> list[Worker]:
    """Returns the workers that are not already on their way out."""
    named = set(to_delete)
    lost = {each.replica for each in workers if each.ending or each.name in named} - {None}
    together = hosts > 1  # KubeRay takes a replica's other hosts too
    return [
        each
        for each in workers
        if not (each.ending or each.name in named or (together and each.replica in lost))
    ]


def by_replica(workers: Sequence[Worker], hosts: int) -> list[Replica] | None:
    """Groups workers into replicas. Returns None if no label says which hosts belong together."""
    if hosts <= 1:
        return [(worker,) for worker in workers]
    if not all(worker.replica for worker in workers):
        return None
    replicas: dict[str | None, Replica] = {}
    for worker in workers:
        replicas[worker.replica] = (*replicas.get(worker.replica, ()), worker)
    return list(replicas.values())


def least_useful_first(replicas: Iterable[Replica]) -> list[Replica]:
    """Sorts replicas: those that do not run come first, then those not Ready, then the newest."""

    def usefulness(replica: Replica) -> tuple[bool, bool, float, str]:
        running = all(worker.phase is Phase.RUNNING for worker in replica)
        ready = any(worker.ready for worker in replica)  # only one of its hosts has Serve's proxy
        return running, ready, -max(w.created for w in replica).timestamp(), replica[0].name

    return sorted(replicas, key=usefulness)


def ending_unnamed(workers: Iterable[Worker], to_delete: Sequence[str]) -> list[str]:
    """Lists the pods that are shutting down but are not in `workersToDelete`.

    KubeRay counts such a pod unless it is named there, and would delete another.
    """
    return [worker.name for worker in workers if worker.ending and worker.name not in to_delete]
