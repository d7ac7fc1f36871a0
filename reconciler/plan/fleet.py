"""Plans the whole fleet, within the limits that its services share."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Set
from dataclasses import replace
from datetime import datetime

from reconciler.base.errors import explain
from reconciler.model.outcome import Result, ServiceOutcome
from reconciler.model.plan import Allowance, ServicePlan
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Cluster, Snapshot
from reconciler.plan.permits import allocate
from reconciler.plan.service import plan_service


def first_outcome(snapshot: Snapshot, policy: Policy, now: datetime) -> ServiceOutcome:
    """The service's plan before it has any permit."""
    return plan_again(ServiceOutcome(snapshot, ServicePlan(snapshot.service)), policy, now, set())


def plan_again(
    outcome: ServiceOutcome, policy: Policy, now: datetime, permits: Set[str]
) -> ServiceOutcome:
    allowances = {
        cluster.uid: _allowance(outcome, cluster, policy, permits)
        for _, cluster in outcome.snapshot.managed
    }
    try:
        plan = plan_service(outcome.snapshot, policy, now, allowances, outcome.ray_answers)
    except Exception as error:  # noqa: BLE001 - one service must not stop the rest
        return replace(outcome, error=explain(error), compared=False)
    if any(patch.after for patch in outcome.patches):
        # These stay as they were before the patch: new workers, for one, are not missing yet.
        plan = replace(plan, findings=outcome.plan.findings, warnings=outcome.plan.warnings)
    return replace(outcome, plan=plan)


def grant_permits(
    outcomes: Collection[ServiceOutcome], policy: Policy, now: datetime
) -> tuple[Set[str], list[ServiceOutcome]]:
    """Every permit that now holds, and the services whose plans the new ones change.

    Each installation has permits of its own, unless --max-shrinks is given.
    """
    pools: defaultdict[tuple[int, tuple[str, ...]], list[ServiceOutcome]] = defaultdict(list)
    for outcome in outcomes:
        managers = () if "max_shrinks" in policy.given else outcome.snapshot.service.installations
        names = tuple(each.name for each in managers)
        pools[policy.under(managers).max_shrinks, names].append(outcome)
    granted = [_grant(pool, most, policy, now) for (most, _), pool in pools.items()]
    permits = {uid for uids, _ in granted for uid in uids}
    return permits, [outcome for _, replanned in granted for outcome in replanned]


def _grant(
    outcomes: list[ServiceOutcome], most: int, policy: Policy, now: datetime
) -> tuple[Set[str], list[ServiceOutcome]]:
    """A permit is used up only by a patch that took workers, or may have, or in `diff` would."""
    used = {uid for outcome in outcomes for uid in _shrunk(outcome)}
    used |= {c.uid for each in outcomes for c in each.snapshot.clusters if c.uid in policy.spent}
    planned = (each for each in outcomes if any(c.needs_permit for c in each.plan.clusters))
    used |= {c.cluster.uid for each in planned for c in each.to_patch if c.needs_permit}
    if len(used) >= most:
        return used, []
    waiting = [each for each in outcomes if any(c.lacks_permit for c in each.plan.clusters)]
    hopes = [plan_again(outcome, policy, now, _uids(outcome)) for outcome in waiting]
    wanting = (plan.cluster for hope in hopes for plan in hope.to_patch if plan.needs_permit)
    granted = allocate(wanting, most - len(used))
    permits = used | granted
    lucky = (outcome for outcome in waiting if granted & _uids(outcome))
    # Where a permit would change nothing, the limit is not the reason to give.
    held_anyway = [h for h in hopes if not any(c.writes or c.asks_ray for c in h.plan.clusters)]
    return permits, [*held_anyway, *(plan_again(each, policy, now, permits) for each in lucky)]


def _allowance(
    outcome: ServiceOutcome, cluster: Cluster, policy: Policy, permits: Set[str]
) -> Allowance:
    gained = _gained(outcome, cluster)
    if cluster.uid in policy.spent:
        gained.subtract(policy.spent[cluster.uid])
    return Allowance(cluster.uid in permits or cluster.uid in policy.spent, gained)


def _uids(outcome: ServiceOutcome) -> set[str]:
    return {plan.cluster.uid for plan in outcome.plan.clusters}


def _shrunk(outcome: ServiceOutcome) -> Iterable[str]:
    for patch in outcome.patches:
        undone = patch.result is Result.ALTERED and not _changed(patch.plan.cluster, patch.after)
        if (
            patch.plan.needs_permit
            and not undone
            and (patch.after or patch.result is Result.UNKNOWN)
        ):
            yield patch.plan.cluster.uid


def _gained(outcome: ServiceOutcome, cluster: Cluster) -> Counter[str]:
    """Replicas that this run has added to each group, or taken from it."""
    gained: Counter[str] = Counter()
    for patch in outcome.patches_of(cluster):
        # While the cluster is as it was, only one of a lost patch and its repeat can land.
        for group in patch.plan.groups if _changed(patch.plan.cluster, cluster) else ():
            step = group.replicas_gained(group.target)
            if patch.after or (patch.result is Result.UNKNOWN and step < 0):
                gained[group.name] += step
    return gained


def _changed(before: Cluster, after: Cluster | None) -> bool:
    return after is not None and after.generation != before.generation
