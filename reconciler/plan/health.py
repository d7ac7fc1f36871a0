"""Judges whether a service serves, from what KubeRay and the worker pods say."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from reconciler.base.text import plural, quote, some_of
from reconciler.model.health import Cause, Health, HealthState
from reconciler.model.policy import Policy
from reconciler.model.rollout import Rollout
from reconciler.model.snapshot import Cluster, Role, Service, Snapshot
from reconciler.model.workers import Phase, Worker
from reconciler.plan.circumstances import Circumstances
from reconciler.plan.desired import desire
from reconciler.plan.findings.workers import (
    exceeds_quota,
    refusal_advice,
    their_words,
    why_no_pod_comes,
)
from reconciler.spec.serve import NO_SERVE_PORT

_FAILED = ("UNHEALTHY", "DEPLOY_FAILED")  # of a Serve application's states
_NO_ROOM = ("Unschedulable", "SchedulingGated")
_ON_ITS_WAY = ("ContainerCreating", "PodInitializing", "ContainersNotReady", "HeadPodNotFound")
_NO_REASON = "Unknown"  # KubeRay's word for a head pod that no kubelet has reported on
_TIME_TO_PLACE_A_HEAD = timedelta(seconds=60)
_MAKE_ROOM = Cause(
    "Add nodes or quota, or have both clusters share the pool as in "
    '"A stuck roll" in docs/guides/roll.md: no edit of Serve\'s config reaches the old cluster'
)
_CORRECT_IT = Cause(
    "The old cluster keeps the traffic until you correct that, or revert the change"
)


def health_of(snapshot: Snapshot, now: datetime) -> Health | None:
    """Gives the first state that fits, with its causes. None if the health cannot be known."""
    service = snapshot.service
    clusters = {role: found for role, name in service.named if (found := snapshot.cluster(name))}
    active = clusters.get(Role.ACTIVE)
    if service.deleting:
        return Health(HealthState.DELETING, tuple(pending_finalizers(service)))
    if service.suspended or (active and active.suspended):
        return Health(HealthState.SUSPENDED)
    if service.proposal and service.proposal.rollout is Rollout.CREATE:
        return None
    if not (service.has_served or service.refusal):
        obstacles = (c for each in clusters.values() for c in _obstacles(snapshot, each, now))
        return Health(HealthState.STARTING, tuple(obstacles))
    if service.unready:
        faults = _faults(snapshot, active, now) if active else ()
        return Health(HealthState.DOWN, (*_not_ready(service), *faults))
    pending = clusters.get(Role.PENDING)
    return _of_a_ready_service(snapshot, active, pending, now) if active else None


def pending_finalizers(service: Service) -> Iterator[Cause]:
    """Names the finalizers that a service which is being deleted still waits for."""
    if service.finalizers:
        names = some_of([*map(quote, service.finalizers)], ", ")
        yield Cause(f"The service is being deleted, and waits for its finalizers: {names}")


def failed_applications(service: Service, role: Role) -> Iterator[Cause]:
    """Lists one cluster's failed applications. In a roll, only the pending one has reports."""
    for each in service.applications:
        if each.role is role and each.state in _FAILED:
            fact = f"Application {quote(each.name)} of the {role} cluster is {each.state}"
            yield Cause(fact, their_words(each.message))


def _of_a_ready_service(
    snapshot: Snapshot, active: Cluster, pending: Cluster | None, now: datetime
) -> Health | None:
    if (running := _running(snapshot, active, now)) is None:
        return None
    service, faults = snapshot.service, tuple(_faults(snapshot, active, now))
    if not running and (wanted := active.layout.pods or _desired_pods(snapshot, active, now)):
        none_runs = Cause(f"The service wants {plural(wanted, 'worker pod')}, and none runs")
        asks_for_none = () if active.layout.pods else (Cause(f"{active.name} asks for none"),)
        return Health(HealthState.DOWN, (none_runs, *asks_for_none, *faults))
    if pending and (obstacles := tuple(_obstacles(snapshot, pending, now))):
        workers = snapshot.workers_of(pending) or ()
        has_no_room = any(each.trouble.startswith(_NO_ROOM) for each in workers)
        cure = _MAKE_ROOM if has_no_room or exceeds_quota(pending) else _CORRECT_IT
        stuck = Cause(f"The roll to {pending.name} cannot go on")
        return Health(HealthState.STUCK, (stuck, *obstacles, cure, *faults))
    is_rolling = len(service.named) == 2
    if not (faults or is_rolling or service.applications) and service.serve_trouble:
        faults = (Cause(f"Serve is not healthy: {service.serve_trouble}"),)
    if faults:
        return Health(HealthState.DEGRADED, faults)
    if is_rolling:
        return Health(HealthState.ROLLING)
    changing = (f"Application {quote(a.name)} is {quote(a.state)}" for a in service.applications)
    return Health(HealthState.HEALTHY, tuple(map(Cause, changing)))


def _not_ready(service: Service) -> Iterator[Cause]:
    yield Cause(f"KubeRay says that the service is not ready: {their_words(service.unready)}")
    if service.refusal:
        yield Cause(refusal_advice(service.refusal).removesuffix("."))


def _faults(snapshot: Snapshot, active: Cluster, now: datetime) -> Iterator[Cause]:
    """Lists what is wrong with the cluster that has the traffic."""
    if active.unready_head:
        yield _head(active)
    yield from failed_applications(snapshot.service, Role.ACTIVE)
    if shortages := list(_shortages(snapshot, active, now)):
        yield from shortages
        yield from _why_workers_lack(snapshot, active)


def _obstacles(snapshot: Snapshot, new: Cluster, now: datetime) -> Iterator[Cause]:
    """Lists what keeps a new cluster from serving. Pods that are only starting do not."""
    if new.suspended:
        yield Cause(f"{new.name} is suspended")
        return
    if snapshot.service.lacks_serve_port:
        yield Cause(f"The RayService cannot serve: {NO_SERVE_PORT}")
    if (head := new.unready_head) and head.reason not in _ON_ITS_WAY:
        overdue = head.since is None or now - head.since >= _TIME_TO_PLACE_A_HEAD
        if head.reason != _NO_REASON or overdue:
            yield _head(new)
    yield from failed_applications(snapshot.service, Role.PENDING)
    yield from _why_workers_lack(snapshot, new)


def _head(cluster: Cluster) -> Cause:
    head, fact = cluster.unready_head, f"The head pod of {cluster.name} is not ready"
    if head is None or head.reason == _NO_REASON:
        which = f"-n {cluster.key.namespace} -l ray.io/cluster={cluster.name},ray.io/node-type=head"
        return Cause(f"{fact}, and may have no node: see `kubectl describe pods {which}`")
    return Cause(fact, their_words(f"{head.reason}: {head.message}".removesuffix(": ")))


def _shortages(snapshot: Snapshot, cluster: Cluster, now: datetime) -> Iterator[Cause]:
    """Lists the groups that run fewer workers than the cluster asks for."""
    # Spares do not count. Nor need a worker be Ready: an idle one never is.
    layout, workers = cluster.without_spares.layout, snapshot.workers_of(cluster)
    if workers is None:
        if (available := cluster.available_workers) is not None and available < layout.pods:
            yield Cause(
                f"KubeRay counts {available} of {plural(layout.pods, 'worker pod')} running"
            )
        return
    for group in layout.groups:
        states = Counter(_state(each, now) for each in workers if each.group == group.name)
        if (running := states.pop("running", 0)) < (wanted := group.pods):
            pods = f"{running} of {plural(wanted, 'worker pod')}"
            rest = "".join(f", {count} {state}" for state, count in sorted(states.items()))
            yield Cause(f"Group {quote(group.name)} has {pods} running{rest}")


def _state(worker: Worker, now: datetime) -> str:
    if worker.phase is Phase.ENDED:
        return "ended"
    if worker.gone_by:
        return "shutting down" if now < worker.gone_by else "stuck in Terminating"
    if worker.phase is Phase.PENDING:
        return "pending" if worker.trouble else "starting"
    return "running" if worker.phase is Phase.RUNNING else "crashing"


def _why_workers_lack(snapshot: Snapshot, cluster: Cluster) -> Iterable[Cause]:
    """Says why workers are missing. Names no pod, since pods come and go."""
    causes = {}
    if why := why_no_pod_comes(cluster):
        causes[why] = Cause(why)
    for worker in sorted(snapshot.workers_of(cluster) or (), key=lambda each: each.name):
        if worker.ending or worker.phase is Phase.RUNNING or not worker.group:
            continue
        who, said = f"Workers of group {quote(worker.group)}", their_words(worker.trouble)
        if worker.trouble.startswith(_NO_ROOM):
            causes.setdefault(f"{who} wait", Cause(f"{who} have no room: {said.rstrip('.')}"))
        elif worker.trouble or worker.phase is Phase.CRASHING:
            causes.setdefault(f"{who} fail", Cause(f"{who} cannot start", said))
    return sorted(causes.values())


def _running(snapshot: Snapshot, cluster: Cluster, now: datetime) -> int | None:
    """Counts the workers that may serve, including those in their grace period."""
    if (workers := snapshot.workers_of(cluster)) is None:
        return cluster.available_workers
    return sum(
        each.phase is Phase.RUNNING and (each.gone_by is None or now < each.gone_by)
        for each in workers
        if each.group
    )


def _desired_pods(snapshot: Snapshot, cluster: Cluster, now: datetime) -> int:
    """Counts the pods that the spec and its overrides ask for."""
    # The live counts do not tell, since somebody may have set the cluster to no workers.
    desired = desire(Circumstances(snapshot, Role.ACTIVE, cluster, Policy(), now))
    counts = {each.observed.name: each.observed.live.counts.merged(each.counts) for each in desired}
    layout = cluster.layout.with_counts(counts)
    return sum(group.least_pods(autoscaling=layout.autoscaling) for group in layout.groups)
