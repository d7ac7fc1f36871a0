"""The desired spec that leaves a service exactly as it runs now."""

from dataclasses import dataclass

from reconciler.model.counts import FIELDS, MAX_COUNT, Field
from reconciler.model.desired import DesiredGroup
from reconciler.model.snapshot import Layout, Snapshot
from reconciler.text import quote


@dataclass(frozen=True, slots=True)
class Adoption:
    groups: tuple[DesiredGroup, ...]
    notes: tuple[str, ...]


def plan_adoption(snapshot: Snapshot) -> Adoption:
    """A count is left out wherever giving it would change a cluster or be invalid."""
    notes: list[str] = []
    layouts = [cluster.layout for _, cluster in snapshot.managed]
    if not layouts:
        layouts = [snapshot.service.layout]
        notes.append("There is no cluster yet, so these are the counts it will start with.")
    names = dict.fromkeys(group.name for layout in layouts for group in layout.groups)
    groups = []
    for name in names:
        label = f"Group {quote(name)}"
        if not all(_is_sound(layout, name) for layout in layouts):
            notes.append(f"{label} is left out: its live name or bounds are invalid.")
            continue
        counts = {}
        for field in FIELDS:
            if why := _why_left_out(layouts, name, field):
                notes.append(f"{label}: {field} is left out, because {why}.")
            else:
                counts[field] = next(g.counts[field] for lay in layouts if (g := lay.group(name)))
        groups.append(DesiredGroup(name, counts))
    return Adoption(tuple(groups), tuple(notes))


def _is_sound(layout: Layout, name: str) -> bool:
    counts = [group.counts for group in layout.groups if group.name == name]
    in_order = all(0 <= each.minimum <= each.maximum <= MAX_COUNT for each in counts)
    return bool(name) and name == name.strip() and len(counts) <= 1 and in_order


def _why_left_out(layouts: list[Layout], name: str, field: Field) -> str | None:
    live = [(layout, group.counts) for layout in layouts if (group := layout.group(name))]
    if field is Field.REPLICAS:
        if any(layout.autoscaling for layout, _ in live):
            return "the autoscaler owns it"
        if any(counts.size != counts.replicas for _, counts in live):
            return "its live value is outside the bounds"
    if len({counts[field] for _, counts in live}) > 1:
        return "the active and the pending cluster differ; add it after the upgrade"
    return None
