"""What `raydrift scale` says that it did."""

from collections.abc import Collection, Iterator

from reconciler.base.text import plural, quote, some_of
from reconciler.model.outcome import ServiceOutcome
from reconciler.model.snapshot import Key, Snapshot
from reconciler.model.temporary import Term
from reconciler.rules.times import format_time


def scale_results(outcome: ServiceOutcome, groups: Collection[str]) -> Iterator[str]:
    plan = outcome.plan
    yield from (*plan.errors, *outcome.foreign_clusters)
    if outcome.failures:
        yield "It could not be applied everywhere. That is left to a run."
    elif plan.service.refusal and not plan.clusters:
        yield f"KubeRay makes no cluster for the service ({plan.service.refusal})."
    elif not (plan.clusters or plan.errors or outcome.foreign_clusters):
        yield "There is no cluster yet. A run applies it once there is."
    for each in plan.clusters:
        cluster = each.cluster
        for name in groups:
            group = cluster.layout.group(name)
            if group is None:
                yield f"{cluster.name} ({each.role}) has no group {quote(name)}."
                continue
            counts = group.counts
            size = "autoscales" if cluster.layout.autoscaling else f"has replicas {counts.replicas}"
            yield (
                f"{cluster.name} ({each.role}): {quote(name)} {size}, "
                f"minReplicas {counts.minimum}, maxReplicas {counts.maximum}."
            )
        for hold in each.holds:
            yield f"hold {hold.reason}: {hold.message}"


def how_it_ends(key: Key, term: Term, why_no_run: str | None) -> list[str]:
    until, which = format_time(term.until), f"{key.name} -n {key.namespace}"
    if why_no_run is None:
        return [f"The override ends at {until}. To end it sooner, run `raydrift resume {which}`."]
    return [
        f"warning: Only a run ends the override, and no run will do that at {until}. {why_no_run}",
        f"To end it yourself, run `raydrift resume {which}`, and then `raydrift run {which}`.",
    ]


def lost_meanwhile(before: Snapshot, outcome: ServiceOutcome) -> Iterator[str]:
    """Warns of groups that another writer shrank after `before`, and that had to grow again."""
    for patch in (each for each in outcome.patches if each.after):
        earlier = before.cluster(patch.plan.cluster.name)
        for group in patch.plan.groups:
            old = earlier and earlier.layout.group(group.name)
            wanted = min(old.counts.size, group.target.size) if old else 0
            lost = max(0, wanted - group.live.counts.size) * group.live.pods_per_replica
            if group.remove and not group.lowers:  # they were drained, which cannot be undone
                lost += len(group.remove)
            if lost:
                yield (
                    f"{plural(lost, 'worker')} of group {quote(group.name)} were lost: another "
                    "patch removed them just before this one. New ones are starting."
                )
    for group in (group for plan in outcome.plan.clusters for group in plan.groups):
        if (marked := sorted(group.observed.marked)) and not group.drift:
            yield (
                f"Another run has begun to drain {some_of(marked, ', ')}. Those that "
                "it drains are lost, and a later run replaces them."
            )
