"""What a service still lacks before a deploy can be called done."""

from collections import Counter
from collections.abc import Iterator

from reconciler.base.text import plural, quote
from reconciler.model.outcome import ServiceOutcome
from reconciler.model.plan import ClusterPlan, FindingKind, HoldReason
from reconciler.model.snapshot import Cluster, Role, Service, Snapshot
from reconciler.model.workers import Phase, Worker
from reconciler.plan.holds.rules import ANOTHER_SHAPE

_CAUSES = (FindingKind.SERVICE_REFUSED, FindingKind.QUOTA_EXCEEDED, FindingKind.FOREIGN_CLUSTER)


def lacking(outcome: ServiceOutcome) -> list[str]:
    """Why the service is not ready, or nothing. The same state always gives the same sentences."""
    if outcome.failures:
        return outcome.failures
    snapshot, plan = outcome.snapshot, outcome.plan
    overridden = {each.override.group for each in plan.expiries if each.override}
    missing = list(_clusters(snapshot, overridden))
    for cluster in plan.clusters:
        missing += _counts(cluster)
        missing += _workers(cluster.cluster, snapshot.workers_of(cluster.cluster))
    if not missing and snapshot.service.serve_trouble:
        missing.append(f"Serve is not healthy: {snapshot.service.serve_trouble}.")
    causes = (finding.message for finding in plan.findings if finding.kind in _CAUSES)
    return [*missing, *causes] if missing or snapshot.service.refusal else []


def is_left_alone(outcome: ServiceOutcome) -> bool:
    """No run is meant to bring it to its counts, so a run does not wait for it."""
    plan = outcome.plan
    holds = {hold.reason for cluster in plan.clusters for hold in cluster.holds}
    suspended = plan.service.suspended or any(each.cluster.suspended for each in plan.clusters)
    return bool(plan.errors) or outcome.gone or suspended or HoldReason.OBSERVE in holds


def _clusters(snapshot: Snapshot, overridden: set[str]) -> Iterator[str]:
    service, managed = snapshot.service, dict(snapshot.managed)
    if service.suspended:
        yield "The service is suspended."
    elif not service.named:
        yield "The service has no cluster yet."
    for role, name in service.named:
        if role not in managed:
            yield f"The {role} cluster {quote(name)} is not there."
    if len(managed) == 2:
        yield f"A roll is under way: KubeRay has not promoted {managed[Role.PENDING].name} yet."
    elif len(service.named) == 1:
        desired = {group.name for group in snapshot.desired.groups} | overridden
        for cluster in managed.values():
            yield from _groups(service, cluster, desired)


def _groups(service: Service, cluster: Cluster, desired: set[str]) -> Iterator[str]:
    """A slow operator may not have begun the roll or the rewrite that the service calls for."""
    not_begun = "in the RayService, and KubeRay has not begun a roll."
    if service.rolls and cluster.layout.head_image != service.layout.head_image:
        yield f"{cluster.name}: the head has another image than {not_begun}"
    for group in service.layout.groups:
        live, where = cluster.layout.group(group.name), f"{cluster.name}: group {quote(group.name)}"
        if live is None and (service.rolls or group.name in desired):
            yield f"{cluster.name} has no group {quote(group.name)} yet."
        elif live and service.rolls and not live.has_shape_of(group):
            yield f"{where} has {ANOTHER_SHAPE} than {not_begun}"
        elif live and service.rolls and live.image != group.image:
            yield f"{where} has another image than {not_begun}"
    for live in cluster.layout.groups if service.rolls else ():
        if not (service.layout.group(live.name) or live.name in desired):
            yield f"{cluster.name}: group {quote(live.name)} is not {not_begun}"


def _counts(plan: ClusterPlan) -> Iterator[str]:
    for group in plan.groups:
        if group.drift:
            live = group.live.counts
            fields = ", ".join(f"{f} {live[f]}, not {group.desired[f]}" for f in group.drift)
            yield f"{plan.cluster.name}: group {quote(group.name)} has {fields}."
        elif group.remove:
            yield f"{plan.cluster.name}: no run has replaced the drained {group.remove[0]} yet."
        elif group.marked and not plan.holds:
            yield f"{plan.cluster.name}: {min(group.marked)} is still marked for a drain."
    for hold in plan.holds:
        yield f"{plan.cluster.name}: hold {hold.reason}: {hold.message}"


def _workers(cluster: Cluster, workers: tuple[Worker, ...] | None) -> Iterator[str]:
    """Running, not Ready: a worker with no Serve replica is unready by design."""
    layout = cluster.layout
    if cluster.suspended:
        yield f"{cluster.name} is suspended."
        return
    expected = Counter({g.name: g.counts.size * g.pods_per_replica for g in layout.groups})
    allowed = expected
    if layout.autoscaling:
        allowed = Counter({g.name: g.counts.maximum * g.pods_per_replica for g in layout.groups})
    if workers is None:  # KubeRay's own count is of the whole cluster
        available = cluster.available_workers or 0
        if not expected.total() <= available <= allowed.total():
            pods = plural(available, "worker pod")
            yield f"{cluster.name}: KubeRay counts {pods} running, not {expected.total()}."
        return
    existing = Counter(worker.group for worker in workers if worker.phase is not Phase.ENDED)
    named = {name for group in layout.groups for name in group.to_delete or ()}
    phases = Counter((w.group, w.phase) for w in workers if not (w.ending or w.name in named))
    for name in expected | existing:
        where = f"{cluster.name}: group {quote(name)}"
        if (running := phases[name, Phase.RUNNING]) < expected[name]:
            others = "".join(
                f", {phases[name, phase]} {phase.name.lower()}"
                for phase in (Phase.PENDING, Phase.CRASHING)
                if phases[name, phase]
            )
            pods = plural(expected[name], "worker pod")
            yield f"{where} has {running} of {pods} running{others}."
        elif (surplus := existing[name] - allowed[name]) > 0:
            yield f"{where} has {plural(surplus, 'worker pod')} too many."
