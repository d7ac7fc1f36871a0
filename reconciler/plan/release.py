"""What a hook answers for: the changes since the last release whose hook succeeded.

That release is recorded on the cluster. So it makes no difference who patched the counts, or how
often a sync is tried. With no record, all that the manifests ask for counts as changed.
"""

from dataclasses import dataclass, replace
from datetime import datetime

from reconciler.model.counts import Counts
from reconciler.model.outcome import ServiceOutcome
from reconciler.model.plan import ClusterPlan, GroupPlan, HoldReason
from reconciler.model.policy import Policy
from reconciler.model.release import Release
from reconciler.model.snapshot import Service, Snapshot
from reconciler.plan.checks import spec_errors
from reconciler.plan.readiness import (
    lacking_clusters,
    lacking_counts,
    lacking_serve,
    lacking_workers,
    with_causes,
)
from reconciler.spec.release import read_release


def release_of(snapshot: Snapshot) -> Release:
    """Gives the release's counts: the spec's, and the RayService's where the spec has none."""
    service, desired = snapshot.service, {g.name: g.counts for g in snapshot.desired.groups}
    live = (group for _, cluster in snapshot.managed for group in cluster.layout.groups)
    counts = {group.name: Counts(0, 0, 0) for group in live if group.name in desired}
    counts |= {group.name: group.counts for group in service.layout.groups}
    merged = {name: own.merged(desired.get(name, {})) for name, own in counts.items()}
    return Release(service.generation, merged)


def lacking_for_release(outcome: ServiceOutcome) -> list[str]:
    """Says what the hook still waits for."""
    # Unlike `lacking`, this leaves out what is due to an override, a pause, a CronJob or a lost
    # node.
    snapshot, missing = outcome.snapshot, list[str]()
    managed = snapshot.managed
    change = _Change(
        read_release(managed[-1][1].released) if managed else None,
        release_of(snapshot),
        _has_cronjob(snapshot.service),
    )
    for plan in outcome.plan.clusters:
        if groups := tuple(g for g in plan.groups if change.must_wait_for(plan, g)):
            missing += lacking_counts(replace(plan, groups=groups))
        workers = snapshot.workers_of(plan.cluster)
        missing += lacking_workers(plan.cluster, workers, change.sizes(plan, whole=workers is None))
    if change.last != change.new:
        missing = [*lacking_clusters(outcome), *missing] or [*lacking_serve(snapshot.service)]
    return with_causes(outcome, missing)


def is_invalid_by_hand(outcome: ServiceOutcome, now: datetime) -> bool:
    """Whether the spec is invalid only beside counts that somebody set during a pause."""
    service, spec = outcome.snapshot.service, outcome.snapshot.desired
    if not (outcome.plan.errors and service.settings.pause_at(now)):
        return False
    return not any(spec_errors(spec, {"RayService": service.layout}))


@dataclass(frozen=True, slots=True)
class _Change:
    last: Release | None
    new: Release
    has_cronjob: bool

    def must_wait_for(self, plan: ClusterPlan, group: GroupPlan) -> bool:
        """Whether the hook waits until this group has its counts."""
        overridden = group.overridden.counts if group.overridden else {}
        drift = [field for field in group.drift if field not in overridden]
        if not drift and (overridden or not (group.remove or group.observed.marked)):
            return False
        name = group.name
        same = self.last is not None and self.last.counts.get(name) == self.new.counts.get(name)
        if any(hold.reason is HoldReason.PAUSED for hold in plan.holds):
            return self.last is not None and not same
        if not self.has_cronjob:  # then nothing else would finish it
            return True
        shrinks = not drift or group.observed.replicas_gained(group.wanted) < 0
        holds = (hold for hold in plan.holds if hold.reason is not HoldReason.REPLACING)
        return not (same or (shrinks and all(hold.clears_by_itself for hold in holds)))

    def sizes(self, plan: ClusterPlan, *, whole: bool) -> dict[str, int]:
        """Gives the replicas that must run in each grown group. With `whole`, in every group."""
        # If no group grew, none is listed.
        layout = plan.cluster.layout

        def size(release: Release | None, name: str) -> int:
            if release is None or (counts := release.counts.get(name)) is None:
                return 0
            return counts.minimum if layout.autoscaling else max(counts.minimum, counts.replicas)

        asked = {g.name: min(size(self.new, g.name), g.counts.size) for g in layout.groups}
        grown = {name: n for name, n in asked.items() if n > size(self.last, name)}
        return asked if whole and grown else grown


def _has_cronjob(service: Service) -> bool:
    """Whether a CronJob manages the service and may remove its workers."""
    policy = Policy().under(service.installations)
    is_scheduled = any(each.scheduled for each in service.installations)
    return is_scheduled and policy.may_shrink and not policy.observe
