"""What a service still lacks before a deploy can be called done."""

from collections import Counter
from collections.abc import Iterator, Mapping

from reconciler.base.text import plural, quote
from reconciler.model.layout import Group
from reconciler.model.outcome import ServiceOutcome
from reconciler.model.plan import ClusterPlan, FindingKind, HoldReason
from reconciler.model.snapshot import Cluster, Role, Service, Snapshot
from reconciler.model.workers import Phase, Worker
from reconciler.plan.findings.workers import cannot_create, exceeds_quota, their_words
from reconciler.plan.health import failed_applications, pending_finalizers
from reconciler.plan.holds.rules import ANOTHER_SHAPE
from reconciler.rules.shape import has_shape_of
from reconciler.spec.serve import NO_SERVE_PORT

_CAUSES = (FindingKind.SERVICE_REFUSED, FindingKind.QUOTA_EXCEEDED, FindingKind.FOREIGN_CLUSTER)
_CANNOT_SERVE = f"The RayService cannot serve: {NO_SERVE_PORT}."
ROLLS_ARE_OFF = (
    "Rolls are off (upgradeStrategy None), so KubeRay keeps the old pods. Turn rolls on, or "
    "revert the change."
)


def lacking(outcome: ServiceOutcome) -> list[str]:
    """Says why the service is not ready, always in the same words for the same state."""
    if (service := outcome.snapshot.service).deleting:
        return [*map(str, pending_finalizers(service))] or ["The service is being deleted."]
    missing = list(lacking_clusters(outcome))
    for plan in outcome.plan.clusters:
        cluster, workers = plan.cluster, outcome.snapshot.workers_of(plan.cluster)
        sizes = {group.name: group.counts.size for group in cluster.layout.groups}
        missing += lacking_counts(plan)
        missing += list(lacking_workers(cluster, workers, sizes)) or _surplus(cluster, workers)
    return with_causes(outcome, missing or list(lacking_serve(service)))


def with_causes(outcome: ServiceOutcome, missing: list[str]) -> list[str]:
    """Adds the findings that explain what is missing. Failures replace the whole list."""
    if outcome.failures:
        return outcome.failures
    causes = (finding.message for finding in outcome.plan.findings if finding.kind in _CAUSES)
    return [*missing, *causes] if missing or outcome.snapshot.service.refusal else []


def is_left_alone(outcome: ServiceOutcome) -> bool:
    """Whether no run will bring the service to its counts, so that waiting is pointless."""
    plan = outcome.plan
    holds = {hold.reason for cluster in plan.clusters for hold in cluster.holds}
    suspended = plan.service.suspended or any(each.cluster.suspended for each in plan.clusters)
    return bool(plan.errors) or outcome.gone or suspended or HoldReason.OBSERVE in holds


def lacking_serve(service: Service) -> Iterator[str]:
    if service.serve_trouble and service.lacks_serve_port:
        yield _CANNOT_SERVE
    elif service.serve_trouble:
        yield f"Serve is not healthy: {service.serve_trouble}."


def lacking_clusters(outcome: ServiceOutcome) -> Iterator[str]:
    """Says what KubeRay has yet to do about the service's spec."""
    snapshot = outcome.snapshot
    service, managed = snapshot.service, dict(snapshot.managed)
    overridden = {each.override.group for each in outcome.plan.expiries if each.override}
    if service.awaits_kuberay:
        yield (
            f"KubeRay has not taken the latest spec: that is generation {service.generation}, "
            f"and the status is of {service.taken_generation}."
        )
    if service.suspended:
        yield "The service is suspended."
    elif service.refusal and not service.named:
        yield "The service has no cluster, and KubeRay will make none."
    elif not service.named:
        yield "The service has no cluster yet."
    for role, name in service.named:
        if role not in managed:
            yield f"The {role} cluster {quote(name)} is not there."
    if len(managed) == 2:
        yield from _roll(service, managed[Role.PENDING])
    elif len(service.named) == 1:
        desired = {group.name for group in snapshot.desired.groups} | overridden
        for cluster in managed.values():
            yield from _changes_not_begun(service, cluster, desired)


def _roll(service: Service, pending: Cluster) -> Iterator[str]:
    yield f"A roll is under way: KubeRay has not promoted {pending.name} yet."
    yield from map(str, failed_applications(service, Role.PENDING))
    if service.lacks_serve_port:
        yield _CANNOT_SERVE


def changes_needing_rolls(snapshot: Snapshot) -> list[str]:
    """Lists the changes that never reach the cluster, because the service's rolls are off."""
    service, desired = snapshot.service, {group.name for group in snapshot.desired.groups}
    changes = [
        f"{change} in the RayService."
        for _, cluster in (() if service.rolls else snapshot.managed[-1:])
        for change in _changes(service, cluster, desired)
    ]
    return [*changes, ROLLS_ARE_OFF] if changes else []


def _changes_not_begun(service: Service, cluster: Cluster, desired: set[str]) -> Iterator[str]:
    """Lists the changes to the service for which KubeRay has not begun a roll or a rewrite."""
    for group in service.layout.groups:
        if cluster.layout.group(group.name) is None and (service.rolls or group.name in desired):
            yield f"{cluster.name} has no group {quote(group.name)} yet."
    for change in _changes(service, cluster, desired) if service.rolls else ():
        yield f"{change} in the RayService, and KubeRay has not begun a roll."


def _changes(service: Service, cluster: Cluster, desired: set[str]) -> Iterator[str]:
    """Finds the differences that only a roll can end. "in the RayService" completes each."""
    if cluster.layout.head_image != service.layout.head_image:
        yield f"{cluster.name}: the head has another image than"
    for live in cluster.layout.groups:
        group, where = service.layout.group(live.name), f"{cluster.name}: group {quote(live.name)}"
        if group is None and live.name not in desired:
            yield f"{where} is not"
        elif group and not has_shape_of(live, group):
            yield f"{where} has {ANOTHER_SHAPE} than"
        elif group and live.image != group.image:
            yield f"{where} has another image than"


def lacking_counts(plan: ClusterPlan) -> Iterator[str]:
    for group in plan.groups:
        if group.drift:
            live = group.live.counts
            fields = ", ".join(f"{f} {live[f]}, not {group.wanted[f]}" for f in group.drift)
            yield f"{plan.cluster.name}: group {quote(group.name)} has {fields}."
        elif group.remove:
            yield f"{plan.cluster.name}: no run has replaced the drained {group.remove[0]} yet."
        elif group.observed.marked and not plan.holds:
            yield f"{plan.cluster.name}: {min(group.observed.marked)} is still marked for a drain."
    for hold in plan.holds:
        yield f"{plan.cluster.name}: hold {hold.reason}: {hold.message}"


def lacking_workers(
    cluster: Cluster, workers: tuple[Worker, ...] | None, sizes: Mapping[str, int]
) -> Iterator[str]:
    """Says which groups run fewer replicas than `sizes` asks for."""
    # A worker need not be Ready: an idle one never is.
    if cluster.suspended:
        yield f"{cluster.name} is suspended."
        return
    groups = cluster.layout.groups
    expected = Counter({g.name: sizes.get(g.name, 0) * g.pods_per_replica for g in groups})
    if workers is None:  # KubeRay's own count is of the whole cluster
        short = (
            [_kuberay_counts(cluster, expected)] if _available(cluster) < expected.total() else []
        )
    else:
        short = [
            line
            for group in groups
            for line in _short_group(cluster, group, expected[group.name], workers)
        ]
    yield from short
    if short and cluster.failure and not exceeds_quota(cluster):  # that one is a finding
        yield f"{cluster.name}: {cannot_create(cluster.failure)}."


def _short_group(
    cluster: Cluster, group: Group, expected: int, workers: tuple[Worker, ...]
) -> Iterator[str]:
    named = group.marked.union(group.to_delete or ())
    own = [each for each in workers if each.group == group.name and each.name not in named]
    staying = sorted((each for each in own if not each.ending), key=lambda each: each.name)
    phases = Counter(worker.phase for worker in staying)
    if phases[Phase.RUNNING] >= expected:
        return
    others = {
        "pending": phases[Phase.PENDING],
        "crashing": phases[Phase.CRASHING],
        "terminating": sum(worker.gone_by is not None for worker in own),
    }
    rest = "".join(f", {count} {state}" for state, count in others.items() if count)
    pods = f"{phases[Phase.RUNNING]} of {plural(expected, 'worker pod')}"
    yield f"{cluster.name}: group {quote(group.name)} has {pods} running{rest}."
    by_reason: dict[str, list[Worker]] = {}
    for worker in staying:
        if worker.trouble and worker.phase is not Phase.RUNNING:
            by_reason.setdefault(worker.trouble.partition(":")[0], []).append(worker)
    for first, *alike in by_reason.values():
        more = f" and {len(alike)} more" if alike else ""
        yield f"Pod {first.name}{more}: {their_words(first.trouble)}"


def _surplus(cluster: Cluster, workers: tuple[Worker, ...] | None) -> Iterator[str]:
    layout = cluster.layout
    allowed = Counter(
        {g.name: g.counts.room(layout.autoscaling) * g.pods_per_replica for g in layout.groups}
    )
    if workers is None and _available(cluster) > allowed.total():
        yield _kuberay_counts(cluster, allowed)
    existing = Counter(w.group for w in workers or () if w.group and w.phase is not Phase.ENDED)
    for name, surplus in (existing - allowed).items():
        yield f"{cluster.name}: group {quote(name)} has {plural(surplus, 'worker pod')} too many."


def _available(cluster: Cluster) -> int:
    return cluster.available_workers or 0


def _kuberay_counts(cluster: Cluster, expected: Counter[str]) -> str:
    pods = plural(_available(cluster), "worker pod")
    return f"{cluster.name}: KubeRay counts {pods} running, not {expected.total()}."
