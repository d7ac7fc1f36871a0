"""Tells whether raydrift's patches of a cluster last, from the record that each one leaves."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from reconciler.base.text import quote, some_of
from reconciler.model.counts import Field
from reconciler.model.patched import Patched
from reconciler.model.plan import ClusterPlan, Finding, FindingKind
from reconciler.rules.annotations import FIELD_MANAGER

_LONGEST_GAP = timedelta(minutes=30)  # between two reverts that count as one fight
# Nothing shows that a writer has stopped, except that it misses its usual turn.
_TURNS_TO_WAIT = 1.5
_SHORTEST_WAIT, _LONGEST_WAIT = timedelta(seconds=90), timedelta(minutes=15)
_MOST_RECORDED, _LONGEST_NAME = 50, 63  # keep the record small; KubeRay runs no longer group name


def is_undone(plan: ClusterPlan) -> bool:
    """Whether somebody else has caused drift by changing a count that the last patch wrote."""
    record, writer = plan.cluster.patched, plan.cluster.last_writer
    if record is None or plan.frozen or (writer and writer.manager == FIELD_MANAGER):
        return False
    return any(
        group.live.counts[field] != count and field in group.drift
        for group in plan.groups
        for field, count in record.counts.get(group.name, {}).items()
    )


def may_be_undone(plan: ClusterPlan) -> bool:
    """Whether the cluster drifts after somebody else's write, and has no record of a patch.

    A writer that replaces the whole object removes the record each time.
    """
    cluster, writer = plan.cluster, plan.cluster.last_writer
    if cluster.patched or cluster.generation == 1 or (writer and writer.manager == FIELD_MANAGER):
        return False
    return plan.drifted


def record_of(plan: ClusterPlan, now: datetime) -> Patched:
    """Makes the record that goes into the plan's patch."""
    counts: defaultdict[str, dict[Field, int]] = defaultdict(dict)
    for change in [c for c in plan.changes if len(c.group) <= _LONGEST_NAME][:_MOST_RECORDED]:
        counts[change.group][change.field] = change.new
    return replace(_history(plan, now), counts=counts)


def find_reverts(plans: Iterable[ClusterPlan], now: datetime) -> Iterator[Finding]:
    for plan in plans:
        history = _history(plan, now)
        if len(history.undone) < 2 or plan.frozen:
            continue
        earlier, last = history.undone
        wait = min(max((last - earlier) * _TURNS_TO_WAIT, _SHORTEST_WAIT), _LONGEST_WAIT)
        if now < last + wait:
            yield Finding(FindingKind.REVERTED, plan.cluster.name, _message(plan, history))


def _history(plan: ClusterPlan, now: datetime) -> Patched:
    """Gives the cluster's record, with the revert that shows now, if there is one."""
    record, writer = plan.cluster.patched or Patched(), plan.cluster.last_writer
    if not is_undone(plan):
        return record
    recent = [time for time in record.undone[-1:] if now - time <= _LONGEST_GAP]
    undone = (*recent, now.replace(microsecond=0))
    return replace(record, undone=undone, by=writer.manager if writer else "")


def _message(plan: ClusterPlan, history: Patched) -> str:
    counts = [f"{quote(group)} {field}" for group, its in history.counts.items() for field in its]
    return (
        f"{quote(history.by) if history.by else 'Something'} keeps undoing the patches of "
        f"RayCluster {plan.cluster.name} ({some_of(counts, ', ')}). Stop that writer, or give it "
        "the desired counts. A pause would leave the service with the writer's counts."
    )
