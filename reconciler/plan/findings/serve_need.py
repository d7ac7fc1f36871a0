"""Warns when the desired counts give less than Serve's configuration asks for."""

import math
from collections.abc import Iterator, Sequence

from reconciler.model.layout import Compute
from reconciler.model.plan import ClusterPlan
from reconciler.model.rollout import Rollout
from reconciler.model.snapshot import Role, Service
from reconciler.spec.serve import least_need

_ADD_OR_LOWER = "Add workers, or lower Serve's replicas."
_LOWER_FIRST = "Lower Serve's replicas first."
NOT_IN_A_ROLL = (
    "In a roll, no edit of Serve's config reaches this cluster. Keep the counts until the roll "
    'has ended, or see "A stuck roll" in docs/guides/roll.md.'
)


def shortfalls(
    service: Service, clusters: Sequence[ClusterPlan], future: ClusterPlan | None
) -> Iterator[str]:
    """Warns of each cluster that will have fewer CPUs or GPUs than Serve's config needs."""
    # Parsing a config is slow, so it is skipped while Serve is healthy and loses no worker.
    if service.proposal and service.proposal.rollout is Rollout.APPEND:
        clusters = clusters[:-1]  # `future` is that cluster, with its new groups
    newest = future or (clusters and clusters[-1])  # only that one gets the latest config
    unproven = service.serve_trouble or service.new_serve_config
    for plan in clusters:
        subject = f"RayCluster {plan.cluster.name}"
        if any(group.observed.replicas_gained(group.wanted) < 0 for group in plan.groups):
            cure = _LOWER_FIRST if plan is newest else NOT_IN_A_ROLL
            yield from _lacking(service, plan, f"leave {subject}", cure)
        elif plan is newest and (unproven or plan.role is Role.PENDING):
            yield from _lacking(service, plan, f"give {subject}", _ADD_OR_LOWER)
    if future:
        yield from _lacking(service, future, "give the cluster after the rollout", _ADD_OR_LOWER)


def _lacking(service: Service, plan: ClusterPlan, outcome: str, cure: str) -> Iterator[str]:
    need, offer = least_need(service.serve_config), _offer(plan)
    for what, needed, offered in zip(("CPUs", "GPUs"), need, offer, strict=True):
        if needed > offered and not math.isclose(needed, offered):
            yield (
                f"Serve's configuration needs at least {needed:g} {what}, but the desired counts "
                f"{outcome} {offered:g}. {cure}"
            )


def _offer(plan: ClusterPlan) -> Compute:
    layout = plan.cluster.layout.with_counts({group.name: group.wanted for group in plan.groups})
    cpus, gpus = layout.head_offer
    for group in layout.groups:
        if pods := group.pods_per_replica * group.counts.room(layout.autoscaling):
            cpus += pods * group.offer.cpus
            gpus += pods * group.offer.gpus
    return Compute(cpus, gpus)
