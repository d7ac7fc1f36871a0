"""A cluster's head and worker groups, as far as decisions need them."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from reconciler.model.counts import Counts
from reconciler.rules.removal import DRAIN_MARK
from reconciler.rules.shape import Resources

Toleration = tuple[str, str, str, str, int | None]


class Compute(NamedTuple):
    """CPUs and GPUs as Ray counts them, which may differ from a pod's requests.

    What a pod offers is infinite if Ray takes whatever it finds there.
    """

    cpus: float = 0
    gpus: float = 0


NO_COMPUTE = Compute()


@dataclass(frozen=True, slots=True)
class Group:
    name: str
    counts: Counts
    hosts: int | None = 1  # None when the CRD has no numOfHosts
    suspend: bool | None = None
    gpus_per_pod: float = 0
    tolerations: tuple[Toleration, ...] = ()
    unset: tuple[str, ...] = ()  # keys that were absent, and read as their default
    resources: Resources = frozenset()
    offer: Compute = NO_COMPUTE  # what each pod offers to Ray
    to_delete: tuple[str, ...] | None = None  # its `workersToDelete`
    image: str = ""  # Ray's, without its registry and path
    ray_container: str = ""  # its name
    traits: frozenset[str] = frozenset()  # its claims, its offer to Ray and where it may run

    @property
    def pods(self) -> int:
        return self.counts.size * self.pods_per_replica

    def least_pods(self, *, autoscaling: bool) -> int:
        """Counts the pods that must run: under autoscaling, only those of the minimum."""
        return self.counts.minimum * self.pods_per_replica if autoscaling else self.pods

    @property
    def marked(self) -> set[str]:
        """The pods that `workersToDelete` marks as draining. Some may have gone since."""
        marks = (name for name in self.to_delete or () if name.startswith(DRAIN_MARK))
        return {name.removeprefix(DRAIN_MARK) for name in marks}

    @property
    def pods_per_replica(self) -> int:
        if self.suspend:
            return 0
        return 1 if self.hosts is None else max(0, self.hosts)


@dataclass(frozen=True)
class Layout:
    """The part of a cluster spec that a RayService and a RayCluster both have."""

    groups: tuple[Group, ...]
    autoscaling: bool = False
    autoscaler_v1: bool = False
    head_tolerations: tuple[Toleration, ...] = ()
    head_offer: Compute = NO_COMPUTE
    head_image: str = ""
    head_container: str = ""  # the name of Ray's

    def group(self, name: str) -> Group | None:
        if len(self.groups) > 8:  # for fewer, a search is as fast and needs no memory
            return self._by_name.get(name)
        return next((group for group in self.groups if group.name == name), None)

    def with_counts(self, counts: Mapping[str, Counts]) -> "Layout":
        groups = (replace(g, counts=counts.get(g.name, g.counts)) for g in self.groups)
        return replace(self, groups=tuple(groups))

    @functools.cached_property
    def _by_name(self) -> dict[str, Group]:
        return {group.name: group for group in reversed(self.groups)}

    @property
    def ray_containers(self) -> dict[str, str]:
        """The name of Ray's container, by group."""
        return {group.name: group.ray_container for group in self.groups}

    @property
    def pods(self) -> int:
        return sum(group.pods for group in self.groups)
