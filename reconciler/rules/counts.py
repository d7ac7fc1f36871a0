"""What KubeRay makes of a worker group's three counts."""

from __future__ import annotations

from dataclasses import dataclass

from reconciler.rules.base import SLOTS

MAX_COUNT = 2**31 - 1
CRD_DEFAULTS = {"replicas": 0, "minReplicas": 0, "maxReplicas": MAX_COUNT}


@dataclass(frozen=True, **SLOTS)
class Counts:
    replicas: int
    minimum: int
    maximum: int

    @property
    def size(self) -> int:
        """The replicas that KubeRay runs. It clamps in this order, and writes nothing back."""
        return max(0, min(max(self.replicas, self.minimum), self.maximum))

    @property
    def in_order(self) -> bool:
        """From 1.6, KubeRay leaves a cluster as it is while any of its bounds are not."""
        return 0 <= self.minimum <= self.maximum

    def room(self, autoscaling: bool) -> int:
        """The most replicas that may run."""
        return self.maximum if autoscaling else self.size


def lowers(live: Counts, target: Counts, autoscaling: bool) -> bool:
    """Whether the move would lose workers, if all that the group has room for exist."""
    return target.room(autoscaling) < live.room(autoscaling) or not live.in_order
