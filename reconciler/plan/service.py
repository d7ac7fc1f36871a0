"""Turns one service's snapshot into its plan."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime

from reconciler.model.counts import Field
from reconciler.model.desired import Diagnostic, ScaleDown, Source, Spec
from reconciler.model.plan import Allowance, ClusterPlan, GroupPlan, Policy, ServicePlan
from reconciler.model.snapshot import Cluster, Role, Snapshot
from reconciler.model.workers import Worker
from reconciler.plan.findings import find_problems
from reconciler.plan.holds import Circumstances, apply_holds, standstills
from reconciler.plan.removal import name_workers, unnamed_losses
from reconciler.plan.serve_need import shortfalls
from reconciler.plan.worker_findings import find_worker_problems
from reconciler.text import quote


def plan_service(
    snapshot: Snapshot, policy: Policy, now: datetime, allowances: Mapping[str, Allowance]
) -> ServicePlan:
    """`allowances` is by cluster UID."""
    service, spec = snapshot.service, snapshot.desired
    chooses = (service.settings.scale_down or policy.scale_down) is not ScaleDown.ANY
    compared = [_compare(snapshot, *managed, chooses=chooses) for managed in snapshot.managed]
    errors = [*spec.errors, *(error for plan in compared for error in _conflicts(plan, spec))]
    warnings = [warning.at(spec.origin) for warning in spec.warnings]
    clusters = []
    for wished in () if errors else compared:
        case = Circumstances(service, policy, now, allowances[wished.cluster.uid])
        plan = apply_holds(wished, case)
        has_names = any(group.live.to_delete for group in plan.groups)
        if chooses and (plan.moves or has_names) and not any(standstills(plan, case)):
            plan = name_workers(plan)
            warnings += unnamed_losses(plan)
        if wished.moves:
            warnings += shortfalls(plan, service.serve_config)
        clusters.append(plan)
    return ServicePlan(
        service,
        tuple(clusters),
        errors=tuple(error.at(spec.origin) for error in errors),
        warnings=tuple(warnings),
        skipped=() if errors else tuple(_skipped(snapshot, spec)),
        findings=(*find_problems(snapshot, spec, now), *find_worker_problems(snapshot, now)),
    )


def _compare(snapshot: Snapshot, role: Role, cluster: Cluster, *, chooses: bool) -> ClusterPlan:
    wanted = {group.name: group.counts for group in snapshot.desired.groups}
    autoscaling, workers = cluster.layout.autoscaling, snapshot.workers_of(cluster)
    begun = bool(workers) or cluster.available_workers is not None
    by_group: defaultdict[str, list[Worker]] = defaultdict(list)
    for worker in workers or ():
        by_group[worker.group].append(worker)
    groups = []
    for position, live in enumerate(cluster.layout.groups):
        if (desired := wanted.get(live.name)) is None:
            continue
        if autoscaling:
            desired = {field: n for field, n in desired.items() if field is not Field.REPLICAS}
        target = live.counts.merged(desired) if live.counts.differences(desired) else live.counts
        own = None if workers is None else tuple(by_group[live.name])
        groups.append(GroupPlan(live, position, autoscaling, desired, target, own, begun, chooses))
    return ClusterPlan(cluster, role, tuple(groups))


def _conflicts(plan: ClusterPlan, spec: Spec) -> Iterator[Diagnostic]:
    """Desired counts that cannot stand beside the live ones."""
    lines = {group.name: group.line for group in spec.groups}
    from_configmap = spec.source is Source.CONFIGMAP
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
            yield Diagnostic(lines[group.name], f"{where}: {cause}")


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
    known.update(group.name for _, cluster in snapshot.managed for group in cluster.layout.groups)
    for role, cluster in snapshot.managed:
        absent = known - {group.name for group in cluster.layout.groups}
        for group in spec.groups:
            if group.name in absent:
                yield f"The {role} cluster {cluster.name} has no group {quote(group.name)}."
