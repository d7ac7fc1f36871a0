"""Findings about a cluster's missing or surplus workers, and their causes."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta

from reconciler.base.text import plural, printable, quote, shorten
from reconciler.model.counts import Counts
from reconciler.model.plan import Finding, FindingKind
from reconciler.model.snapshot import Cluster, Snapshot
from reconciler.model.workers import Phase, Worker

_TIME_TO_REACT = timedelta(seconds=60)  # for KubeRay, the autoscaler or the kubelet
_LONGEST_QUOTE = 400
_NAME_OF_A_REFUSED_POD = re.compile(r'pods "[^"]*" is')  # each try has another


def find_worker_problems(snapshot: Snapshot, now: datetime) -> Iterator[Finding]:
    if refusal := snapshot.service.refusal:
        advice = refusal_advice(refusal)
        yield Finding(
            FindingKind.SERVICE_REFUSED,
            None,
            f"KubeRay does not reconcile this service ({their_words(refusal)}). {advice}",
        )
    for _, cluster in snapshot.managed:
        if cluster.suspended or snapshot.service.suspended:
            continue
        workers = snapshot.workers_of(cluster) or ()
        yield from list(_stuck_workers(cluster, workers, now)) or _missing_workers(
            snapshot, cluster, now
        )
        yield from _surplus_workers(cluster, workers, now)
        yield from _exceeded_quota(cluster)
        yield from _stale_gang(snapshot, cluster.without_spares, workers)


def refusal_advice(refusal: str) -> str:
    if refusal.startswith("InitializingTimeout"):
        return "That is final: correct the RayService, then delete it and create it again."
    return "Correct the RayService."


def why_no_pod_comes(cluster: Cluster) -> str:
    """Says why KubeRay creates no pod for the cluster, if the RayCluster shows a reason."""
    for group in cluster.layout.groups if cluster.layout.autoscaling else ():
        if group.suspend:  # KubeRay says so only in an Event
            return (
                f"KubeRay refuses {cluster.name}, since group {quote(group.name)} cannot be "
                "suspended under autoscaling: remove its `suspend`"
            )
    return cannot_create(cluster.failure) if cluster.failure else ""


def _stuck_workers(
    cluster: Cluster, workers: tuple[Worker, ...], now: datetime
) -> Iterator[Finding]:
    """Finds groups that lack workers because a pod stays Terminating."""
    # KubeRay counts a Terminating pod as available, so its own number hides these.
    stuck = {w.group: w for w in workers if w.gone_by and now - w.gone_by >= _TIME_TO_REACT}
    for name, worker in stuck.items():
        group = cluster.without_spares.layout.group(name)
        wanted = group.pods if group else 0
        if (left := sum(each.group == name and not each.ending for each in workers)) < wanted:
            yield Finding(
                FindingKind.WORKERS_MISSING,
                cluster.name,
                f"Group {quote(name)} has {left} of {plural(wanted, 'worker pod')}: {worker.name} "
                "stays Terminating, and KubeRay has not replaced it. If its node is lost, run "
                f"`kubectl delete pod {worker.name} -n {cluster.key.namespace} --force`.",
            )


def _missing_workers(snapshot: Snapshot, cluster: Cluster, now: datetime) -> Iterator[Finding]:
    if cluster.available_workers is None:
        return
    workers = snapshot.workers_of(cluster)
    # KubeRay also counts pods that crash, and those that were taken out of their group.
    useless = sum(
        each.phase is Phase.CRASHING or (each.phase is Phase.RUNNING and not each.group)
        for each in workers or ()
        if not each.ending
    )
    available = max(0, cluster.available_workers - useless)
    # A successor is not missing while its predecessor serves, and a spare never is.
    layout, usual = cluster.layout, cluster.without_spares.layout
    leaving = sum(each.lingers(now) for each in workers or ()) if layout.autoscaling else 0
    if available < (wanted := min(usual.pods, layout.pods - leaving)):
        count = f"{available} of {plural(wanted, 'worker pod')} available."
        yield Finding(
            FindingKind.WORKERS_MISSING, cluster.name, f"{count} {_where_to_look(cluster, workers)}"
        )


def _where_to_look(cluster: Cluster, workers: tuple[Worker, ...] | None) -> str:
    if why := why_no_pod_comes(cluster):
        return f"{why}."
    namespace = cluster.key.namespace
    pods = f"`kubectl get pods -n {namespace} -l ray.io/cluster={cluster.name}`"
    events = f"KubeRay's Events in `kubectl describe raycluster {cluster.name} -n {namespace}`"
    if workers is None:
        return f"See {pods}, and {events}."
    phases = [each.phase for each in workers if each.group and not each.ending]
    if crashing := phases.count(Phase.CRASHING):
        return f"{crashing} keep crashing. See which with {pods}."
    if trouble := next((w.trouble for w in workers if w.phase is Phase.PENDING and w.trouble), ""):
        return f"A pod is Pending ({their_words(trouble)}). See which with {pods}."
    if Phase.PENDING in phases:
        return f"Look for Pending pods with {pods}."
    return f"No pod is Pending: see {events}."


def _surplus_workers(
    cluster: Cluster, workers: tuple[Worker, ...], now: datetime
) -> Iterator[Finding]:
    if not workers or now - cluster.written < _TIME_TO_REACT:
        return
    lingering = Counter[str]()
    for worker in workers:
        is_member = worker.group and worker.phase is not Phase.ENDED
        if is_member and now - (worker.gone_by or cluster.written) >= _TIME_TO_REACT:
            lingering[worker.group] += 1
    for name, count in lingering.items():
        allowed = 0
        if group := cluster.layout.group(name):
            replicas = group.counts.room(cluster.layout.autoscaling)
            allowed = 0 if group.suspend else replicas * max(1, group.pods_per_replica)
        if count > allowed:
            yield Finding(
                FindingKind.WORKERS_SURPLUS,
                cluster.name,
                f"Group {quote(name)} has {plural(count, 'worker pod')}, but its spec allows "
                f"{allowed}. KubeRay may be ignoring the cluster, or pods may be stuck: see "
                f"`kubectl describe raycluster {cluster.name} -n {cluster.key.namespace}`.",
            )


def exceeds_quota(cluster: Cluster) -> bool:
    return "exceeded quota" in cluster.failure


def _exceeded_quota(cluster: Cluster) -> Iterator[Finding]:
    if exceeds_quota(cluster):
        yield Finding(
            FindingKind.QUOTA_EXCEEDED,
            cluster.name,
            f"{cannot_create(cluster.failure)}. "
            "Raise the ResourceQuota, or lower the desired counts.",
        )


def _stale_gang(
    snapshot: Snapshot, cluster: Cluster, workers: tuple[Worker, ...]
) -> Iterator[Finding]:
    in_gang = {worker.group for worker in workers if worker.gang}
    for desired in snapshot.desired.groups if in_gang else ():
        if live := cluster.layout.group(desired.name):
            merged = live.counts.merged(desired.counts)
            if cluster.layout.autoscaling:
                merged = Counts(live.counts.replicas, merged.minimum, merged.maximum)
            if merged.size != live.counts.size:
                yield Finding(
                    FindingKind.GANG_STALE,
                    cluster.name,
                    f"Group {quote(live.name)} is gang-scheduled, and its PodGroup will keep the "
                    f"old size. Set minMember of PodGroup {cluster.name} to match, or new pods "
                    "may never be scheduled.",
                )


def cannot_create(failure: str) -> str:
    why = _NAME_OF_A_REFUSED_POD.sub("the pod is", failure)
    return f"KubeRay cannot create a pod ({their_words(why)})"


def their_words(text: str) -> str:
    """Makes another program's message safe to quote: one short, printable line."""
    return printable(shorten(" ".join(text.split()), _LONGEST_QUOTE))
