"""What was read from the API server."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from reconciler.model.counts import Counts, Field
from reconciler.model.desired import Settings, Spec

# A JSON pointer and the exact value stored there, None if absent. Patches test these.
Guard = tuple[str, str | int | bool | None]
Toleration = tuple[str, str, str, str, int | None]


class Key(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Role(StrEnum):
    ACTIVE = "active"
    PENDING = "pending"


@dataclass(frozen=True, slots=True)
class Group:
    name: str
    counts: Counts
    hosts: int | None = 1  # None when the CRD has no numOfHosts
    suspend: bool | None = None
    gpus_per_pod: float = 0
    tolerations: tuple[Toleration, ...] = ()
    unset: tuple[Field, ...] = ()  # counts that were absent, and read as their default

    @property
    def pods_per_replica(self) -> int:
        if self.suspend:
            return 0
        return 1 if self.hosts is None else max(0, self.hosts)


@dataclass(frozen=True, slots=True)
class Layout:
    """The part of a cluster spec that a RayService and a RayCluster both have."""

    groups: tuple[Group, ...]
    autoscaling: bool = False
    head_tolerations: tuple[Toleration, ...] = ()

    def group(self, name: str) -> Group | None:
        return next((group for group in self.groups if group.name == name), None)

    @property
    def pods(self) -> int:
        return sum(group.counts.size * group.pods_per_replica for group in self.groups)


@dataclass(frozen=True, slots=True)
class Writer:
    manager: str
    time: datetime | None


@dataclass(frozen=True, slots=True)
class Cluster:
    key: Key
    uid: str
    created: datetime
    layout: Layout
    owner_uids: tuple[str, ...] = ()
    labelled_service: str | None = None
    deleting: bool = False
    suspended: bool = False
    queue: str | None = None
    other_manager: str | None = None
    operator_version: str | None = None
    available_workers: int | None = None  # None until the operator has written a status
    last_writer: Writer | None = None
    guards: tuple[Guard, ...] = ()

    @property
    def name(self) -> str:
        return self.key.name


@dataclass(frozen=True, slots=True)
class Service:
    key: Key
    uid: str
    settings: Settings
    layout: Layout
    named: tuple[tuple[Role, str], ...] = ()  # the clusters that its status names
    deleting: bool = False
    suspended: bool = False
    queue: str | None = None
    other_manager: str | None = None
    incremental: bool = False
    deletion_delay: int = 60
    last_switch: datetime | None = None  # the status's best word on when those names changed


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Everything that one service's plan rests on."""

    service: Service
    clusters: tuple[Cluster, ...]  # named by its status, owned by it or labelled with its name
    configmap: Spec | None = None  # None if it is not needed, or not read yet

    def cluster(self, name: str) -> Cluster | None:
        return next((cluster for cluster in self.clusters if cluster.name == name), None)

    def owns(self, cluster: Cluster) -> bool:
        return self.service.uid in cluster.owner_uids

    @property
    def lacks_configmap(self) -> bool:
        return self.configmap is None and self.service.settings.needs_configmap

    @property
    def wishes(self) -> tuple[Settings, Layout, Spec | None]:
        """All that the desired counts can come from."""
        return self.service.settings, self.service.layout, self.configmap

    @property
    def targets(self) -> list[tuple[Role, Cluster]]:
        return [
            (role, cluster)
            for role, name in self.service.named
            if (cluster := self.cluster(name)) and self.owns(cluster) and not cluster.deleting
        ]
