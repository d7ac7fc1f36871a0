"""Problems that no patch of counts can mend. They are reported, and never acted on."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from reconciler.base.text import plural, quote, some_of
from reconciler.model.counts import Field
from reconciler.model.desired import Diagnostic, Spec
from reconciler.model.layout import Layout
from reconciler.model.plan import Finding, FindingKind
from reconciler.model.snapshot import Snapshot
from reconciler.rules.spelling import nearest

_MOST_COMPARISONS = 200  # of names, to suggest one: each is slow


def find_problems(snapshot: Snapshot, spec: Spec, now: datetime) -> tuple[Finding, ...]:
    causes = (each.at(spec.origin) for each in unknown_groups(snapshot, spec))
    unknown = [Finding(FindingKind.UNKNOWN_GROUP, None, cause) for cause in causes]
    return (
        *(unknown or _nothing_managed(snapshot, spec)),
        *_dangling_clusters(snapshot, now),
        *_foreign_clusters(snapshot),
        *_outdated_crds(snapshot),
        *_hosts_mismatches(snapshot, spec),
        *_service_disagrees(snapshot, spec),
        *_unapplied_tolerations(snapshot),
    )


def unknown_groups(snapshot: Snapshot, spec: Spec) -> Iterator[Diagnostic]:
    service = snapshot.service
    layouts = [service.layout] if service.rolls_out else snapshot.layouts
    verb = "will be" if service.rolls_out else "is"
    known = {group.name for layout in layouts for group in layout.groups}
    unknown = [group for group in spec.groups if group.name not in known]
    for position, group in enumerate(unknown):
        affordable = (position + 1) * len(known) <= _MOST_COMPARISONS
        guess = nearest(group.name, sorted(known)) if affordable else None
        advice = f"Did you mean {quote(guess)}?" if guess else "Correct the name, or remove it."
        cause = f"group {quote(group.name)} {verb} in neither the service nor its clusters."
        yield Diagnostic(group.line, f"{cause} {advice}")


def _nothing_managed(snapshot: Snapshot, spec: Spec) -> Iterator[Finding]:
    applies = any(
        field is not Field.REPLICAS or not layout.autoscaling
        for layout in snapshot.layouts
        for group in spec.groups
        if layout.group(group.name)
        for field in group.counts
    )
    if spec.groups and not applies:
        given = any(group.counts for group in spec.groups)
        why = "the autoscaler owns replicas" if given else "each is empty or left out"
        yield Finding(
            FindingKind.NOTHING_MANAGED,
            None,
            f"{spec.origin} gives no count that applies: {why}. Give a group its "
            f"{'minReplicas or maxReplicas' if given else 'counts'}.",
        )


def _dangling_clusters(snapshot: Snapshot, now: datetime) -> Iterator[Finding]:
    service = snapshot.service
    named = {name for _, name in service.named}
    for cluster in snapshot.clusters:
        orphan = not cluster.owner_uids and cluster.labelled_service == service.key.name
        if cluster.name in named or not (snapshot.owns(cluster) or orphan):
            continue
        # KubeRay's deletion timer cannot be read, but it started no earlier than these times.
        moments = [cluster.created, *(target.created for _, target in snapshot.managed)]
        retired = max(*moments, service.last_switch or cluster.created)
        if now - retired > timedelta(seconds=service.deletion_delay):
            gpus = sum(group.pods * group.gpus_per_pod for group in cluster.layout.groups)
            which = f"raycluster {cluster.name} -n {service.key.namespace}"
            advice = (
                f"Its deletion has not ended: see its finalizers in `kubectl describe {which}`"
                if cluster.deleting
                else f"Check that it gets no traffic, then run `kubectl delete {which}`"
            )
            yield Finding(
                FindingKind.DANGLING_CLUSTER,
                cluster.name,
                f"RayCluster {cluster.name} is neither active nor pending, yet asks for "
                f"{plural(cluster.layout.pods, 'worker pod')} (GPUs: {gpus:g}). {advice}.",
            )


def _foreign_clusters(snapshot: Snapshot) -> Iterator[Finding]:
    for role, name in snapshot.service.named:
        if (cluster := snapshot.cluster(name)) and not snapshot.owns(cluster):
            yield Finding(
                FindingKind.FOREIGN_CLUSTER,
                name,
                f"The status names {name} as {role}, but the service does not own it, so it is "
                "not patched. Check its ownerReferences; a restore from backup changes UIDs.",
            )


def _outdated_crds(snapshot: Snapshot) -> Iterator[Finding]:
    for _, cluster in snapshot.managed:
        if any(group.hosts is None for group in cluster.layout.groups):
            yield Finding(
                FindingKind.CRD_OUTDATED,
                cluster.name,
                "The worker groups have no numOfHosts: the Ray CRDs are older than 1.1, and a "
                "newer operator may delete every worker. Apply the operator's CRDs with "
                "`kubectl apply --server-side`. Never delete a CRD: that deletes every Ray object.",
            )


def _hosts_mismatches(snapshot: Snapshot, spec: Spec) -> Iterator[Finding]:
    desired = {group.name: group.hosts for group in spec.groups}
    for _, cluster in snapshot.managed:
        for group in cluster.layout.groups:
            wanted = desired.get(group.name)
            if group.hosts is None or (group.hosts > 0 and wanted in {None, group.hosts}):
                continue
            effect = f"not {wanted}" if group.hosts > 0 else "so it may get no pods"
            yield Finding(
                FindingKind.HOSTS_MISMATCH,
                cluster.name,
                f"Group {quote(group.name)} has numOfHosts {group.hosts}, {effect}. raydrift "
                "never writes it: set it in the RayService, for the next cluster."
                + _unless_rolls_are_off(snapshot),
            )


def disagreement(layout: Layout, spec: Spec) -> str:
    """Describes the layout's counts that differ from the spec's. Empty if none does."""
    differences = [
        f"{quote(group.name)} {field} {own.counts[field]}, not {group.counts[field]}"
        for group in spec.groups
        if (own := layout.group(group.name))
        for field in own.counts.differences(group.counts)
        if not (layout.autoscaling and field is Field.REPLICAS)
    ]
    return some_of(differences)


def _service_disagrees(snapshot: Snapshot, spec: Spec) -> Iterator[Finding]:
    if differences := disagreement(snapshot.service.layout, spec):
        yield Finding(
            FindingKind.SERVICE_DISAGREES,
            None,
            f"The RayService's own counts differ from the ConfigMap's ({differences}), and are "
            "overruled: an edit of only the RayService changes no worker. A roll or an operator "
            "upgrade reverts to them until the next run. Give both the same counts. To keep them "
            f"in the RayService alone, then run `raydrift adopt {snapshot.service.key} --source "
            "rayservice`.",
        )


def _unapplied_tolerations(snapshot: Snapshot) -> Iterator[Finding]:
    if len(snapshot.service.named) != 1:
        return
    wanted = snapshot.service.layout
    for _, cluster in snapshot.managed:
        lacking = [
            f"group {quote(group.name)}"
            for group in wanted.groups
            if group.tolerations and (live := cluster.layout.group(group.name))
            if set(group.tolerations) - set(live.tolerations)
        ]
        if set(wanted.head_tolerations) - set(cluster.layout.head_tolerations):
            lacking.insert(0, "the head")
        if lacking:
            yield Finding(
                FindingKind.UNAPPLIED_TOLERATIONS,
                cluster.name,
                f"The service has tolerations that the cluster lacks ({some_of(lacking)}). KubeRay "
                "never carries them over: roll the cluster, such as by changing a pod annotation."
                + _unless_rolls_are_off(snapshot),
            )


def _unless_rolls_are_off(snapshot: Snapshot) -> str:
    return "" if snapshot.service.rolls else " Rolls are off (upgradeStrategy None): turn them on."
