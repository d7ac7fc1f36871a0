"""What an override asks of a group while it lasts, and what it gives back when it has ended.

The patch that applies an override also records the old counts on the cluster: these are "owed".
The patch that restores the last of them removes the record, so they are restored only once.
"""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from reconciler.model.counts import FIELDS, Counts, Field
from reconciler.model.desired import Diagnostic, Overridden, Provenance
from reconciler.model.layout import Group
from reconciler.model.snapshot import Cluster, Snapshot
from reconciler.model.temporary import Override, Term
from reconciler.plan.checks import Layouts, spec_errors
from reconciler.plan.overrides.unrecorded import unrecorded_debts
from reconciler.plan.rollout import after_rollout
from reconciler.rules.times import format_time, is_in_force

Values = Mapping[Field, int]


def overridden(
    snapshot: Snapshot, cluster: Cluster, now: datetime, only: Container[str] | None = None
) -> dict[str, Overridden]:
    """Says what overrides decide, for each group that has one in force or a record of one."""
    overrides = {each.group: each for each in snapshot.service.settings.overrides}
    found, cluster = {}, cluster.without_spares
    for name in {**overrides, **cluster.owed}:
        if (only is None or name in only) and (live := cluster.layout.group(name)):
            group = _Group(snapshot, cluster, live, overrides.get(name), now)
            if decided := group.imposed() or group.given_back():
                found[name] = decided
    return found


def errors_outside_overrides(snapshot: Snapshot, live: Layouts, now: datetime) -> list[Diagnostic]:
    """Lists the errors in the part of the spec that no override replaces."""
    spec, clusters = snapshot.desired, [each.without_spares for _, each in snapshot.managed]
    affected = snapshot.service.settings.overrides or any(each.owed for each in clusters)
    if not (affected and clusters and spec.groups):
        return list(spec_errors(spec, live))
    errors: list[Diagnostic] = []
    rolled = after_rollout(snapshot, now)
    for cluster in (*clusters, *(rolled[1:] if rolled else ())):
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
    """Gives the service's overrides after a `scale`. Other groups keep theirs."""
    overrides = {each.group: each for each in still_needed(snapshot, now)}
    for name, size in sizes.items():
        new, old = Override(name, size, term, recorded=True), overrides.get(name)
        if old and (debts := _not_yet_recorded(snapshot, old, now)):
            new = Override(name, size, term, debts, (old.replicas, *old.earlier))
        overrides[name] = new
    return tuple(overrides.values())


def still_needed(snapshot: Snapshot, now: datetime) -> list[Override]:
    """Lists the overrides in force, and ended ones whose old counts no cluster has recorded."""
    return [
        each
        for each in snapshot.service.settings.overrides
        if is_in_force(each.term.until, now) or _not_yet_recorded(snapshot, each, now)
    ]


def ended(override: Override, now: datetime) -> Override:
    until = min(now.replace(microsecond=0), override.term.until)
    return replace(override, term=replace(override.term, until=until))


def _not_yet_recorded(snapshot: Snapshot, override: Override, now: datetime) -> dict[str, Values]:
    return {
        cluster.name: debts
        for _, cluster in snapshot.managed
        if (debts := unrecorded_debts(snapshot.service, cluster, override, now))
    }


@dataclass(frozen=True, slots=True)
class _Group:
    snapshot: Snapshot
    cluster: Cluster
    live: Group
    override: Override | None
    now: datetime

    def imposed(self) -> Overridden | None:
        """Gives the counts that the override sets. None unless the override is in force."""
        override = self.override
        if override is None or not is_in_force(override.term.until, self.now):
            return None
        debts, live, managed = self._debts(), self.live.counts, self._managed
        usual = live.merged({**self._to_give_back(debts), **managed})
        size, maximum = override.replicas, max(usual.maximum, override.replicas)
        if self.cluster.layout.autoscaling:
            sized, desired = Field.MIN, Counts(usual.replicas, size, maximum)
        else:
            sized, desired = Field.REPLICAS, Counts(size, min(usual.minimum, size), maximum)
        counts = {
            field: desired[field]
            for field in self._writable
            if field is sized
            or desired[field] != usual[field]
            or (field in debts and field not in managed)
        }
        until, before = override.term.until, {f: debts.get(f, live[f]) for f in counts}
        return Overridden(counts, Provenance("override", format_time(until)), until, before)

    def given_back(self) -> Overridden | None:
        """Gives the counts that an ended override restores. None if the group has no record."""
        record, debts = self.cluster.owed.get(self.live.name), self._debts()
        if record:
            until = self.override.term.until if self.override else record.until
        elif self.override and debts:
            until = self.override.term.until
        else:
            return None
        back = self._to_give_back(debts)
        return Overridden(
            {field: back[field] for field in self.live.counts.differences(back)},
            Provenance("ended-override", format_time(until)),
            until,
            {field: debts[field] for field in back},
            ended=True,
            # Without a record, the next run would restore the annotation's `before` again.
            keeps_record=self.override is not None and not self.override.recorded,
        )

    def _debts(self) -> Values:
        """Gives the counts from before the override, except any that someone has changed since."""
        live, record = self.live.counts, self.cluster.owed.get(self.live.name)
        debts: Values = {}
        if record:
            debts = {f: n for f, n in record.before.items() if live[f] == record.written.get(f)}
        elif self.override:
            debts = unrecorded_debts(self.snapshot.service, self.cluster, self.override, self.now)
        debts = {field: n for field, n in debts.items() if field in self._writable}
        if Field.REPLICAS in self._writable and Field.REPLICAS not in {*debts, *self._managed}:
            return self._with_room_for(debts, [live.replicas])
        return debts

    def _to_give_back(self, debts: Values) -> Values:
        """Gives the old counts to restore. Counts that the spec manages return to the spec's."""
        managed = self._managed
        unmanaged = {field: n for field, n in debts.items() if field not in managed}
        return self._with_room_for(unmanaged, managed.values())

    def _with_room_for(self, old: Values, sizes: Iterable[int]) -> Values:
        """The old counts, with their bounds widened to include `sizes`.

        A bound never gets wider than the wider of its live and its old value.
        """
        live, back, sizes = self.live.counts, dict(old), list(sizes)
        if Field.MIN in back:
            admitting = min([back[Field.MIN], live.maximum, *sizes])
            back[Field.MIN] = max(admitting, min(back[Field.MIN], live.minimum))
        if Field.MAX in back:
            minimum = live.merged({**back, **self._managed}).minimum
            admitting = max([back[Field.MAX], minimum, *sizes])
            back[Field.MAX] = min(admitting, max(back[Field.MAX], live.maximum))
        return back

    @property
    def _managed(self) -> Values:
        groups = self.snapshot.desired.groups
        counts = next((each.counts for each in groups if each.name == self.live.name), {})
        return {field: n for field, n in counts.items() if field in self._writable}

    @property
    def _writable(self) -> tuple[Field, ...]:
        return (Field.MIN, Field.MAX) if self.cluster.layout.autoscaling else FIELDS
