"""Reads off the targets each group's plan, and what the cluster must record."""

from collections.abc import Iterable
from dataclasses import replace

from reconciler.model.counts import FIELDS, Counts, Field
from reconciler.model.desired import Overridden, Provenance
from reconciler.model.plan import GroupPlan
from reconciler.model.replacement import Replacement
from reconciler.model.snapshot import Cluster, Snapshot
from reconciler.model.temporary import Owed
from reconciler.plan.target import GroupTarget
from reconciler.rules.times import format_time


def records_after(
    targets: Iterable[GroupTarget], cluster: Cluster
) -> tuple[dict[str, Owed], dict[str, Replacement]]:
    """Gives the records of overrides and replacements that the patch leaves on the cluster."""
    owed: dict[str, Owed | None] = dict(cluster.owed)
    replacements: dict[str, Replacement | None] = dict(cluster.replacements)
    for target in targets:
        replacements[target.move.name] = left = _replacement_after(target)
        if override := target.move.facts.desired.overridden:
            owed[target.move.name] = _owed_after(override, target.move.to, left)
    return {k: v for k, v in owed.items() if v}, {k: v for k, v in replacements.items() if v}


def _replacement_after(target: GroupTarget) -> Replacement | None:
    """Gives the record of the group's replacement after the patch. None if it has ended."""
    facts, live, counts = target.move.facts, target.move.live, target.move.to
    if (record := facts.replacement) is None:
        return None
    usual, had = facts.usual, record.added_in(live)

    def spare_part(field: Field) -> int:
        """Gives how much of this count is for spares, after the patch."""
        # A count gains a spare only by rising, and gives its spare up first when it falls.
        moved = had.get(field, 0) + counts[field] - live[field]
        most = max(had.get(field, 0), target.move.wanted.get(field, 0) - usual[field])
        return min(moved, most, counts[field] - usual[field])

    added = {field: n for field in FIELDS if (n := spare_part(field)) > 0}
    written = {field: counts[field] for field in added}
    pods = record.pods.difference(target.remove)
    return replace(record, pods=pods, added=added, written=written) if pods or added else None


def _owed_after(override: Overridden, counts: Counts, left: Replacement | None) -> Owed | None:
    """Gives the record of what an override must restore, once the group has these counts."""
    counts = left.without_spares(counts) if left else counts
    if override.ended and not counts.differences(override.counts):
        return Owed(override.until, {}, {}) if override.keeps_record else None
    return Owed(override.until, override.before, {f: counts[f] for f in override.before})


def group_plan(target: GroupTarget, snapshot: Snapshot) -> GroupPlan:
    """Makes the group's plan, and says whether the spec, an override or a spare sets each count."""
    move = target.move
    service, desired, record = snapshot.service, move.facts.desired, move.facts.replacement
    spec = Provenance(f"rayservice/{service.key.name}", str(service.generation))
    if configmap := service.configmap:
        spec = Provenance(f"configmap/{configmap.name}", snapshot.desired.revision or "")
    sources = dict.fromkeys(FIELDS, spec)
    if override := desired.overridden:
        sources |= dict.fromkeys(override.counts, override.provenance)
    drift = move.facts.without_spares.differences(desired.counts)
    for field in FIELDS:
        rises_beyond = move.to[field] > move.live[field] >= desired.counts.get(field, 0)
        if record and (rises_beyond or field not in drift):
            sources[field] = Provenance("replacement", format_time(record.until))
    return GroupPlan(
        observed=desired.observed,
        desired=desired.counts,
        overridden=desired.overridden,
        without_spares=move.facts.without_spares,
        wanted=move.live.merged(move.wanted),
        target=move.to,
        sources=sources,
        replacing=record is not None,
        drains=target.drains,
        remove=target.remove,
        to_delete=target.to_delete,
    )
