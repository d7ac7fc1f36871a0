"""Checks that desired counts are valid once merged over the live ones. `validate` uses it too."""

from collections.abc import Iterator, Mapping

from reconciler.base.text import quote
from reconciler.model.counts import Field
from reconciler.model.desired import DesiredGroup, Diagnostic, Source, Spec
from reconciler.model.layout import Layout
from reconciler.model.snapshot import Snapshot

Layouts = Mapping[str, Layout]  # by the kind and name of the object that has it


def layouts_of(snapshot: Snapshot) -> Layouts:
    """Gives the live clusters' layouts, and the service's if KubeRay will make one from it."""
    service = snapshot.service
    live = {f"RayCluster {each.name}": each.without_spares.layout for _, each in snapshot.managed}
    coming = {f"RayService {service.key.name}": service.layout}
    return live | coming if service.rolls_out or not live else live


def spec_errors(spec: Spec, layouts: Layouts) -> Iterator[Diagnostic]:
    yield from spec.errors
    desired_groups = {group.name: group for group in spec.groups}
    for holder, layout in layouts.items():
        seen: set[str] = set()
        for live in layout.groups:
            if (group := desired_groups.get(live.name)) is None:
                continue
            desired, cause = live.counts.merged(group.counts), None
            if live.name in seen:
                cause = "the cluster has two groups of this name; rename one in the RayService"
            elif desired.minimum > desired.maximum:
                cause = (
                    f"minReplicas {desired.minimum} would be above maxReplicas {desired.maximum}; "
                    "give both, in order"
                )
            elif spec.source is Source.CONFIGMAP:
                cause = _why_clamped(group, layout)
            seen.add(live.name)
            if cause:
                yield Diagnostic(group.line, f"group {quote(group.name)} on {holder}: {cause}")


def unreadable_records(snapshot: Snapshot) -> Iterator[str]:
    """Gives an error for each annotation of a cluster that is too long to read."""
    # Without these records, a run could not tell which counts to restore.
    for _, cluster in snapshot.managed:
        which = f"raycluster {cluster.name} -n {cluster.key.namespace}"
        for key, cause in cluster.too_long:
            cure = f"remove it with `kubectl annotate {which} {key}-`"
            yield f"RayCluster {cluster.key}: {cause}; {cure}"


def spec_warnings(spec: Spec, layouts: Layouts) -> Iterator[Diagnostic]:
    yield from spec.warnings
    for group in spec.groups:
        if Field.REPLICAS not in group.counts:
            continue
        having = [layout for layout in layouts.values() if layout.group(group.name)]
        if spec.source is Source.RAYSERVICE:
            # Only a warning, since KubeRay itself accepts these counts.
            cause = next(filter(None, (_why_clamped(group, layout) for layout in having)), None)
        elif having and all(layout.autoscaling for layout in having):
            cause = (
                f"replicas {group.counts[Field.REPLICAS]} is ignored, because the cluster "
                "autoscales; remove it, and set minReplicas to keep workers running"
            )
        else:
            cause = None
        if cause:
            yield Diagnostic(group.line, f"group {quote(group.name)}: {cause}")


def _why_clamped(group: DesiredGroup, layout: Layout) -> str | None:
    live = layout.group(group.name)
    if live is None or layout.autoscaling or Field.REPLICAS not in group.counts:
        return None
    desired = live.counts.merged(group.counts)
    if desired.minimum > desired.maximum or desired.minimum <= desired.replicas <= desired.maximum:
        return None
    return (
        f"replicas {desired.replicas} is outside minReplicas {desired.minimum} to maxReplicas "
        f"{desired.maximum}, so KubeRay clamps it and would run {desired.size}; give bounds that "
        "include it"
    )
