"""An observed worker group, and how many replicas it would gain or lose at other counts."""

import math
from dataclasses import dataclass
from functools import cached_property

from reconciler.model.counts import Counts
from reconciler.model.layout import Group
from reconciler.model.workers import Worker
from reconciler.rules.counts import lowers
from reconciler.rules.creation import pods_to_come
from reconciler.rules.removal import Replica, by_replica, staying


@dataclass(frozen=True, kw_only=True)
class ObservedGroup:
    """A group's spec and its pods. Planning reads this, and never changes it."""

    live: Group
    position: int  # its index in the cluster's `workerGroupSpecs`
    autoscaling: bool
    workers: tuple[Worker, ...] | None  # None if Pods may not be listed
    evicted: tuple[Replica, ...] = ()  # they are shutting down, and KubeRay still counts them
    pods_created: bool  # KubeRay has made the cluster's pods, so an absent one is really missing
    pods_beyond_spec: int  # of the whole cluster, by KubeRay's own count
    names_workers: bool  # in this scale-down mode raydrift picks the workers that go, not KubeRay

    @property
    def name(self) -> str:
        return self.live.name

    @cached_property
    def staying(self) -> list[Worker]:
        """The group's workers, without those that are ending or named for deletion."""
        live = self.live
        return staying(self.workers or (), live.to_delete or (), live.pods_per_replica)

    @cached_property
    def replicas(self) -> list[Replica] | None:
        """The workers that stay, by replica. None if the pods do not say which form a replica."""
        return by_replica(self.staying, self.live.pods_per_replica)

    @property
    def occupied(self) -> int:
        """The places in the group's count that are taken. The autoscaler counts no evicted pod."""
        return len(self.replicas or ()) + (0 if self.autoscaling else len(self.evicted))

    @property
    def pods_to_come(self) -> int:
        """The pods that KubeRay has yet to create."""
        live, workers = self.live, self.workers or ()
        return pods_to_come(live.counts, live.pods_per_replica, workers, live.to_delete or ())

    @property
    def marked(self) -> set[str]:
        """The group's pods whose drain may have begun."""
        pods = self.live.marked
        return pods & {w.name for w in self.staying} if pods and self.workers is not None else pods

    @cached_property
    def size(self) -> int:
        """The replicas that a patch could take away: those that exist, and would stay."""
        live = self.live.counts
        if self.workers is None and self.autoscaling:  # `replicas` may be far below what runs
            beyond = math.ceil(self.pods_beyond_spec / max(1, self.live.pods_per_replica))
            return min(live.size + beyond, max(0, live.maximum))
        if self.workers is None or not self.pods_created:
            return live.size
        if self.autoscaling:
            pods = self.staying
        elif self.names_workers:
            pods = [*self.staying, *(worker for each in self.evicted for worker in each)]
        else:  # KubeRay counts every pod that is not named
            pods = [each for each in self.workers if each.name not in (self.live.to_delete or ())]
        existing = math.ceil(len(pods) / max(1, self.live.pods_per_replica))
        if self.live.pods_per_replica > 1:  # some may lack a host
            existing = max(existing, len({each.replica for each in pods}))
        if not live.in_order:
            return existing
        return min(existing, live.maximum if self.autoscaling else live.size)

    def replicas_gained(self, counts: Counts) -> int:
        """Counts the replicas that the group gains at `counts`. Negative if it loses some."""
        live = self.live.counts
        if counts == live:
            return 0
        # A lower minimum removes nothing: the autoscaler only takes idle workers.
        size, room = self.size, counts.room(self.autoscaling)
        if room < size:
            return room - size
        return max(0, counts.size - (max(size, live.size) if live.in_order else size))

    def pods_gained(self, counts: Counts) -> int:
        return self.replicas_gained(counts) * self.live.pods_per_replica

    def is_lowered_by(self, counts: Counts) -> bool:
        """Whether `counts` allow fewer workers than the live ones, however many exist now."""
        return counts != self.live.counts and lowers(self.live.counts, counts, self.autoscaling)
