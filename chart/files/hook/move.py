"""One worker group on its way to the desired counts."""

from __future__ import annotations

from dataclasses import astuple, dataclass, replace
from datetime import datetime

from reconciler.rules.base import Json, dig
from reconciler.rules.counts import CRD_DEFAULTS, Counts, lowers
from reconciler.rules.creation import pods_to_come
from reconciler.rules.removal import (
    DRAIN_MARK,
    Replica,
    by_replica,
    ending_unnamed,
    least_useful_first,
    staying,
)
from reconciler.rules.workers import Worker


def counts_of(group: Json) -> Counts:
    return Counts(*(group.get(field, default) for field, default in CRD_DEFAULTS.items()))


def hosts_of(group: Json) -> int:
    return group.get("numOfHosts") or 1


@dataclass
class Move:
    position: int
    group: Json
    autoscaling: bool
    target: Counts
    ends_replacement: bool = False  # the group's replacement is over, and so is any drain of it
    pods: list[Worker] | None = None  # None if they were not listed
    going: list[Replica] | None = None  # the replicas that Ray lets go, if it has a say

    @property
    def name(self) -> str:
        return str(self.group["groupName"])

    @property
    def live(self) -> Counts:
        return counts_of(self.group)

    @property
    def named(self) -> list[str]:
        return dig(self.group, "scaleStrategy", "workersToDelete") or []

    @property
    def changes(self) -> list[tuple[str, int, int]]:
        fields = zip(CRD_DEFAULTS, astuple(self.live), astuple(self.target))
        return [(field, old, new) for field, old, new in fields if old != new]

    @property
    def lowers(self) -> bool:
        return lowers(self.live, self.target, self.autoscaling)

    @property
    def size(self) -> int:
        """The number of replicas that a patch could take away."""
        if self.pods is None and self.autoscaling:  # `replicas` may be far below what runs
            return self.live.maximum
        if not self.pods:
            return self.live.size
        left = sum(not pod.ending and pod.name not in self.named for pod in self.pods)
        return len(self.replicas()) or -(-left // hosts_of(self.group))

    @property
    def loss(self) -> int:
        return max(0, self.size - self.target.room(self.autoscaling)) if self.lowers else 0

    @property
    def shrinks(self) -> bool:
        return self.loss > 0

    @property
    def lacks_pods(self) -> bool:
        """Whether KubeRay has pods yet to create, so that a shrink might take running ones."""
        pods = self.pods or ()
        if self.autoscaling or not (self.lowers and any(pod.runs_ray for pod in pods)):
            return False
        return pods_to_come(self.live, hosts_of(self.group), pods, self.named) > 0

    @property
    def is_draining(self) -> bool:
        if self.pods is None:
            return any(name.startswith(DRAIN_MARK) for name in self.named)
        return any(DRAIN_MARK + pod.name in self.named for pod in self.pods)

    def has_lingering_pod(self, now: datetime) -> bool:
        unnamed = (pod for pod in self.pods or () if pod.name not in self.named)
        return not self.autoscaling and any(pod.lingers(now) for pod in unnamed)

    def lose_at_most(self, replicas: int) -> bool:
        """Raises the target so that at most this many replicas go. Returns whether it had to."""
        if self.loss <= replicas:
            return False
        floor = self.size - replicas
        step = replace(self.target, maximum=max(self.target.maximum, floor))
        if step.room(self.autoscaling) < floor:  # only `replicas` or the minimum can hold it up
            moves = step.replicas != self.live.replicas
            step = replace(step, replicas=floor) if moves else replace(step, minimum=floor)
        self.target = step
        return True

    def replicas(self) -> list[Replica]:
        """Lists the remaining replicas, the first to go first. Empty if that cannot be told."""
        hosts = hosts_of(self.group)
        workers = staying(self.pods or (), self.named, hosts)
        return least_useful_first(by_replica(workers, hosts) or ())

    def pods_to_delete(self) -> list[str]:
        """The pods to add to `workersToDelete`."""
        surplus = self.replicas()[: self.loss] if self.going is None else self.going
        chosen = [pod.name for hosts in surplus for pod in hosts]
        return ending_unnamed(self.pods or (), self.named) + chosen

    def workers_to_delete_step(self, names: list[str]) -> Json:
        """The step of a patch that sets `workersToDelete`."""
        strategy = {**self.group.get("scaleStrategy", {}), "workersToDelete": names}
        path = f"/spec/workerGroupSpecs/{self.position}/scaleStrategy"
        return {"op": "add", "path": path, "value": strategy}
