"""Turns one service's snapshot into its plan."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime

from reconciler.model.counts import FIELDS, MAX_COUNT, Field
from reconciler.model.desired import DesiredGroup, Remark, Source, Spec
from reconciler.model.plan import ClusterPlan, GroupPlan, Policy, RunSoFar, ServicePlan
from reconciler.model.snapshot import Cluster, Role, Service, Snapshot
from reconciler.plan.findings import find_problems
from reconciler.plan.holds import Circumstances, apply_holds
from reconciler.text import quote


def plan_service(
    snapshot: Snapshot, policy: Policy, now: datetime, so_far: Mapping[str, RunSoFar] | None = None
) -> ServicePlan:
    """`so_far` is by cluster name."""
    so_far = so_far or {}
    service = snapshot.service
    spec = _desired_spec(snapshot)
    compared = [_compare(spec, role, cluster) for role, cluster in snapshot.targets]
    errors = [f"RayService {service.key}: {error}" for error in service.settings.errors]
    errors += [error.at(spec.origin) for error in spec.errors]
    errors += [e.at(spec.origin) for plan in compared for e in _conflicts(plan, spec, service)]
    clusters = tuple(
        apply_holds(
            plan, Circumstances(service, policy, now, so_far.get(plan.cluster.name, RunSoFar()))
        )
        for plan in compared
        if not errors
    )
    return ServicePlan(
        service,
        clusters,
        errors=tuple(errors),
        warnings=tuple(warning.at(spec.origin) for warning in spec.warnings),
        skipped=() if errors else tuple(_skipped(snapshot, spec)),
        findings=find_problems(snapshot, spec, now),
    )


def _desired_spec(snapshot: Snapshot) -> Spec:
    service = snapshot.service
    origin = f"RayService {service.key}"
    if service.settings.errors:
        return Spec(origin)
    if service.settings.source is Source.CONFIGMAP:
        if snapshot.configmap is None:
            raise ValueError("the ConfigMap must be read before planning")
        return snapshot.configmap
    if errors := tuple(Remark(None, cause) for cause in _flaws(service)):
        return Spec(origin, errors=errors)
    # An autoscaling service's `replicas` is a starting size, often the default 0. It must not
    # empty an older cluster that still serves without an autoscaler.
    fields = (Field.MIN, Field.MAX) if service.layout.autoscaling else FIELDS
    groups = (
        DesiredGroup(group.name, {field: group.counts[field] for field in fields}, group.hosts)
        for group in service.layout.groups
    )
    return Spec(origin, tuple(groups))


def _flaws(service: Service) -> Iterator[str]:
    """The API server accepts all of these."""
    for name, times in Counter(group.name for group in service.layout.groups).items():
        if times > 1:
            yield f"group {quote(name)} is given twice"
    for group in service.layout.groups:
        for field in FIELDS:
            if not 0 <= group.counts[field] <= MAX_COUNT:
                yield f"{field} of group {quote(group.name)} is not from 0 to {MAX_COUNT}"


def _compare(spec: Spec, role: Role, cluster: Cluster) -> ClusterPlan:
    wanted = {group.name: group.counts for group in spec.groups}
    autoscaling = cluster.layout.autoscaling
    groups = []
    for position, live in enumerate(cluster.layout.groups):
        if (desired := wanted.get(live.name)) is None:
            continue
        if autoscaling:
            desired = {field: n for field, n in desired.items() if field is not Field.REPLICAS}
        target = live.counts.merged(desired) if live.counts.differences(desired) else live.counts
        groups.append(GroupPlan(live, position, autoscaling, desired, target))
    return ClusterPlan(cluster, role, tuple(groups))


def _conflicts(plan: ClusterPlan, spec: Spec, service: Service) -> Iterator[Remark]:
    """Desired counts that cannot stand beside the live ones."""
    lines = {group.name: group.line for group in spec.groups}
    from_configmap = service.settings.source is Source.CONFIGMAP
    seen: set[str] = set()
    for group in plan.groups:
        goal, cause = group.target, None
        in_bounds = goal.minimum <= goal.replicas <= goal.maximum
        if group.name in seen:
            cause = "the cluster has two groups of this name; rename one in the RayService"
        elif goal.minimum > goal.maximum:
            cause = (
                f"minReplicas {goal.minimum} would be above maxReplicas {goal.maximum}; "
                "give both, in order"
            )
        elif from_configmap and Field.REPLICAS in group.desired and not in_bounds:
            cause = (
                f"replicas {goal.replicas} is outside minReplicas {goal.minimum} to maxReplicas "
                f"{goal.maximum}, so KubeRay would run {goal.size}; give bounds that include it"
            )
        seen.add(group.name)
        if cause:
            where = f"group {quote(group.name)} on RayCluster {plan.cluster.name}"
            yield Remark(lines[group.name], f"{where}: {cause}")


def _skipped(snapshot: Snapshot, spec: Spec) -> Iterator[str]:
    service = snapshot.service
    if not service.named:
        yield "The service's status names no cluster yet."
    for role, name in service.named:
        cluster = snapshot.cluster(name)
        if cluster is None:
            yield f"The {role} cluster {quote(name)} does not exist yet."
        elif cluster.deleting:
            yield f"The {role} cluster {name} is being deleted."
    known = {group.name for group in service.layout.groups}
    known.update(group.name for _, cluster in snapshot.targets for group in cluster.layout.groups)
    for role, cluster in snapshot.targets:
        absent = known - {group.name for group in cluster.layout.groups}
        for group in spec.groups:
            if group.name in absent:
                yield f"The {role} cluster {cluster.name} has no group {quote(group.name)}."
