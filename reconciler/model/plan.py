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
from reconciler.model.workers import Worker
from reconciler.rules import removal
from reconciler.rules.counts import lowers
from reconciler.rules.times import format_time

DRAIN_MARK = removal.DRAIN_MARK


@dataclass(frozen=True, slots=True)
class Allowance:
    """What the limits leave for one cluster at this point of a run."""

    permitted: bool = True  # it has one of the permits of --max-shrinks
    # By group: the replicas that this run has added, or removed if negative. Removing those that
    # it added does not count against the limits.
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
    passing: bool = False  # later runs get past it with nobody's help
    pods: tuple[str, ...] = ()  # those that drain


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
class Replacing:
    """A group's replacement, as this run carries it on."""

    record: Replacement  # with the pods that are left, and what the live counts have for spares
    in_force: frozenset[str]  # those of its pods whose drain may still begin
    asked: Mapping[Field, int]  # the desired counts without any spare
    raised: Mapping[Field, int]  # what each count is to have above those


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupPlan:
    """What this run decides for one worker group."""

    observed: ObservedGroup
    desired: Mapping[Field, int]  # what the user asked for, with any spare; only managed counts
    overridden: Overridden | None = None  # the part of `desired` that comes from an override
    target: Counts  # where this run takes the group, after holds and limits
    remove: tuple[str, ...] = ()  # the pods that this run chooses to remove
    to_delete: tuple[str, ...] | None = None  # the new `workersToDelete`, if it changes
    drained: int = 0  # replicas whose drain has begun. They are lost, whatever the limits say.
    drains: tuple[Drain, ...] = ()  # Ray must accept these before the counts are patched
    replacing: Replacing | None = None

    @property
    def desired_counts(self) -> Counts:
        return self.live.counts.merged(self.desired)

    @property
    def drift(self) -> list[Field]:
        """A spare is no drift, whether it is coming or going."""
        if replacing := self.replacing:
            return replacing.record.without_spares(self.live.counts).differences(replacing.asked)
        return self.live.counts.differences(self.desired)

    @property
    def spares(self) -> int:
        """The extra replicas that its live counts allow."""
        record = self.replacing and self.replacing.record
        return record.spares_in(self.live.counts, autoscaling=self.autoscaling) if record else 0

    @property
    def replacement(self) -> Replacement | None:
        """Its record, once the group is at its target."""
        if (replacing := self.replacing) is None:
            return None
        record, live, target = replacing.record, self.live.counts, self.target
        usual, had = record.without_spares(live).merged(replacing.asked), record.added_in(live)

        def spare_part(field: Field) -> int:
            """A count gains one only by rising, and gives it up first when it falls."""
            moved = had.get(field, 0) + target[field] - live[field]
            wanted = max(had.get(field, 0), replacing.raised.get(field, 0))
            return min(moved, wanted, target[field] - usual[field])

        added = {field: n for field in FIELDS if (n := spare_part(field)) > 0}
        written = {field: target[field] for field in added}
        pods = record.pods.difference(self.remove)
        return (
            dataclasses.replace(record, pods=pods, added=added, written=written)
            if pods or added
            else None
        )

    @property
    def moves(self) -> bool:
        return self.target != self.live.counts

    @property
    def writes(self) -> bool:
        return self.moves or self.to_delete is not None

    @property
    def owed(self) -> Owed | None:
        """The counts that an override must still restore once the group is at its target."""
        if (override := self.overridden) is None:
            return None
        target = left.without_spares(self.target) if (left := self.replacement) else self.target
        if override.ended and not target.differences(override.counts):
            return Owed(override.until, {}, {}) if override.keeps_record else None
        written = {field: target[field] for field in override.before}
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
        """Whether the target allows fewer workers than before, however many exist now."""
        return self.moves and lowers(self.live.counts, self.target, self.autoscaling)

    def pods_gained(self, counts: Counts) -> int:
        return self.replicas_gained(counts) * self.live.pods_per_replica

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

    @property
    def position(self) -> int:
        return self.observed.position

    @property
    def autoscaling(self) -> bool:
        return self.observed.autoscaling

    @property
    def workers(self) -> tuple[Worker, ...] | None:
        return self.observed.workers

    @property
    def staying(self) -> list[Worker]:
        return self.observed.staying

    @property
    def chooses(self) -> bool:
        return self.observed.chooses

    def replicas_gained(self, counts: Counts) -> int:
        return self.observed.replicas_gained(counts)

    def free_to_lose(self, gained: int) -> int:
        return self.observed.free_to_lose(gained)


@dataclass(frozen=True, slots=True)
class ClusterPlan:
    cluster: Cluster
    role: Role
    groups: tuple[GroupPlan, ...]
    provenance: Provenance  # of the spec
    holds: tuple[Hold, ...] = ()
    lacks_permit: bool = False  # it would lose more workers if --max-shrinks allowed it
    needs_permit: bool = False  # it loses workers that this run did not add
    asks_ray: bool = False  # it is held only until Ray's state has been read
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
    def replaces(self) -> bool:
        return any(group.replacing for group in self.groups)

    @property
    def replacements(self) -> Mapping[str, Replacement]:
        """The cluster's record of its replacements, as this plan leaves it."""
        changes = {g.name: g.replacement for g in self.groups if g.replacing and not self.frozen}
        if not changes:
            return self.cluster.replacements
        return {
            name: each for name, each in {**self.cluster.replacements, **changes}.items() if each
        }

    @property
    def records(self) -> bool:
        """Whether the plan changes either record."""
        return self.owed != self.cluster.owed or self.replacements != self.cluster.replacements

    @property
    def only_tidies(self) -> bool:
        """It changes no count or worker: only `workersToDelete` or the record of overrides."""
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
    def shrinks(self) -> bool:
        return any(group.shrinks for group in self.groups)

    @property
    def changes(self) -> list[Change]:
        return [change for group in self.groups for change in group.changes_to(group.target)]

    def provenance_of(self, change: Change) -> Provenance:
        group = next(group for group in self.groups if group.name == change.group)
        if replacing := group.replacing:
            rises_beyond = change.new > change.old >= replacing.asked.get(change.field, 0)
            if rises_beyond or change.field not in group.drift:
                return Provenance("replacement", format_time(replacing.record.until))
        overridden = group.overridden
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
