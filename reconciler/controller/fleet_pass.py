"""One pass over the fleet: read, plan, share out the limits, and apply, in rounds.

Other threads only send values here. All that changes during a pass is in this thread.
"""

import random
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import replace
from enum import Enum, auto

from reconciler.act.bookkeeping import cut_short
from reconciler.base.deadline import Deadline
from reconciler.base.errors import OutOfTimeError
from reconciler.base.threads import stream
from reconciler.controller.service_loop import Mender
from reconciler.model.outcome import Patch, Report, ServiceOutcome
from reconciler.model.plan import ServicePlan
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Key, Service
from reconciler.observe.fleet import FleetReader
from reconciler.observe.survey import Batch, Scope, not_managed, survey, unchanged
from reconciler.plan.fleet import first_outcome, grant_permits

PatchListener = Callable[[Service, Patch], None]
_Task = Callable[[ServiceOutcome], Iterator[ServiceOutcome]]

SERVICES_AT_ONCE = 8
_WAIT_FOR_ALL_READS = 1 / 3  # of the time; what is read later joins a later round
_KEPT_TO_CONFIRM = 1 / 8  # of the time, in a large round
_PATIENCE_WHILE_OTHERS_WAIT = 1 / 3  # of the time, for the answer to a patch
_LARGE_ROUND = 50


class Effect(Enum):
    PLAN = auto()
    DRY_RUN = auto()
    WRITE = auto()


def sweep(
    reader: FleetReader,
    scope: Scope,
    policy: Policy,
    effect: Effect,
    on_patch: PatchListener = lambda _service, _patch: None,
) -> Report:
    """`on_patch` hears of each patch as soon as it is known to be written."""
    fleet = _Pass(reader, scope, policy, on_patch)
    wait = reader.api.deadline.length * _WAIT_FOR_ALL_READS
    for batch in survey(reader, scope, None if effect is Effect.PLAN else wait):
        fleet.add(batch)
        permits = fleet.grant_permits()
        while fleet.to_ask() if effect is Effect.PLAN else fleet.to_patch():
            if effect is Effect.PLAN:
                fleet.consult(permits)
            else:
                fleet.apply(permits, dry_run=effect is Effect.DRY_RUN)
            if reader.api.deadline.remaining > 0:
                permits = fleet.grant_permits()  # those that were not used
    return fleet.report()


class _Pass:
    def __init__(
        self, reader: FleetReader, scope: Scope, policy: Policy, on_patch: PatchListener
    ) -> None:
        self._reader = reader
        self._scope = scope
        self._policy = policy
        self._on_patch = on_patch
        self._outcomes: dict[Key, ServiceOutcome] = {}
        self._unread: dict[str | None, str] = {}
        self._pod_failures: set[str] = set()
        self._all_read = False

    def add(self, batch: Batch) -> None:
        now = self._reader.api.now()
        self._record(first_outcome(snapshot, self._policy, now) for snapshot in batch.snapshots)
        self._record(
            ServiceOutcome(snapshot, ServicePlan(snapshot.service), error=why, compared=False)
            for snapshot, why in batch.without_spec
        )
        self._unread |= batch.unread
        self._pod_failures |= batch.pod_failures
        self._all_read = batch.last

    def grant_permits(self) -> Set[str]:
        now = self._reader.api.now()
        permits, replanned = grant_permits(self._outcomes.values(), self._policy, now)
        self._record(replanned)
        return permits

    def to_patch(self) -> list[Key]:
        return [key for key, outcome in self._outcomes.items() if outcome.to_patch]

    def to_ask(self) -> list[Key]:
        return [key for key, outcome in self._outcomes.items() if outcome.to_ask]

    def consult(self, permits: Set[str]) -> None:
        mender = Mender(self._reader, self._policy, permits, dry_run=True, confirm=False)
        self._each(mender.consult, self.to_ask(), self._reader.api.deadline)

    def apply(self, permits: Set[str], *, dry_run: bool) -> None:
        keys, deadline = self.to_patch(), self._reader.api.deadline
        random.shuffle(keys)  # so that runs that run out of time do not all miss the same ones
        reader = self._reader
        if self._others_wait():
            api = replace(reader.api, patch_patience=deadline.length * _PATIENCE_WHILE_OTHERS_WAIT)
            reader = replace(reader, api=api)
        mender = Mender(reader.once(deadline), self._policy, permits, dry_run, confirm=True)
        if dry_run or len(keys) < max(_LARGE_ROUND, len(self._outcomes) / 4):
            self._mend(mender, keys)
            return
        # Two lists confirm a large round for much less than two requests a service.
        sooner = reader.once(deadline.sooner_by(deadline.length * _KEPT_TO_CONFIRM))
        self._mend(replace(mender, reader=sooner, confirm=False), keys)
        patched = [outcome for key in keys if (outcome := self._outcomes[key]).unconfirmed]
        same = unchanged(self._reader, self._scope, [outcome.snapshot for outcome in patched])
        self._record(replace(each, unconfirmed=False) for each in patched if each.key in same)
        self._mend(mender, [each.key for each in patched if each.key not in same])

    def report(self) -> Report:
        kept = [each for each in self._outcomes.values() if not each.gone or each.patches]
        scope, found = self._scope, {outcome.key.name for outcome in kept}
        absent = () if self._unread else sorted(scope.names - found)
        finder = self._reader.finder
        return Report(
            policy_problems=frozenset(finder.problems) if finder else None,
            services=tuple(sorted(kept, key=lambda outcome: outcome.key)),
            unread=self._unread,
            nothing_read=len(self._unread) == len(scope.namespaces),
            pod_failures=frozenset(self._pod_failures),
            not_found=tuple(
                not_managed(n, scope.namespaces, self._reader.selector) for n in absent
            ),
        )

    def _others_wait(self) -> bool:
        plans = (plan for outcome in self._outcomes.values() for plan in outcome.plan.clusters)
        return not self._all_read or any(plan.lacks_permit for plan in plans)

    def _mend(self, mender: Mender, keys: list[Key]) -> None:
        self._each(mender.mend, keys, mender.reader.api.deadline)

    def _each(self, task: _Task, keys: list[Key], deadline: Deadline) -> None:
        tasks = [(key.namespace, task(self._outcomes[key])) for key in keys]
        try:
            self._record(stream(tasks, SERVICES_AT_ONCE, deadline))
        except OutOfTimeError as error:
            self._record([cut_short(self._outcomes[key], str(error)) for key in keys])

    def _record(self, outcomes: Iterable[ServiceOutcome]) -> None:
        for outcome in outcomes:
            for patch in _newly_written(self._outcomes.get(outcome.key), outcome):
                self._on_patch(outcome.plan.service, patch)
            self._outcomes[outcome.key] = outcome


def _newly_written(before: ServiceOutcome | None, after: ServiceOutcome) -> Iterator[Patch]:
    known = before.patches if before else ()
    for position, patch in enumerate(after.patches):
        if patch.after and not (position < len(known) and known[position].after):
            yield patch
