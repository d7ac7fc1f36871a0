"""Judges desired counts beside the counts that they are merged over. `validate` does so too."""

from collections.abc import Iterator, Mapping

from reconciler.base.text import quote
from reconciler.model.counts import Field
from reconciler.model.desired import DesiredGroup, Diagnostic, Source, Spec
from reconciler.model.snapshot import Layout, Snapshot

Layouts = Mapping[str, Layout]  # by the kind and name of the object that has it


def layouts_of(snapshot: Snapshot) -> Layouts:
    """The service shows what a cluster that is yet to come will be."""
    service = snapshot.service
    live = {f"RayCluster {cluster.name}": cluster.layout for _, cluster in snapshot.managed}
    coming = {f"RayService {service.key.name}": service.layout}
    return live | coming if service.rolls_out or not live else live


def spec_errors(spec: Spec, layouts: Layouts) -> Iterator[Diagnostic]:
    yield from spec.errors
    wanted = {group.name: group for group in spec.groups}
    for holder, layout in layouts.items():
        seen: set[str] = set()
        for live in layout.groups:
            if (group := wanted.get(live.name)) is None:
                continue
            goal, cause = live.counts.merged(group.counts), None
            if live.name in seen:
                cause = "the cluster has two groups of this name; rename one in the RayService"
            elif goal.minimum > goal.maximum:
                cause = (
                    f"minReplicas {goal.minimum} would be above maxReplicas {goal.maximum}; "
                    "give both, in order"
                )
            elif spec.source is Source.CONFIGMAP:
                cause = _clamp(group, layout)
            seen.add(live.name)
            if cause:
                yield Diagnostic(group.line, f"group {quote(group.name)} on {holder}: {cause}")


def spec_warnings(spec: Spec, layouts: Layouts) -> Iterator[Diagnostic]:
    yield from spec.warnings
    for group in spec.groups:
        if Field.REPLICAS not in group.counts:
            continue
        having = [layout for layout in layouts.values() if layout.group(group.name)]
        if spec.source is Source.RAYSERVICE:
            # Only a warning, since KubeRay itself accepts these counts.
            cause = next(filter(None, (_clamp(group, layout) for layout in having)), None)
        elif having and all(layout.autoscaling for layout in having):
            cause = (
                f"replicas {group.counts[Field.REPLICAS]} is ignored, because the cluster "
                "autoscales; remove it, and set minReplicas to keep workers running"
            )
        else:
            cause = None
        if cause:
            yield Diagnostic(group.line, f"group {quote(group.name)}: {cause}")


def _clamp(group: DesiredGroup, layout: Layout) -> str | None:
    live = layout.group(group.name)
    if live is None or layout.autoscaling or Field.REPLICAS not in group.counts:
        return None
    goal = live.counts.merged(group.counts)
    if goal.minimum > goal.maximum or goal.minimum <= goal.replicas <= goal.maximum:
        return None
    return (
        f"replicas {goal.replicas} is outside minReplicas {goal.minimum} to maxReplicas "
        f"{goal.maximum}, so KubeRay clamps it and would run {goal.size}; give bounds that "
        "include it"
    )
