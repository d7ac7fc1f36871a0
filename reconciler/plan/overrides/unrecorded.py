"""Overrides of format 2, which keep the counts to restore in the RayService, not on its clusters.

The first run to see one copies them to the cluster, and then only the record counts.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from reconciler.base.text import quote
from reconciler.model.counts import Field
from reconciler.model.snapshot import Cluster, Service, Snapshot
from reconciler.model.temporary import Override
from reconciler.rules.times import format_time

# Format 2 does not say whether an override that has ended gave its counts back. Later than this,
# or after any write, someone may have set the live counts on purpose, so they are left alone.
_JUST_ENDED = timedelta(days=1)


def unrecorded_debts(
    service: Service, cluster: Cluster, override: Override, now: datetime
) -> Mapping[Field, int]:
    until, writer = override.term.until, cluster.last_writer
    untouched = writer is not None and writer.time is not None and writer.time <= until
    if now < until or (untouched and now - until <= _JUST_ENDED):
        return _counts_to_restore(service, cluster, override)
    return {}


def unrestored_counts(snapshot: Snapshot, now: datetime) -> Iterator[str]:
    """Warns of each count that an ended override may have changed, but that no run restores."""
    service = snapshot.service
    for override in service.settings.overrides:
        groups = snapshot.desired.groups
        managed = next((each.counts for each in groups if each.name == override.group), {})
        for _, cluster in snapshot.managed:
            live = cluster.layout.group(override.group)
            if not (live and cluster.name in override.before):
                continue
            if unrecorded_debts(service, cluster, override, now):
                continue
            for field, old in _counts_to_restore(service, cluster, override).items():
                if field not in managed and live.counts[field] != old:
                    yield (
                        f"Group {quote(live.name)} of {cluster.name} has {field} "
                        f"{live.counts[field]}, and had {old} before an override that ended at "
                        f"{format_time(override.term.until)}. No run changes that: put the count "
                        "that you want in the spec, or accept this one with `raydrift resume`."
                    )


def _counts_to_restore(
    service: Service, cluster: Cluster, override: Override
) -> Mapping[Field, int]:
    live = cluster.layout.group(override.group)
    if override.recorded or live is None or override.group in cluster.owed:
        return {}
    sizes = (override.replicas, *override.earlier)
    return {
        field: old
        for field, old in _before(service, cluster, override).items()
        if min(old, *sizes) <= live.counts[field] <= max(old, *sizes)
    }


def _before(service: Service, cluster: Cluster, override: Override) -> Mapping[Field, int]:
    """The cluster's counts before the override.

    A cluster that the override does not name came from a later roll. Its counts were copied from
    the old cluster, or else are the RayService's own.
    """
    stored = override.before
    if cluster.name in stored:
        return stored[cluster.name]
    if stored and override.group in cluster.copied_groups:
        return stored.get(cluster.counts_from or "", next(iter(stored.values())))
    if (own := service.layout.group(override.group)) is None:
        return {}
    counts, sizes = own.counts, (override.replicas, *override.earlier)
    moved = {
        Field.REPLICAS: not cluster.layout.autoscaling,
        Field.MIN: cluster.layout.autoscaling or min(sizes) < counts.minimum,
        Field.MAX: max(sizes) > counts.maximum,
    }
    return {field: counts[field] for field, is_moved in moved.items() if is_moved}
