"""Turns one service's snapshot into its plan."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime

from reconciler.model.counts import Field
from reconciler.model.desired import ScaleDown, Spec
from reconciler.model.plan import DRAIN_MARK, Allowance, ClusterPlan, GroupPlan, Policy, ServicePlan
from reconciler.model.ray import Accounts
from reconciler.model.snapshot import Cluster, Role, Snapshot
from reconciler.model.workers import Worker
from reconciler.plan.checks import layouts_of, spec_errors, spec_warnings
from reconciler.plan.findings import find_problems
from reconciler.plan.graceful import count_drained, shrink_gracefully, unfinished_drains
from reconciler.plan.holds import Circumstances, apply_holds, standstills
from reconciler.plan.removal import name_workers, unnamed_losses
from reconciler.plan.serve_need import shortfalls
from reconciler.plan.standing import RayView
from reconciler.plan.worker_findings import find_worker_problems
from reconciler.text import quote


def plan_service(
    snapshot: Snapshot,
    policy: Policy,
    now: datetime,
    allowances: Mapping[str, Allowance],
    accounts: Accounts | None = None,
) -> ServicePlan:
    """`allowances` is by cluster UID."""
    service, spec = snapshot.service, snapshot.desired
    mode = service.settings.scale_down or policy.scale_down
    layouts = layouts_of(snapshot)
    errors = list(spec_errors(spec, layouts))
    warnings = [warning.at(spec.origin) for warning in spec_warnings(spec, layouts)]
    clusters = []
    for role, cluster in () if errors else snapshot.managed:
        wished = _compare(snapshot, role, cluster, chooses=mode is not ScaleDown.ANY)
        if not (wished.moves or any(group.live.to_delete for group in wished.groups)):
            clusters.append(wished)
            continue
        ray, answer = None, (accounts or {}).get(cluster.uid)
        if mode is ScaleDown.GRACEFUL:
            ray = RayView(snapshot.workers_of(cluster) or (), answer, now)
        plan = _narrow(wished, Circumstances(service, policy, now, allowances[cluster.uid], ray))
        if mode is ScaleDown.IDLE_FIRST:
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


def _narrow(wished: ClusterPlan, case: Circumstances) -> ClusterPlan:
    """Applies the holds, and chooses the workers that go."""
    if any(standstills(wished, case)):
        return unfinished_drains(apply_holds(wished, case))
    if case.ray:
        return shrink_gracefully(apply_holds(count_drained(wished, case.ray), case), case.ray)
    return unfinished_drains(name_workers(apply_holds(wished, case)))


def _compare(snapshot: Snapshot, role: Role, cluster: Cluster, *, chooses: bool) -> ClusterPlan:
    wanted = {group.name: group.counts for group in snapshot.desired.groups}
    autoscaling, workers = cluster.layout.autoscaling, snapshot.workers_of(cluster)
    begun = bool(workers) or cluster.available_workers is not None
    by_group: defaultdict[str, list[Worker]] = defaultdict(list)
    for worker in workers or ():
        by_group[worker.group].append(worker)
    groups = []
    for position, live in enumerate(cluster.layout.groups):
        draining = any(name.startswith(DRAIN_MARK) for name in live.to_delete or ())
        if (desired := wanted.get(live.name, {} if draining else None)) is None:
            continue
        if autoscaling:
            desired = {field: n for field, n in desired.items() if field is not Field.REPLICAS}
        target = live.counts.merged(desired) if live.counts.differences(desired) else live.counts
        own = None if workers is None else tuple(by_group[live.name])
        groups.append(GroupPlan(live, position, autoscaling, desired, target, own, begun, chooses))
    return ClusterPlan(cluster, role, tuple(groups))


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
