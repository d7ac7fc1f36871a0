"""Which workers `raydrift replace` means, and when it is done."""

from collections.abc import Collection, Iterator, Set
from dataclasses import dataclass

from reconciler.base.errors import InvalidError, RaydriftError
from reconciler.base.text import quote, some_of
from reconciler.model.desired import ScaleDown
from reconciler.model.outcome import ServiceOutcome
from reconciler.model.policy import patching
from reconciler.model.snapshot import Snapshot
from reconciler.model.workers import Worker
from reconciler.plan.readiness import lacking_workers, with_causes
from reconciler.plan.scaling import check_groups


@dataclass(frozen=True, slots=True)
class Selection:
    """The workers that the options select. A worker must match each option that is given."""

    pods: Collection[str]
    group: str | None
    node: str | None

    def among(self, snapshot: Snapshot) -> list[Worker]:
        key = snapshot.service.key
        if snapshot.workers is None:
            raise RaydriftError(f"The Pods of {key} could not be listed; grant `list` on pods.")
        check_groups(snapshot, [self.group] if self.group else [])
        chosen = [
            worker
            for worker in workers_of(snapshot)
            if worker.name in self.pods or not self.pods
            if self.group in {None, worker.group} and self.node in {None, worker.node}
        ]
        if absent := sorted({*self.pods} - {worker.name for worker in chosen}):
            narrowed = " that --group and --node match" if self.group or self.node else ""
            raise InvalidError(
                f"Nothing was changed: RayService {key} has no worker pod "
                f"{some_of([*map(quote, absent)], ', ')}{narrowed}. "
                "A head is replaced only by a roll."
            )
        return chosen


def workers_of(snapshot: Snapshot) -> Iterator[Worker]:
    for _, cluster in snapshot.managed:
        yield from snapshot.workers_of(cluster) or ()


def runs_could_strand_a_spare(snapshot: Snapshot) -> bool:
    """Whether a spare would have to be named, and the chart lets no CronJob list Pods."""
    service = snapshot.service
    modes = {each.settings.get("scale_down") for each in patching(service.installations)}
    return modes == {ScaleDown.ANY} and not service.layout.autoscaling


def lacking_for_replacement(outcome: ServiceOutcome, pods: Set[str]) -> list[str]:
    """Says what `replace` still waits for: old pods and spares to go, and new workers to run."""
    missing: list[str] = []
    for plan in outcome.plan.clusters:
        cluster = plan.cluster
        if any(group.replacing for group in plan.groups):
            missing += (f"{cluster.name}: hold {h.reason}: {h.message}" for h in plan.holds)
        sizes = {group.name: group.live.counts.size for group in plan.groups}
        missing += lacking_workers(cluster, outcome.snapshot.workers_of(cluster), sizes)
    if outcome.snapshot.workers is None:
        missing.append("The Pods could not be listed.")
    left = sorted(worker.name for worker in workers_of(outcome.snapshot) if worker.name in pods)
    return with_causes(
        outcome, [*([f"Still there: {some_of(left, ', ')}."] if left else []), *missing]
    )
