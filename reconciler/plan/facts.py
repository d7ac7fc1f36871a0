"""Stage 2, facts: which replicas are drained or to be replaced, and whether anything may move."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from reconciler.model.counts import Counts
from reconciler.model.desired import ScaleDown
from reconciler.model.observed_group import ObservedGroup
from reconciler.model.plan import Hold
from reconciler.model.ray import LeftToTheRun, OnDrain
from reconciler.model.replacement import Replacement
from reconciler.plan.circumstances import Circumstances
from reconciler.plan.desired import Desired
from reconciler.plan.evictions import companions, deadline_of
from reconciler.plan.ray_view import Activity, RayView
from reconciler.plan.standstills import standstills
from reconciler.rules.removal import Replica
from reconciler.rules.times import is_in_force


@dataclass(frozen=True, slots=True)
class GroupFacts:
    desired: Desired
    replacement: Replacement | None  # with the pods that are still to go
    to_replace: list[Replica]
    drained: list[Replica]  # their drain has begun or ended, so they are lost in any case
    without_spares: Counts  # the live counts, less what a replacement has added
    lapsed: set[str]  # marked pods that a replacement left to a mode that cannot ask Ray

    @property
    def observed(self) -> ObservedGroup:
        return self.desired.observed

    @property
    def usual(self) -> Counts:
        """The counts that the group has once any replacement has ended."""
        return self.without_spares.merged(self.desired.counts)

    @property
    def already_lost(self) -> int:
        """The drained replicas. Under autoscaling that is 0: the autoscaler replaces them."""
        return 0 if self.observed.autoscaling else len(self.drained)

    @property
    def extra(self) -> int:
        """The extra replicas that the live counts run, or let the autoscaler run."""
        group = self.observed
        room = group.live.counts.room(group.autoscaling)
        return room - self.without_spares.room(group.autoscaling)

    @property
    def successors(self) -> int:
        """The extra replicas that the evicted ones need."""
        group, evicted = self.observed, len(self.observed.evicted)
        if group.autoscaling:  # the maximum may have room for them and their successors
            return max(0, min(evicted, group.occupied + 2 * evicted - self.usual.maximum))
        return evicted

    @property
    def successors_in_place(self) -> int:
        """The part of `successors` that the live counts have room for already."""
        live, autoscaling = self.observed.live.counts, self.observed.autoscaling
        return max(0, min(self.successors, live.room(autoscaling) - self.usual.room(autoscaling)))

    @property
    def spares(self) -> int:
        """The extra replicas, beyond the successors of evicted ones."""
        return max(0, self.extra - len(self.observed.evicted))

    @property
    def spares_in_use(self) -> int:
        """The extra replicas that stay for as long as there are workers to replace."""
        autoscaling, evicted = self.observed.autoscaling, len(self.observed.evicted)
        # During a shrink, an evicted replica keeps its place in the old count, and needs no extra.
        shrink = max(0, self.without_spares.room(autoscaling) - self.usual.room(autoscaling))
        is_replacing = self.replacement and self.replacement.pods
        return max(0, self.extra - max(0, evicted - shrink)) if is_replacing else 0


@dataclass(frozen=True, slots=True)
class Facts:
    groups: list[GroupFacts]
    standstills: tuple[Hold, ...]  # the reasons to leave the whole cluster as it is
    ray: RayView | None  # None if this plan may drain nothing
    replaces: bool  # some group has a replacement or an eviction


def gather_facts(desired: Sequence[Desired], case: Circumstances) -> Facts:
    holds = tuple(standstills(case))
    # A preview that may not ask Ray chooses no drain. Its holds use `case.ray`, as a run's do.
    ray = None if holds or isinstance(case.answer, LeftToTheRun) else case.ray
    observed = [each.observed for each in desired]
    replacements = {g.name: found for g in observed if (found := _replacement_of(g, case))}
    if replacements and ray and ray.answer is not None:
        replacements |= _corrected_by_ray(replacements, observed, ray, case)
    groups = []
    for each in desired:
        group, record = each.observed, replacements.get(each.observed.name)
        lapsed = group.marked if record and case.mode is not ScaleDown.GRACEFUL else set()
        to_replace = _replicas_in(group, record) if record else []
        usual = record.without_spares(group.live.counts) if record else group.live.counts
        drained = [r for r in group.replicas or () if ray and _is_drained(r, group.marked, ray)]
        groups.append(GroupFacts(each, record, to_replace, drained, usual, lapsed))
    return Facts(groups, holds, ray, bool(replacements))


def _replacement_of(group: ObservedGroup, case: Circumstances) -> Replacement | None:
    """Joins the recorded replacement, the requested one and any eviction, without gone pods."""
    record, request = case.cluster.replacements.get(group.name), case.policy.replacement
    existing = {worker.name for worker in group.staying}
    if record and group.workers is not None:
        record = replace(record, pods=record.pods & existing)
    if request and (more := request.pods & existing):
        record = record or replace(request, pods=more)
        until, surge = max(record.until, request.until), max(record.max_surge, request.max_surge)
        record = replace(record, pods=record.pods | more, until=until, max_surge=surge)
    # Once its time is over, only drains that have begun go on. Without autoscaling, marks tell.
    if record and case.mode is not ScaleDown.GRACEFUL:
        record = replace(record, pods=frozenset())
    elif record and not (group.autoscaling or is_in_force(record.until, case.now)):
        record = replace(record, pods=record.pods & group.marked)
    if group.evicted:  # its time lasts as long as these pods
        until = max(map(deadline_of, group.evicted))
        record = record or Replacement(frozenset(), until)
        return record if record.pods else replace(record, until=until)
    return record


def _corrected_by_ray(
    replacements: Mapping[str, Replacement],
    groups: Sequence[ObservedGroup],
    ray: RayView,
    case: Circumstances,
) -> Iterator[tuple[str, Replacement]]:
    """Updates the pods that each replacement must remove, given the work that Ray reports."""
    pods = {
        worker.name
        for group in groups
        if (record := replacements.get(group.name))
        for replica in _replicas_in(group, record)
        # A drain cannot be undone, so one that has begun outlasts the replacement's time.
        if is_in_force(record.until, case.now)
        or any(ray.activity(w) is Activity.DRAINING or w.name in group.marked for w in replica)
        for worker in replica
    }
    # A model that spans workers moves only if the worker with its actor is drained too.
    work = ray.work_on(worker for worker in ray.workers if worker.name in pods)
    anchors = {node for each in work if each.on_drain is OnDrain.MOVES for node in each.anchors}
    pods |= {worker.name for worker in ray.workers if ray.node_ids([worker]) & anchors}
    latest = max(replacements.values(), key=lambda each: each.until)
    for_another_group = replace(latest, added={}, written={})
    evicted = [each for group in groups for each in group.evicted if not case.policy.is_hook]
    with_evicted = companions(evicted, ray)
    for group in groups:
        own = frozenset(worker.name for worker in group.staying if worker.name in pods)
        along = {worker.name for worker in group.staying} & with_evicted
        is_known = group.workers is not None and group.replicas is not None
        if is_known and (own or along or group.name in replacements):
            record = replacements.get(group.name, for_another_group)
            surge = max(record.max_surge, len(along))
            yield group.name, replace(record, pods=own | along, max_surge=surge)


def _replicas_in(group: ObservedGroup, replacement: Replacement) -> list[Replica]:
    """Lists the replicas to replace. A replica goes whole, whichever of its hosts was named."""
    return [each for each in group.replicas or () if any(w.name in replacement.pods for w in each)]


def _is_drained(replica: Replica, marked: Set[str], ray: RayView) -> bool:
    has_left = any(w.name in marked and ray.activity(w) is Activity.GONE for w in replica)
    return has_left or ray.any_in(replica, Activity.DRAINING)
