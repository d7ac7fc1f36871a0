"""Whether KubeRay may still be creating a group's pods.

One reconcile creates all that are missing, and does not notice a lower count meanwhile. The next
one deletes the surplus by its own choice, which may be the workers that serve.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from reconciler.rules.annotations import FIELD_MANAGER
from reconciler.rules.base import Json, condition, dig
from reconciler.rules.counts import Counts
from reconciler.rules.workers import Phase, Worker

_LONGEST_CREATE = timedelta(seconds=60)  # the API server's own limit for one request
_COUNTS = frozenset(["f:replicas", "f:minReplicas", "f:maxReplicas"])


class Progress(NamedTuple):
    """What a cluster shows of KubeRay's work on it."""

    written: datetime  # when its groups last changed
    failure: str
    reports_failures: bool  # its status has conditions, as from KubeRay 1.3
    status_time: datetime | None


def pods_to_come(
    live: Counts, hosts: int, workers: Iterable[Worker], to_delete: Sequence[str]
) -> int:
    made = sum(each.phase is not Phase.ENDED and each.name not in to_delete for each in workers)
    return live.size * hosts - made if live.in_order else 0


def has_given_up(progress: Progress, workers: Sequence[Worker], now: datetime) -> bool:
    """Whether KubeRay has stopped creating the missing pods, as when a quota refuses them."""
    if any(w.replica and w.gone_by and now - w.gone_by >= _LONGEST_CREATE for w in workers):
        return True  # KubeRay makes no pod while a host of a broken replica will not go
    last_step = max([progress.written, *(worker.created for worker in workers)])
    quiet = now - last_step >= _LONGEST_CREATE
    if progress.failure:  # KubeRay writes its status when a reconcile ends
        return quiet or (progress.status_time is not None and progress.status_time >= last_step)
    return quiet and not progress.reports_failures


def failure_of(status: Json) -> str:
    """Why KubeRay last failed to create or delete a pod."""
    return str(condition(status, "ReplicaFailure").get("message") or status.get("reason") or "")


def last_write(meta: Json) -> Json | None:
    """Finds the entry of `managedFields` whose writer last changed the groups' counts.

    Before KubeRay 1.8 the list of groups is atomic, so whoever changed it last owns all of it.
    From then on it is a list by key, and each field has an owner of its own.
    """
    owners = [entry for entry in meta.get("managedFields") or () if _owns_a_count(entry)]
    return max(owners, key=_recency, default=None)


def _owned_groups(entry: Json) -> Json | None:
    groups: Json | None = dig(entry, "fieldsV1", "f:spec", "f:workerGroupSpecs")
    return groups


def _owns_a_count(entry: Json) -> bool:
    groups = _owned_groups(entry)
    return groups == {} or any(_COUNTS.intersection(each) for each in (groups or {}).values())


def _recency(entry: Json) -> tuple[bool, str, bool, bool]:
    """Orders the owners of counts. An entry's time is that of its writer's last change to anything.

    Whoever made the groups keeps the bounds that nobody changed, so those show no later write.
    Within one second, a patch follows the creation, and a revert follows raydrift's patch.
    """
    fields = {field for group in (_owned_groups(entry) or {}).values() for field in group}
    made_them = entry.get("operation") == "Update" and "." in fields
    return (
        not made_them or "f:replicas" in fields,
        entry.get("time") or "",
        not made_them,
        entry.get("manager") != FIELD_MANAGER,
    )
