"""What a run did. Logs, Events, metrics and the table are all views of this."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto

from reconciler.base.errors import ExitStatus
from reconciler.model.plan import Change, ClusterPlan, FindingKind, GroupPlan, ServicePlan
from reconciler.model.ray import RayAnswers
from reconciler.model.snapshot import Cluster, Key, Snapshot


class State(StrEnum):
    """What a run made of a service. The first state that fits applies."""

    FAILED = "failed"
    INVALID = "invalid"
    HELD = "held"
    PATCHED = "patched"
    NO_CLUSTER = "no-cluster"
    IN_SYNC = "in-sync"


class Result(Enum):
    APPLIED = auto()
    ALTERED = auto()  # admission changed the counts on their way in
    CONFLICT = auto()  # the cluster had changed, so nothing was written
    REFUSED = auto()  # the server said no, and wrote nothing
    UNKNOWN = auto()  # no answer, or one that does not say whether it was written


@dataclass(frozen=True, slots=True)
class Patch:
    """One request to carry out a cluster's plan."""

    plan: ClusterPlan
    result: Result
    time: float
    after: Cluster | None = None  # only if it was written
    cause: str = ""
    final: bool = False  # this run sends the cluster no further patch
    retry_after: float | None = None

    @property
    def failed(self) -> bool:
        return self.final and self.result is not Result.APPLIED and not self.plan.only_tidies

    @property
    def setback(self) -> bool:
        """Whether the patch failed for a reason that may be temporary, and will be tried again."""
        return not self.final and self.result in {Result.REFUSED, Result.UNKNOWN}

    @property
    def error(self) -> str:
        doubt = " The patch may have been applied." if self.result is Result.UNKNOWN else ""
        return f"RayCluster {self.plan.cluster.name}: {self.cause}{doubt}"

    @property
    def changes(self) -> list[Change]:
        """The changes that were really written, which admission may have altered."""
        return [
            change
            for group in self.plan.groups
            if self.after and (written := self.after.layout.group(group.name))
            for change in group.changes_to(written.counts)
            if group.target[change.field] != change.old
        ]


@dataclass(frozen=True, slots=True)
class ServiceOutcome:
    """What a run has done to one service so far, and what is left to do.

    Every step makes a new, complete outcome, so a run that is stopped can report the latest one.
    """

    snapshot: Snapshot  # as last seen, with this run's patches in it
    plan: ServicePlan  # what is left to do, given that snapshot
    patches: tuple[Patch, ...] = ()
    error: str | None = None
    compared: bool = True  # False when its desired spec could not be fetched
    unconfirmed: bool = False  # its desired counts have not been read since its last patch
    gone: bool = False  # deleted or unlabelled since it was listed
    ray_answers: RayAnswers = field(default_factory=dict)
    outgrows_quota: bool = False  # only foreseen, so it is no finding and raises no alert

    @property
    def key(self) -> Key:
        return self.snapshot.service.key

    def with_warnings(self, more: Iterable[str]) -> "ServiceOutcome":
        return replace(self, plan=replace(self.plan, warnings=(*self.plan.warnings, *more)))

    def patches_of(self, cluster: Cluster) -> list[Patch]:
        return [patch for patch in self.patches if patch.plan.cluster.uid == cluster.uid]

    def may_patch(self, cluster: Cluster) -> bool:
        stopped = self.error or self.gone
        return not stopped and not any(patch.final for patch in self.patches_of(cluster))

    @property
    def to_patch(self) -> list[ClusterPlan]:
        wanting = (each for each in self.plan.clusters if each.writes or each.asks_ray)
        return [each for each in wanting if self.may_patch(each.cluster)]

    @property
    def applied(self) -> list[Patch]:
        """The patches that changed counts, without those that only tidied `workersToDelete`."""
        return [each for each in self.patches if each.result is Result.APPLIED and each.plan.moves]

    @property
    def failures(self) -> list[str]:
        errors = [patch.error for patch in self.patches if patch.failed]
        return [*errors, self.error] if self.error else errors

    @property
    def foreign_clusters(self) -> list[str]:
        """Says why each cluster that the service names, but does not own, is not patched."""
        return [f.message for f in self.plan.findings if f.kind is FindingKind.FOREIGN_CLUSTER]

    @property
    def state(self) -> State:
        if self.failures:
            return State.FAILED
        if self.plan.errors:
            return State.INVALID
        if any(cluster.holds for cluster in self.plan.clusters):
            return State.HELD
        if self.applied or self.plan.moves:  # `diff` plans without patching
            return State.PATCHED
        return State.IN_SYNC if self.plan.clusters else State.NO_CLUSTER

    def drift_detected(self, cluster: ClusterPlan, group: GroupPlan) -> int:
        """Counts the fields that differed, including those that a patch has mended since."""
        mended = (
            change.field
            for patch in self.patches_of(cluster.cluster)
            for change in patch.changes
            if change.group == group.name and change.field in patch.plan.group(group.name).drift
        )
        return len({*group.drift, *mended})


@dataclass(frozen=True, slots=True)
class Report:
    services: tuple[ServiceOutcome, ...] = ()
    # Why a namespace could not be read. The key None stands for all of them.
    unread: Mapping[str | None, str] = field(default_factory=dict)
    nothing_read: bool = False
    pod_failures: frozenset[str] = frozenset()  # why Pods could not be listed, though it is allowed
    not_found: tuple[str, ...] = ()  # a sentence for each NAME that matched no managed service
    unlabelled: tuple[str, ...] = ()  # if none was found: advice on those that only lack the label
    # Why an installation's policy could not be read. None if the options left nothing to look for.
    policy_problems: frozenset[str] | None = None

    @property
    def failed(self) -> bool:
        return bool(self.unread) or any(service.failures for service in self.services)

    @property
    def drifted(self) -> bool:
        return any(c.drifted for service in self.services for c in service.plan.clusters)

    def exit_status(self, *, allow_invalid: bool) -> ExitStatus:
        if self.failed:
            return ExitStatus.FAILED
        invalid = self.not_found or any(service.plan.spec_problems for service in self.services)
        return ExitStatus.INVALID if invalid and not allow_invalid else ExitStatus.OK
