"""What a run means to do. `run`, `--dry-run` and `diff` share it."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from reconciler.model.counts import FIELDS, Counts, Field
from reconciler.model.desired import Overridden, Provenance
from reconciler.model.layout import Group
from reconciler.model.observed_group import ObservedGroup
from reconciler.model.ray import Drain
from reconciler.model.replacement import Replacement
from reconciler.model.snapshot import Cluster, Role, Service
from reconciler.model.temporary import Expiry, Owed


@dataclass(frozen=True, slots=True)
class Allowance:
    """What the limits on shrinking still allow one cluster, at this point of a run."""

    permitted: bool = True  # the cluster has one of the permits of --max-shrinks
    # By group: the replicas that this run has added, or removed if negative. Removing those that
    # this run added does not count against the limits.
    gained: Mapping[str, int] = dataclasses.field(default_factory=dict)


class HoldReason(StrEnum):
    UNMANAGED = "unmanaged"
    OBSERVE = "observe"
    PAUSED = "paused"
    SUSPENDED = "suspended"
    KUEUE = "kueue"
    MANAGED_ELSEWHERE = "managed-elsewhere"
    INCREMENTAL_UPGRADE = "incremental-upgrade"
    LEGACY_PENDING = "legacy-pending"
    RESHAPED = "reshaped"
    SCALE_DOWN_LIMIT = "scale-down-limit"
    WORKER_LIMIT = "worker-limit"
    WAITING_FOR_WORKERS = "waiting-for-workers"
    DRAINING = "draining"
    WORKERS_BUSY = "workers-busy"
    RAY_UNREACHABLE = "ray-unreachable"
    REPLACING = "replacing"


class FindingKind(StrEnum):
    UNKNOWN_GROUP = "unknown-group"
    DANGLING_CLUSTER = "dangling-cluster"
    FOREIGN_CLUSTER = "foreign-cluster"
    CRD_OUTDATED = "crd-outdated"
    HOSTS_MISMATCH = "hosts-mismatch"
    SERVICE_DISAGREES = "service-disagrees"
    UNAPPLIED_TOLERATIONS = "unapplied-tolerations"
    WORKERS_MISSING = "workers-missing"
    WORKERS_SURPLUS = "workers-surplus"
    SERVICE_REFUSED = "service-refused"
    QUOTA_EXCEEDED = "quota-exceeded"
    GANG_STALE = "gang-stale"
    REVERTED = "reverted"
    NOTHING_MANAGED = "nothing-managed"


@dataclass(frozen=True, slots=True)
class Hold:
    reason: HoldReason
    message: str
    clears_by_itself: bool = False  # later runs get past it with nobody's help
    pods: tuple[str, ...] = ()  # the pods that are draining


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


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupPlan:
    """What this run has decided for one worker group."""

    observed: ObservedGroup
    desired: Mapping[Field, int]  # what the user asked for; only the counts that are managed
    overridden: Overridden | None = None  # the part of `desired` that comes from an override
    without_spares: Counts  # the live counts, less what a replacement has added
    wanted: Counts  # the desired counts, with any spare on top
    target: Counts  # where this run takes the group
    sources: Mapping[Field, Provenance] = dataclasses.field(default_factory=dict)
    replacing: bool = False
    drains: tuple[Drain, ...] = ()  # Ray must accept these before the counts are patched
    remove: tuple[str, ...] = ()  # the pods that this run chooses to remove
    to_delete: tuple[str, ...] | None = None  # the new `workersToDelete`, if it changes

    @property
    def desired_counts(self) -> Counts:
        return self.without_spares.merged(self.desired)

    @property
    def drift(self) -> list[Field]:
        """The counts that differ from the desired ones. A spare is no drift."""
        return self.without_spares.differences(self.desired)

    @property
    def moves(self) -> bool:
        return self.target != self.live.counts

    @property
    def writes(self) -> bool:
        return self.moves or self.to_delete is not None

    @property
    def lowers(self) -> bool:
        return self.observed.is_lowered_by(self.target)

    def changes_to(self, counts: Counts) -> list[Change]:
        live = self.live.counts
        return [Change(self.name, f, live[f], counts[f]) for f in FIELDS if live[f] != counts[f]]

    # Shorthands for `observed`.

    @property
    def name(self) -> str:
        return self.observed.live.name

    @property
    def live(self) -> Group:
        return self.observed.live


@dataclass(frozen=True, slots=True)
class ClusterPlan:
    cluster: Cluster
    role: Role
    groups: tuple[GroupPlan, ...]
    owed: Mapping[str, Owed]  # the cluster's record of its overrides, as this plan leaves it
    replacements: Mapping[str, Replacement]  # the same for its replacements
    holds: tuple[Hold, ...] = ()
    lacks_permit: bool = False  # with a permit, the cluster would lose more workers
    needs_permit: bool = False  # the cluster loses workers that this run did not add
    asks_ray: bool = False  # the plan is held only until Ray's state has been read
    frozen: bool = False  # a hold forbids any write
    marking: "ClusterPlan | None" = None  # if the plan drains: the patch that is sent first

    @property
    def drifted(self) -> bool:
        return any(group.drift for group in self.groups)

    @property
    def moves(self) -> bool:
        return any(group.moves for group in self.groups)

    @property
    def drains(self) -> list[Drain]:
        return [drain for group in self.groups for drain in group.drains]

    @property
    def is_urgent(self) -> bool:
        """Whether the plan changes the counts of a group whose evicted workers wait for that."""
        return any(group.observed.evicted and group.moves for group in self.groups)

    @property
    def records(self) -> bool:
        """Whether the plan changes the cluster's record of overrides or of replacements."""
        return self.owed != self.cluster.owed or self.replacements != self.cluster.replacements

    @property
    def only_tidies(self) -> bool:
        """Whether the plan changes at most `workersToDelete` and the record of overrides."""
        return not any(g.moves or g.drains or g.remove or g.replacing for g in self.groups)

    @property
    def writes(self) -> bool:
        return any(group.writes or group.drains for group in self.groups) or self.records

    @property
    def rests_on_workers(self) -> bool:
        """Whether the plan depends on which pods exist, so that they must be read afresh."""
        return any(
            g.lowers or g.drains or g.replacing or g.to_delete is not None for g in self.groups
        )

    @property
    def changes(self) -> list[Change]:
        return [change for group in self.groups for change in group.changes_to(group.target)]

    def group(self, name: str) -> GroupPlan:
        return next(group for group in self.groups if group.name == name)

    def provenance_of(self, change: Change) -> Provenance:
        return self.group(change.group).sources[change.field]


@dataclass(frozen=True, slots=True)
class ServicePlan:
    service: Service
    clusters: tuple[ClusterPlan, ...] = ()
    errors: tuple[str, ...] = ()  # why the service is invalid
    warnings: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # what is left alone although nothing is wrong, and why
    findings: tuple[Finding, ...] = ()
    unprotected: tuple[str, ...] = ()  # what to change, so that an eviction loses no request
    expiries: tuple[Expiry, ...] = ()
    future: ClusterPlan | None = None  # under `diff -f`: the cluster that KubeRay will make

    @property
    def holds(self) -> list[Hold]:
        plans = (*self.clusters, self.future) if self.future else self.clusters
        return [hold for plan in plans for hold in plan.holds]

    @property
    def moves(self) -> bool:
        return any(cluster.moves for cluster in self.clusters)

    @property
    def spec_problems(self) -> list[str]:
        """The messages of every problem that makes the exit status 3."""
        unknown = (f.message for f in self.findings if f.kind is FindingKind.UNKNOWN_GROUP)
        return [*self.errors, *unknown]
