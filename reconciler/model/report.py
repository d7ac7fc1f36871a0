"""What a run did. Logs, Events, metrics and the table are all views of this."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from reconciler.errors import ExitStatus
from reconciler.model.counts import Counts
from reconciler.model.plan import Change, ClusterPlan, GroupPlan, ServicePlan
from reconciler.model.snapshot import Cluster, Key


class State(StrEnum):
    """In order of precedence."""

    FAILED = "failed"
    INVALID = "invalid"
    HELD = "held"
    PATCHED = "patched"
    NO_CLUSTER = "no-cluster"
    IN_SYNC = "in-sync"


@dataclass(frozen=True, slots=True)
class Patch:
    """One attempt to carry out a cluster's plan."""

    plan: ClusterPlan
    after: Cluster  # as last seen
    time: float
    error: str | None = None

    def counts_after(self, group: GroupPlan) -> Counts:
        after = self.after.layout.group(group.name)
        return after.counts if after else group.live.counts

    @property
    def changes(self) -> list[Change]:
        """What was really written, which admission may have altered."""
        return [
            change
            for group in self.plan.groups
            for change in group.changes_to(self.counts_after(group))
            if group.target[change.field] != change.old
        ]


@dataclass(frozen=True, slots=True)
class ServiceReport:
    plan: ServicePlan  # the last one made
    patches: tuple[Patch, ...] = ()
    error: str | None = None
    compared: bool = True  # False when its desired spec could not be fetched

    @property
    def key(self) -> Key:
        return self.plan.service.key

    @property
    def failures(self) -> list[str]:
        return [e for e in (*(patch.error for patch in self.patches), self.error) if e]

    @property
    def state(self) -> State:
        if self.failures:
            return State.FAILED
        if self.plan.errors:
            return State.INVALID
        if any(cluster.holds for cluster in self.plan.clusters):
            return State.HELD
        if self.patches or self.plan.moves:  # `diff` plans without patching
            return State.PATCHED
        return State.IN_SYNC if self.plan.clusters else State.NO_CLUSTER

    def counts_left(self, cluster: ClusterPlan, group: GroupPlan) -> Counts:
        """The group's counts as the run left them."""
        for patch in self.patches:
            if patch.plan is cluster:
                return patch.counts_after(group)
        return group.live.counts

    def drift_detected(self, cluster: ClusterPlan, group: GroupPlan) -> int:
        """Fields that differed, counting those that a patch mended before the last plan."""
        fields = set(group.drift)
        for patch in self.patches:
            if patch.plan.cluster.name == cluster.cluster.name:
                fields.update(c.field for c in patch.plan.changes if c.group == group.name)
        return len(fields)


@dataclass(frozen=True, slots=True)
class Report:
    services: tuple[ServiceReport, ...] = ()
    # Why a namespace could not be read. The key None stands for all of them.
    unread: Mapping[str | None, str] = field(default_factory=dict)
    blind: bool = False  # no namespace could be read
    not_found: tuple[str, ...] = ()  # a sentence for each NAME that matched no managed service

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
