"""The pause and the overrides that are in force, and the pods that will go when each ends."""

from collections.abc import Callable, Iterable
from datetime import datetime

from reconciler.model.desired import Settings
from reconciler.model.plan import ClusterPlan
from reconciler.model.temporary import Expiry

# Gives the clusters that runs will patch at a moment, with the counts then of one group or of all.
Comparison = Callable[[datetime, str | None], Iterable[ClusterPlan]]


def expiries(settings: Settings, now: datetime, compare_at: Comparison) -> tuple[Expiry, ...]:
    if not (settings.paused_until or settings.overrides):
        return ()

    def pods_lost(moment: datetime, only: str | None = None) -> int:
        groups = (group for cluster in compare_at(moment, only) for group in cluster.groups)
        return sum(max(0, -group.pods_gained(group.desired_counts)) for group in groups)

    found = [
        Expiry(each.term, pods_lost(each.term.until, each.group), each)
        for each in sorted(settings.overrides_at(now), key=lambda each: each.term.until)
    ]
    if pause := settings.pause_at(now):
        found.insert(0, Expiry(pause, pods_lost(pause.until)))
    return tuple(found)
