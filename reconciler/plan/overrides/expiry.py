"""The pause and the overrides that are in force, and the pods that will go when each ends."""

from collections.abc import Callable, Iterable
from datetime import datetime

from reconciler.model.desired import Settings
from reconciler.model.plan import ClusterPlan
from reconciler.model.temporary import Expiry


def expiries(
    settings: Settings, now: datetime, compare_at: Callable[[datetime], Iterable[ClusterPlan]]
) -> tuple[Expiry, ...]:
    """`compare_at` gives the clusters that runs will patch at a moment, with their counts then."""
    if not (settings.paused_until or settings.overrides):
        return ()

    def pods_lost(moment: datetime, only: str | None = None) -> int:
        groups = (group for cluster in compare_at(moment) for group in cluster.groups)
        return sum(
            max(0, -g.pods_gained(g.desired_counts)) for g in groups if only in {None, g.name}
        )

    found = [
        Expiry(each.term, pods_lost(each.term.until, each.group), each)
        for each in sorted(settings.overrides_at(now), key=lambda each: each.term.until)
    ]
    if pause := settings.pause_at(now):
        found.insert(0, Expiry(pause, pods_lost(pause.until)))
    return tuple(found)
