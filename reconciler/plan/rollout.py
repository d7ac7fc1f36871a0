"""The worker pods that a manifest starts or ends through KubeRay, and not through a patch."""

from dataclasses import replace
from datetime import datetime

from reconciler.model.layout import Group
from reconciler.model.plan import ClusterPlan, ServicePlan
from reconciler.model.rollout import Rollout
from reconciler.model.snapshot import Cluster, Key, Role, Snapshot

Pods = list[tuple[Group, int]]

_NEW = "(new)"


def after_rollout(snapshot: Snapshot, now: datetime) -> tuple[Snapshot, Cluster] | None:
    """Gives the snapshot after a proposed rollout, and the cluster that KubeRay makes for it.

    That cluster, new or rewritten, has the service's own counts. None if nothing rolls out.
    """
    service = snapshot.service
    if not (service.proposal and service.rolls_out):
        return None
    key = Key(service.key.namespace, _NEW)
    cluster = Cluster(key, _NEW, now, service.layout, operator_version="latest")
    if service.proposal.rollout is Rollout.ROLL:
        named = (*service.named[:1], (Role.PENDING, _NEW))
        snapshot = replace(snapshot, service=replace(service, named=named))
    return snapshot, cluster


def new_workers(plan: ServicePlan) -> Pods:
    """Counts by group the pods that the rollout adds, once the next run has patched it."""
    if plan.future is None:
        return []
    existing = {group.name: pods for group, pods in _pods(_rewritten(plan))}
    return [(g, max(0, pods - existing.get(g.name, 0))) for g, pods in _pods(plan.future)]


def reset_workers(plan: ServicePlan) -> Pods:
    """Counts by group the pods that go when KubeRay resets the counts to append a group."""
    rewritten = _rewritten(plan)
    lost = (
        (live, (live.counts.size - own.counts.size) * live.pods_per_replica)
        for live in (rewritten.cluster.layout.groups if rewritten else ())
        if (own := plan.service.layout.group(live.name))
    )
    return [(group, pods) for group, pods in lost if pods > 0]


def _rewritten(plan: ServicePlan) -> ClusterPlan | None:
    proposal = plan.service.proposal
    appends = proposal is not None and proposal.rollout is Rollout.APPEND
    return plan.clusters[-1] if appends and plan.clusters else None


def _pods(plan: ClusterPlan | None) -> Pods:
    if plan is None:
        return []
    layout = plan.cluster.layout.with_counts({group.name: group.target for group in plan.groups})
    return [(group, group.pods) for group in layout.groups]
