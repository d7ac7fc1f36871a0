"""Chooses the workers that a shrinking group loses, and names them in `workersToDelete`."""

import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from reconciler.base.text import quote
from reconciler.model.plan import DRAIN_MARK, ClusterPlan, GroupPlan
from reconciler.rules import removal as rules

Replica = rules.Replica
least_useful_first = rules.least_useful_first

# How Kubernetes ends the names of KubeRay's pods.
_GENERATED = re.compile(r".*-[bcdfghjklmnpqrstvwxz2456789]{5}")


def name_workers(plan: ClusterPlan) -> ClusterPlan:
    """Names the workers that go, except under autoscaling, where the autoscaler does that."""
    if plan.cluster.layout.autoscaling or not all(group.chooses for group in plan.groups):
        return plan
    return replace(plan, groups=tuple(map(_idle_first, plan.groups)))


def unnamed_losses(plan: ClusterPlan) -> Iterator[str]:
    """Why KubeRay will choose, for each group that loses workers with no name."""
    for group in plan.groups:
        if group.shrinks and not group.autoscaling and not group.remove:
            why = (
                "raydrift could not list Pods; grant `list` on pods"
                if group.workers is None
                else "its pods do not say which hosts form a replica; KubeRay 1.6 labels them"
            )
            if group.workers != ():
                yield (
                    f"KubeRay chooses which workers of group {quote(group.name)} leave RayCluster "
                    f"{plan.cluster.name}, and may take busy ones, because {why}."
                )


def replicas_of(group: GroupPlan) -> list[Replica] | None:
    """The workers that stay, by replica. None if they cannot be told apart."""
    return rules.by_replica(group.staying, group.live.pods_per_replica)


def called(replica: Replica) -> str:
    return replica[0].name if len(replica) == 1 else f"the replica with {replica[0].name}"


def with_names(group: GroupPlan, going: Sequence[str], marked: Set[str] | None = None) -> GroupPlan:
    """Names the pods that go, and marks those that drain: by default the same as before."""
    if group.workers is None or group.live.suspend:
        return group
    existing, written = {worker.name for worker in group.workers}, group.live.to_delete or ()
    marked = (group.marked if marked is None else marked) - set(going)
    marks = [DRAIN_MARK + pod for pod in sorted(marked)]

    def is_kept(name: str) -> bool:
        """KubeRay never clears the list. A name that is not a generated one cannot be ours."""
        if name.startswith(DRAIN_MARK):
            return name in marks
        return name in existing or not _GENERATED.fullmatch(name)

    names = [*filter(is_kept, written), *(mark for mark in marks if mark not in written)]
    if group.lowers:
        names += rules.ending_unnamed(group.workers, written)
    to_delete = (*names, *going)
    return replace(
        group, remove=tuple(going), to_delete=None if to_delete == written else to_delete
    )


def marks_first(plan: ClusterPlan) -> ClusterPlan:
    """The patch that goes before a drain: it marks the pods, and changes no count.

    It proves that the cluster is as planned and may be patched. The marks tell the next run about
    the drain, even if this run is killed.
    """

    def marked(group: GroupPlan) -> GroupPlan:
        still = replace(group, target=group.live.counts, remove=(), to_delete=None)
        if not group.drains or group.autoscaling:  # the autoscaler removes a drained pod by itself
            return still
        still = with_names(still, (), group.marked | {drain.pod for drain in group.drains})
        return replace(still, to_delete=still.to_delete or group.live.to_delete)

    return replace(plan, groups=tuple(map(marked, plan.groups)))


def _idle_first(group: GroupPlan) -> GroupPlan:
    replicas = least_useful_first((group.lowers and replicas_of(group)) or ())
    surplus = max(0, len(replicas) - group.target.size)
    return with_names(group, [worker.name for each in replicas[:surplus] for worker in each])
