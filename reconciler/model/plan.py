"""What a run means to do. `run`, `--dry-run` and `diff` share it."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from reconciler.model.counts import FIELDS, Counts, Field
from reconciler.model.desired import Overridden, Provenance
from reconciler.model.ray import Drain
from reconciler.model.snapshot import Cluster, Group, Role, Service
from reconciler.model.temporary import Expiry, Owed
from reconciler.model.workers import Worker
from reconciler.rules import removal
from reconciler.rules.counts import lowers

DRAIN_MARK = removal.DRAIN_MARK


@dataclass(frozen=True, slots=True)
class Allowance:
    """What the limits leave for one cluster at this point of a run."""

    permitted: bool = True  # it has one of the permits of --max-shrinks
    # Replicas that the run has added to each group, or taken. Taking back its own is free.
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
    workers: tuple[Worker, ...] | None = None  # None if Pods may not be listed
    begun: bool = False  # KubeRay has made the cluster's pods, so those that are absent are missing
    chooses: bool = False  # it names the workers that go
    overridden: Overridden | None = None  # those of `desired` that an override decides
    unexplained: int = 0  # the cluster's pods beyond its spec, by KubeRay's own count
    remove: tuple[str, ...] = ()  # the pods that this run chooses to lose
    to_delete: tuple[str, ...] | None = None  # the new `workersToDelete`, if it changes
    drained: int = 0  # replicas whose drain has begun. They are lost, whatever the limits say.
    drains: tuple[Drain, ...] = ()  # Ray must take these before the rest of the plan holds

    @property
    def name(self) -> str:
        return self.live.name

    @property
    def desired_counts(self) -> Counts:
        return self.live.counts.merged(self.desired)

    @property
    def drift(self) -> list[Field]:
        return self.live.counts.differences(self.desired)

    @property
    def moves(self) -> bool:
        return self.target != self.live.counts

    @property
    def writes(self) -> bool:
        return self.moves or self.to_delete is not None

    @property
    def owed(self) -> Owed | None:
        """What an override owes once the group is at its target."""
        if (override := self.overridden) is None:
            return None
        if override.ended and not self.target.differences(override.counts):
            return Owed(override.until, {}, {}) if override.keeps_record else None
        written = {field: self.target[field] for field in override.before}
        return Owed(override.until, override.before, written)

    @property
    def marked(self) -> set[str]:
        """Its pods whose drain may have begun."""
        names = (name for name in self.live.to_delete or () if name.startswith(DRAIN_MARK))
        pods = {name.removeprefix(DRAIN_MARK) for name in names}
        return pods & {w.name for w in self.staying} if pods and self.workers is not None else pods

    @property
    def shrinks(self) -> bool:
        return self.replicas_gained(self.target) < 0

    @property
    def lowers(self) -> bool:
        """Whether it would shrink with some set of pods."""
        return self.moves and lowers(self.live.counts, self.target, self.autoscaling)

    @property
    def staying(self) -> list[Worker]:
        """Its workers, without those that are already on their way out."""
        live = self.live
        return removal.staying(self.workers or (), live.to_delete or (), live.pods_per_replica)

    @property
    def size(self) -> int:
        """The replicas that a patch could take away: those that exist, and would stay."""
        live = self.live.counts
        if self.workers is None and self.autoscaling:  # `replicas` may be far below what runs
            beyond = math.ceil(self.unexplained / max(1, self.live.pods_per_replica))
            return min(live.size + beyond, max(0, live.maximum))
        if self.workers is None or not self.begun:
            return live.size
        pods = self.staying
        if not (self.chooses or self.autoscaling):  # KubeRay counts every pod that is not named
            pods = [each for each in self.workers if each.name not in (self.live.to_delete or ())]
        existing = math.ceil(len(pods) / max(1, self.live.pods_per_replica))
        if self.live.pods_per_replica > 1:  # some may lack a host
            existing = max(existing, len({each.replica for each in pods}))
        if not live.in_order:
            return existing
        return min(existing, live.maximum if self.autoscaling else live.size)

    def replicas_gained(self, counts: Counts) -> int:
        """How the running size changes at `counts`; negative when workers are lost."""
        live = self.live.counts
        if counts == live:
            return 0
        # A lower minimum removes nothing: the autoscaler only takes idle workers.
        size, room = self.size, counts.room(self.autoscaling)
        if room < size:
            return room - size
        return max(0, counts.size - (max(size, live.size) if live.in_order else size))

    def free_to_lose(self, gained: int) -> int:
        """Of the replicas that this run added, those that exist. Negative if it took some."""
        if gained <= 0:
            return gained
        return max(0, gained - max(0, self.live.counts.size - self.size))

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
    provenance: Provenance  # of the spec
    holds: tuple[Hold, ...] = ()
    lacks_permit: bool = False  # it would lose more workers if it had one
    needs_permit: bool = False  # it loses workers that this run did not add
    asks_ray: bool = False  # it is held only until Ray's account has been read
    frozen: bool = False  # a hold forbids any write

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
    def owed(self) -> Mapping[str, Owed]:
        """The cluster's record of its overrides, as this plan leaves it."""
        changes = {g.name: g.owed for g in self.groups if g.overridden and not self.frozen}
        if not changes:
            return self.cluster.owed
        return {name: each for name, each in {**self.cluster.owed, **changes}.items() if each}

    @property
    def records(self) -> bool:
        return self.owed != self.cluster.owed

    @property
    def only_tidies(self) -> bool:
        """It mends no drift: at most it drops old names, or renews the record of overrides."""
        return not any(group.moves or group.drains or group.remove for group in self.groups)

    @property
    def writes(self) -> bool:
        return any(group.writes or group.drains for group in self.groups) or self.records

    @property
    def rests_on_workers(self) -> bool:
        return any(g.lowers or g.drains or g.to_delete is not None for g in self.groups)

    @property
    def shrinks(self) -> bool:
        return any(group.shrinks for group in self.groups)

    @property
    def changes(self) -> list[Change]:
        return [change for group in self.groups for change in group.changes_to(group.target)]

    def provenance_of(self, change: Change) -> Provenance:
        overridden = next(group.overridden for group in self.groups if group.name == change.group)
        if overridden and change.field in overridden.counts:
            return overridden.provenance
        return self.provenance


@dataclass(frozen=True, slots=True)
class ServicePlan:
    service: Service
    clusters: tuple[ClusterPlan, ...] = ()
    errors: tuple[str, ...] = ()  # why the service is invalid
    warnings: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # what is left alone although nothing is wrong, and why
    findings: tuple[Finding, ...] = ()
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
        """Everything that makes the exit status 3."""
        unknown = (f.message for f in self.findings if f.kind is FindingKind.UNKNOWN_GROUP)
        return [*self.errors, *unknown]
