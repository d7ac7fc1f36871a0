"""What was read from the API server."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from reconciler.model.condition import Condition
from reconciler.model.desired import Settings, Spec
from reconciler.model.layout import Layout
from reconciler.model.patched import Patched
from reconciler.model.policy import Installation
from reconciler.model.replacement import Replacement
from reconciler.model.rollout import Proposal, Rollout
from reconciler.model.temporary import Owed
from reconciler.model.workers import Worker


class Key(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Role(StrEnum):
    ACTIVE = "active"
    PENDING = "pending"


@dataclass(frozen=True, slots=True)
class Writer:
    manager: str
    time: datetime | None


class UnreadyHead(NamedTuple):
    """Why a cluster's head pod is not ready, in KubeRay's words."""

    reason: str
    message: str = ""
    since: datetime | None = None


class Application(NamedTuple):
    """A Serve application, as KubeRay last saw it on one cluster."""

    role: Role
    name: str
    state: str
    message: str = ""  # it may quote the application's own errors


@dataclass(frozen=True, slots=True)
class Cluster:
    key: Key
    uid: str
    created: datetime
    layout: Layout
    generation: int = 1  # it rises with each change of the spec
    revision: str = field(default="", compare=False)  # its resourceVersion
    owner_uids: tuple[str, ...] = ()
    labelled_service: str | None = None
    deleting: bool = False
    suspended: bool = False
    queue: str | None = None
    other_manager: str | None = None
    operator_version: str | None = None
    counts_from: str | None = None  # the cluster whose counts `keepCounts` gave it
    copied_groups: tuple[str, ...] = ()  # the groups whose counts were copied from it
    available_workers: int | None = None  # None until the operator has written a status
    failure: str = ""  # why KubeRay last failed to create or delete a pod
    reports_failures: bool = False  # its status has conditions, as from KubeRay 1.3
    status_time: datetime | None = None
    owed: Mapping[str, Owed] = field(default_factory=dict)  # by group
    replacements: Mapping[str, Replacement] = field(default_factory=dict)  # by group
    owed_text: str | None = None  # the annotation with both, as it is stored
    patched: Patched | None = None
    released: str = ""  # the record that the last hook left; only a hook parses it
    too_long: tuple[tuple[str, str], ...] = ()  # the annotations that were not read, and why
    unready_head: UnreadyHead | None = None  # by its status, as from KubeRay 1.3
    last_writer: Writer | None = None
    unset: frozenset[str] = frozenset()  # keys of its metadata and spec that are absent

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def written(self) -> datetime:
        """When the cluster's groups last changed."""
        return (self.last_writer and self.last_writer.time) or self.created

    @property
    def without_spares(self) -> "Cluster":
        """This cluster, with the counts that it will have once its replacements have ended."""
        if not self.replacements:
            return self
        groups = (g for g in self.layout.groups if g.name in self.replacements)
        counts = {g.name: self.replacements[g.name].without_spares(g.counts) for g in groups}
        return replace(self, layout=self.layout.with_counts(counts), replacements={})


@dataclass(frozen=True, slots=True)
class Service:
    key: Key
    uid: str
    settings: Settings
    layout: Layout
    named: tuple[tuple[Role, str], ...] = ()  # the clusters that its status names
    deleting: bool = False
    finalizers: tuple[str, ...] = ()  # only while it is being deleted
    suspended: bool = False
    queue: str | None = None
    other_manager: str | None = None
    incremental: bool = False
    rolls: bool = True  # False if a change to its pods starts no new cluster
    refusal: str = ""  # the condition with which KubeRay has stopped reconciling it
    unready: str = ""  # the reason and message of `Ready`, if that is False
    has_served: bool = True  # since it was created or resumed
    applications: tuple[Application, ...] = ()  # only those that are not RUNNING
    lacks_serve_port: bool = False
    unprotected: tuple[str, ...] = ()  # what its spec lacks for an eviction to lose no request
    serve_config: str = ""
    deletion_delay: int = 60
    last_switch: datetime | None = None  # when those names last changed, going by the status
    revision: str = ""  # its resourceVersion
    enabled_label: str | None = None  # the value of the label by which it opts in
    generation: int = 1  # it rises with each change of the spec
    taken_generation: int | None = None  # the last that KubeRay is known to have got through
    tracks_generation: bool = False  # KubeRay keeps that number current
    status_time: datetime | None = None  # when KubeRay last wrote that, by its own clock
    serve_trouble: str = ""  # why its status does not show Serve as healthy
    has_conditions: bool = False  # KubeRay has written some, so its CRD keeps them
    published: Condition | None = None  # its `WorkersInSync`, as a run last wrote it
    opted_in: bool = True  # only `diff --all` sees one that has not
    proposal: Proposal | None = None  # only under `diff -f`
    new_serve_config: bool = False  # under `diff -f`: the manifest changes it
    installations: tuple[Installation, ...] = ()  # those that manage it, if they were looked for

    @property
    def may_await_kuberay(self) -> bool:
        return self.taken_generation is not None and self.taken_generation < self.generation

    @property
    def awaits_kuberay(self) -> bool:
        return self.may_await_kuberay and self.tracks_generation

    @property
    def rolls_out(self) -> bool:
        """Whether applying the proposal makes KubeRay give a cluster the service's own layout."""
        return self.proposal is not None and self.proposal.rollout is not Rollout.BLOCKED

    @property
    def configmap(self) -> Key | None:
        """The ConfigMap with the service's desired counts, if they come from one."""
        needed = self.settings.needs_configmap and not self.deleting  # it may have gone first
        return Key(self.key.namespace, self.settings.configmap) if needed else None


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Everything that one service's plan depends on."""

    service: Service
    clusters: tuple[Cluster, ...]  # named by its status, owned by it or labelled with its name
    desired: Spec
    workers: Mapping[str, tuple[Worker, ...]] | None = None  # by cluster; None if not allowed

    def workers_of(self, cluster: Cluster) -> tuple[Worker, ...] | None:
        return None if self.workers is None else self.workers.get(cluster.name, ())

    @property
    def layouts(self) -> list[Layout]:
        """The service's own layout, and that of each managed cluster."""
        return [self.service.layout, *(cluster.layout for _, cluster in self.managed)]

    def cluster(self, name: str) -> Cluster | None:
        return next((cluster for cluster in self.clusters if cluster.name == name), None)

    def owns(self, cluster: Cluster) -> bool:
        return self.service.uid in cluster.owner_uids

    @property
    def managed(self) -> list[tuple[Role, Cluster]]:
        """The clusters that may be patched."""
        if self.service.deleting:
            return []
        return [
            (role, cluster)
            for role, name in self.service.named
            if (cluster := self.cluster(name)) and self.owns(cluster) and not cluster.deleting
        ]
