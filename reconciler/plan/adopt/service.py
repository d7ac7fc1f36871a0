"""The desired spec that leaves a service exactly as it runs now."""

from dataclasses import dataclass, replace

from reconciler.base.text import quote, some_of
from reconciler.model.counts import FIELDS, MAX_COUNT, Field
from reconciler.model.desired import DesiredGroup, Source, Spec
from reconciler.model.layout import Layout
from reconciler.model.snapshot import Service, Snapshot
from reconciler.plan.checks import layouts_of, spec_errors
from reconciler.plan.findings.clusters import disagreement
from reconciler.spec.desired import desired_spec
from reconciler.spec.reader import read_spec
from reconciler.spec.writer import spec_text


@dataclass(frozen=True, slots=True)
class Adoption:
    groups: tuple[DesiredGroup, ...]
    notes: tuple[str, ...]


def plan_adoption(snapshot: Snapshot) -> Adoption:
    """Makes a spec from the live counts."""
    # It leaves out each count that would change a live cluster, or be invalid after a roll.
    notes: list[str] = []
    own = snapshot.service.layout
    layouts = [cluster.without_spares.layout for _, cluster in snapshot.managed]
    if not layouts:
        layouts = [own]
        notes.append("There is no cluster yet, so these are the counts it will start with.")
    groups = []
    for name in dict.fromkeys(group.name for layout in layouts for group in layout.groups):
        group, reasons = _adopt_group(name, layouts, own)
        groups += [group] if group else []
        notes += (f"Group {quote(name)}: {reason}." for reason in reasons)
    if not any(group.counts for group in groups):  # such a spec would manage nothing
        return Adoption((), tuple(notes))
    spec = read_spec(spec_text(groups), "The spec")
    if spec.errors:
        return Adoption((), (*notes, f"Its spec would be invalid: {spec.errors[0].cause}."))
    if differences := disagreement(own, spec):
        notes.append(
            f"Warning: the RayService's own counts differ from the live ones ({differences}). "
            "A roll or an operator upgrade reverts to them until the next run. "
            "Give the RayService the live counts."
        )
    return Adoption(tuple(groups), tuple(notes))


def why_own_counts_cannot_rule(snapshot: Snapshot) -> str | None:
    """Says why the RayService's own counts would not be a valid desired spec."""
    own = _own_spec(snapshot.service)
    if errors := [error.cause for error in spec_errors(own, layouts_of(snapshot))]:
        return some_of(errors)
    return None if own.groups else "it has no worker group"


def drift_from_own_counts(snapshot: Snapshot) -> list[str]:
    """Names each cluster whose counts are not the RayService's own, with those counts."""
    own = _own_spec(snapshot.service)
    return [
        f"RayCluster {cluster.name}, which has {differences}"
        for _, cluster in snapshot.managed
        if (differences := disagreement(cluster.without_spares.layout, own))
    ]


def _own_spec(service: Service) -> Spec:
    settings = replace(service.settings, source=Source.RAYSERVICE)
    return desired_spec(replace(service, settings=settings), lambda _key: None)


def _adopt_group(
    name: str, layouts: list[Layout], own: Layout
) -> tuple[DesiredGroup | None, list[str]]:
    """Gives the group's desired counts, and a reason for each thing that is left out."""
    if own.group(name) is None:
        return None, ["it is left out, because the RayService no longer has it"]
    if not (_is_valid_in_a_spec(name) and all(_is_sound(layout, name) for layout in layouts)):
        return None, ["it is left out, because its live name or bounds are invalid"]
    live = next(each.counts for layout in layouts if (each := layout.group(name)))
    left_out = {field: why for field in FIELDS if (why := _why_left_out(layouts, name, field))}
    group = DesiredGroup(name, {field: live[field] for field in FIELDS if field not in left_out})
    if Field.REPLICAS in group.counts and (own.autoscaling or not _fits(group, own)):
        left_out[Field.REPLICAS] = (
            "the next cluster will autoscale"
            if own.autoscaling
            else "it is outside the bounds of the next cluster"
        )
        group = replace(group, counts={f: n for f, n in group.counts.items() if f not in left_out})
    if not _fits(group, own):
        return None, ["it is left out, because it would be invalid beside the RayService's own"]
    return group, [f"{field} is left out, because {why}" for field, why in left_out.items()]


def _is_valid_in_a_spec(name: str) -> bool:
    spec = read_spec(spec_text([DesiredGroup(name, {})]), "")
    return [group.name for group in spec.groups] == [name]


def _fits(group: DesiredGroup, layout: Layout) -> bool:
    return not any(spec_errors(Spec("", (group,)), {"": layout}))


def _is_sound(layout: Layout, name: str) -> bool:
    counts = [group.counts for group in layout.groups if group.name == name]
    in_order = all(each.in_order and each.maximum <= MAX_COUNT for each in counts)
    return len(counts) <= 1 and in_order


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
