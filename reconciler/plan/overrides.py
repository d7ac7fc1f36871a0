"""What an override asks of a group while it lasts, and what it gives back when it has ended."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from reconciler.model.counts import FIELDS, Counts, Field
from reconciler.model.desired import Diagnostic, Overridden, Provenance
from reconciler.model.snapshot import Cluster, Group, Snapshot
from reconciler.model.temporary import Override, Term
from reconciler.plan.allocation import AUTOSCALER
from reconciler.plan.checks import spec_errors
from reconciler.plan.rollout import after_rollout
from reconciler.spec.annotations import format_time

Values = Mapping[Field, int]

_RAYDRIFT = "raydrift"  # its name in managedFields
# A return may take many runs. Later than this, a write is no longer taken for one of its steps.
_TIME_TO_RETURN = timedelta(days=1)
_ONE_WRITE = timedelta(seconds=2)  # a new object's two timestamps may differ


def overridden(snapshot: Snapshot, cluster: Cluster, now: datetime) -> dict[str, Overridden]:
    """By group."""
    found = {}
    for override in snapshot.service.settings.overrides:
        if live := cluster.layout.group(override.group):
            group = _Group(snapshot, cluster, live)
            in_force = now < override.term.until
            if counts := group.imposed(override) if in_force else group.given_back(override, now):
                source = "override" if in_force else "ended-override"
                revision = format_time(override.term.until)
                found[live.name] = Overridden(counts, Provenance(source, revision))
    return found


def errors_beside_overrides(snapshot: Snapshot, now: datetime) -> list[Diagnostic] | None:
    """What is wrong with the part of the spec that still applies. None if all of it does."""
    spec = snapshot.desired
    if not (snapshot.service.settings.overrides and snapshot.managed and spec.groups):
        return None
    errors: list[Diagnostic] = []
    rolled = after_rollout(snapshot, now)
    for _, cluster in (*snapshot.managed, *([rolled] if rolled else [])):
        decided = {name: each.counts for name, each in overridden(snapshot, cluster, now).items()}
        groups = (
            replace(group, counts=group.counts.merged(decided.get(group.name, {})))
            for group in cluster.layout.groups
        )
        rest = (
            replace(
                g, counts={f: n for f, n in g.counts.items() if f not in decided.get(g.name, {})}
            )
            for g in spec.groups
        )
        layouts = {f"RayCluster {cluster.name}": replace(cluster.layout, groups=tuple(groups))}
        errors += spec_errors(replace(spec, groups=tuple(rest)), layouts)
    return errors


def with_overrides(
    snapshot: Snapshot, sizes: Mapping[str, int], term: Term, now: datetime
) -> tuple[Override, ...]:
    """The service's overrides after a `scale`. Those of other groups stay as they are."""
    old = {each.group: each for each in _still_needed(snapshot, now)}
    new = {
        name: _next(snapshot, Override(name, n, term), old.get(name), now)
        for name, n in sizes.items()
    }
    return tuple((old | new).values())


def after_resume(snapshot: Snapshot, now: datetime, *, end: bool = True) -> tuple[Override, ...]:
    """With `end`, those in force are ended. One stays on record only while it owes a count."""
    kept = []
    for override in _still_needed(snapshot, now):
        if override.term.until <= now:
            # Its return gets a new day, but only for what it owes now.
            groups = _groups(snapshot, override.group)
            owed = {group.cluster.name: group.given_back(override, now) for group in groups}
            kept.append(replace(_ending_at(override, now), before=owed))
        elif not end:
            kept.append(override)
        elif _owes(snapshot, ended(override, now), now):
            kept.append(ended(override, now))
    return tuple(kept)


def ended(override: Override, now: datetime) -> Override:
    return _ending_at(override, min(now, override.term.until))


def _ending_at(override: Override, moment: datetime) -> Override:
    return replace(override, term=replace(override.term, until=moment.replace(microsecond=0)))


def _still_needed(snapshot: Snapshot, now: datetime) -> list[Override]:
    overrides = snapshot.service.settings.overrides
    return [each for each in overrides if now < each.term.until or _owes(snapshot, each, now)]


def _owes(snapshot: Snapshot, override: Override, now: datetime) -> bool:
    return any(group.given_back(override, now) for group in _groups(snapshot, override.group))


def _next(snapshot: Snapshot, new: Override, old: Override | None, now: datetime) -> Override:
    """It remembers the counts from before the first override in a row, not those of the last."""
    before: dict[str, Values] = {}
    for group in _groups(snapshot, new.group):
        kept: Values = {}
        if old:
            kept = group.before(old) if now < old.term.until else group.given_back(old, now)
        name, live = group.cluster.name, group.live.counts
        imposed = group.imposed(replace(new, before={name: kept}))
        before[name] = {field: live[field] for field in live.differences(imposed)} | dict(kept)
    sizes = (old.replicas, *old.earlier) if old else ()
    earlier = sorted({min(sizes), max(sizes)} - {new.replicas}) if sizes else ()
    return replace(new, before=before, earlier=tuple(earlier))


def _groups(snapshot: Snapshot, name: str) -> list["_Group"]:
    return [
        _Group(snapshot, cluster, live)
        for _, cluster in snapshot.managed
        if (live := cluster.layout.group(name))
    ]


class _Group(NamedTuple):
    snapshot: Snapshot
    cluster: Cluster
    live: Group

    @property
    def managed(self) -> Values:
        """What the spec says of it."""
        groups = self.snapshot.desired.groups
        counts = next((each.counts for each in groups if each.name == self.live.name), {})
        return {field: n for field, n in counts.items() if field in self._writable}

    def before(self, override: Override) -> Values:
        """A cluster with no record is of a later roll, and began with the RayService's counts."""
        if (recorded := self._recorded(override)) is not None:
            return {field: n for field, n in recorded.items() if field in self._writable}
        own = self.snapshot.service.layout.group(self.live.name)
        if own is None or self.cluster.created > override.term.until:
            return {}
        resized = [self._resized(own.counts, n) for n in (override.replicas, *override.earlier)]
        return {f: own.counts[f] for f in FIELDS if any(r[f] != own.counts[f] for r in resized)}

    def imposed(self, override: Override) -> Values:
        before, live = self.before(override), self.live.counts
        usual = live.merged({**self._admitting_the_spec(before), **self.managed})
        goal = self._resized(usual, override.replicas)
        size = Field.MIN if self.cluster.layout.autoscaling else Field.REPLICAS
        return {
            field: goal[field]
            for field in self._writable
            if field is size
            or goal[field] != usual[field]
            or (field in before and field not in self.managed)
        }

    def given_back(self, override: Override, now: datetime) -> Values:
        """The counts that no spec would bring back, unless they have since become someone's own."""
        if not self._is_returning(override, now):
            return {}
        if self._recorded(override) is None and now - self._end(override) > _TIME_TO_RETURN:
            return {}  # the RayService's own counts may have been edited since
        live, sizes = self.live.counts, (override.replicas, *override.earlier)
        still_moved = {
            field: n
            for field, n in self.before(override).items()
            if min(n, *sizes) <= live[field] <= max(n, *sizes)
        }
        back = self._admitting_the_spec(still_moved)
        return {field: back[field] for field in live.differences(back)}

    def _admitting_the_spec(self, old: Values) -> Values:
        """The unmanaged old counts. The spec may have taken over a size that the old bounds would
        not admit, so those stop short of it, but are never wider than they are or were."""
        live, managed = self.live.counts, self.managed
        back = {field: n for field, n in old.items() if field not in managed}
        if Field.MIN in back:
            admitting = min([back[Field.MIN], live.maximum, *managed.values()])
            back[Field.MIN] = max(admitting, min(back[Field.MIN], live.minimum))
        if Field.MAX in back:
            minimum = live.merged({**managed, **back}).minimum
            admitting = max([back[Field.MAX], minimum, *managed.values()])
            back[Field.MAX] = min(admitting, max(back[Field.MAX], live.maximum))
        return back

    @property
    def _is_copy(self) -> bool:
        return self.live.name in self.cluster.copied_groups

    def _recorded(self, override: Override) -> Values | None:
        """A group that was given another cluster's counts owes what that one did."""
        records, source = override.before, self.cluster.counts_from or ""
        if self.cluster.name in records or not self._is_copy:
            return records.get(self.cluster.name)
        return records.get(source, next(iter(records.values()), None))

    def _end(self, override: Override) -> datetime:
        until, pause = override.term.until, self.snapshot.service.settings.pause_note
        if pause and pause.since and pause.since <= until:  # it held the return back
            return max(until, pause.until)
        return until

    def _is_returning(self, override: Override, now: datetime) -> bool:
        writer, until = self.cluster.last_writer, override.term.until
        written = (writer and writer.time) or now
        if written <= until:
            return True
        own = (_RAYDRIFT, AUTOSCALER) if self.cluster.layout.autoscaling else (_RAYDRIFT,)
        as_copied = self._is_copy and written - self.cluster.created <= _ONE_WRITE
        by_others = writer is not None and writer.manager not in own and not as_copied
        return not by_others and written - self._end(override) <= _TIME_TO_RETURN

    def _resized(self, counts: Counts, size: int) -> Counts:
        maximum = max(counts.maximum, size)
        if self.cluster.layout.autoscaling:
            return Counts(counts.replicas, size, maximum)
        return Counts(size, min(counts.minimum, size), maximum)

    @property
    def _writable(self) -> tuple[Field, ...]:
        return (Field.MIN, Field.MAX) if self.cluster.layout.autoscaling else FIELDS
