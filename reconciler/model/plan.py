"""What a run means to do. `run`, `--dry-run` and `diff` share it."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from reconciler.model.counts import FIELDS, Counts, Field
from reconciler.model.snapshot import Cluster, Group, Role, Service

DEFAULT_MAX_SHRINKS = 10


@dataclass(frozen=True, slots=True)
class Policy:
    observe: bool = False
    max_scale_down: int | None = None
    max_shrinks: int = DEFAULT_MAX_SHRINKS
    max_workers: int | None = None


@dataclass(frozen=True, slots=True)
class Allowance:
    """What the limits leave for one cluster at this point of a run."""

    permitted: bool = True  # it has one of the permits of --max-shrinks
    # Replicas that the run has added to each group, or taken. Taking back its own is free.
    gained: Mapping[str, int] = dataclasses.field(default_factory=dict)


class HoldReason(StrEnum):
    OBSERVE = "observe"
    PAUSED = "paused"
    SUSPENDED = "suspended"
    KUEUE = "kueue"
    MANAGED_ELSEWHERE = "managed-elsewhere"
    INCREMENTAL_UPGRADE = "incremental-upgrade"
    LEGACY_PENDING = "legacy-pending"
    SCALE_DOWN_LIMIT = "scale-down-limit"
    WORKER_LIMIT = "worker-limit"


class FindingKind(StrEnum):
    UNKNOWN_GROUP = "unknown-group"
    DANGLING_CLUSTER = "dangling-cluster"
    FOREIGN_CLUSTER = "foreign-cluster"
    CRD_OUTDATED = "crd-outdated"
    HOSTS_MISMATCH = "hosts-mismatch"
    SERVICE_DISAGREES = "service-disagrees"
    UNAPPLIED_TOLERATIONS = "unapplied-tolerations"
    WORKERS_MISSING = "workers-missing"


@dataclass(frozen=True, slots=True)
class Hold:
    reason: HoldReason
    message: str


@dataclass(frozen=True, slots=True)
class Finding:
    kind: FindingKind
    cluster: str | None
    message: str


@dataclass(frozen=True, slots=True)
class Change:
    group: str
    field: Field
    old: int
    new: int


@dataclass(frozen=True, slots=True)
class GroupPlan:
    live: Group
    position: int
    autoscaling: bool
    desired: Mapping[Field, int]  # the managed counts
    target: Counts  # where this run takes the group, after holds and limits

    @property
    def name(self) -> str:
        return self.live.name

    @property
    def goal(self) -> Counts:
        return self.live.counts.merged(self.desired)

    @property
    def drift(self) -> list[Field]:
        return self.live.counts.differences(self.desired)

    @property
    def moves(self) -> bool:
        return self.target != self.live.counts

    @property
    def shrinks(self) -> bool:
        return self.replicas_gained(self.target) < 0

    def replicas_gained(self, counts: Counts) -> int:
        """How the running size changes at `counts`; negative when workers are lost."""
        size = self.live.counts.size
        if not self.autoscaling:
            return counts.size - size
        # A lower minimum removes nothing: the autoscaler only takes idle workers.
        return max(counts.size, min(size, counts.maximum)) - size

    def pods_gained(self, counts: Counts) -> int:
        return self.replicas_gained(counts) * self.live.pods_per_replica

    def changes_to(self, counts: Counts) -> list[Change]:
        live = self.live.counts
        return [Change(self.name, f, live[f], counts[f]) for f in FIELDS if live[f] != counts[f]]


@dataclass(frozen=True, slots=True)
class ClusterPlan:
    cluster: Cluster
    role: Role
    groups: tuple[GroupPlan, ...]
    holds: tuple[Hold, ...] = ()
    lacks_permit: bool = False  # it would lose more workers if it had one
    needs_permit: bool = False  # it loses workers that this run did not add

    @property
    def drifted(self) -> bool:
        return any(group.drift for group in self.groups)

    @property
    def moves(self) -> bool:
        return any(group.moves for group in self.groups)

    @property
    def shrinks(self) -> bool:
        return any(group.shrinks for group in self.groups)

    @property
    def changes(self) -> list[Change]:
        return [change for group in self.groups for change in group.changes_to(group.target)]


@dataclass(frozen=True, slots=True)
class ServicePlan:
    service: Service
    clusters: tuple[ClusterPlan, ...] = ()
    errors: tuple[str, ...] = ()  # why the service is invalid
    warnings: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # what is left alone although nothing is wrong, and why
    findings: tuple[Finding, ...] = ()

    @property
    def moves(self) -> bool:
        return any(cluster.moves for cluster in self.clusters)

    @property
    def spec_problems(self) -> list[str]:
        """Everything that makes the exit status 3."""
        unknown = (f.message for f in self.findings if f.kind is FindingKind.UNKNOWN_GROUP)
        return [*self.errors, *unknown]
