"""One pass over the fleet: plan every service, and run the loop of each that has a step to take."""

import random
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from reconciler.act.bookkeeping import cut_short
from reconciler.base.errors import explain
from reconciler.controller.jobs import Jobs
from reconciler.controller.service_loop import ServiceLoop
from reconciler.controller.shrink_permits import ShrinkPermits
from reconciler.controller.survey import Survey
from reconciler.model.outcome import Patch, Report, ServiceOutcome
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Key, Service, Snapshot
from reconciler.model.step import Effect
from reconciler.observe.fleet import FleetReader
from reconciler.observe.scope import Scope
from reconciler.observe.unlabelled import lacking_the_label, not_found
from reconciler.plan.outcome import first_outcome, plan_again
from reconciler.plan.permits import Permits
from reconciler.plan.runs import overlap_warnings

PatchListener = Callable[[Service, Patch], None]

_TIME_SHARE_FOR_READS = 1 / 3  # of the time, so that permits go in turn, and not to the fastest
_TIME_SHARE_TO_CONFIRM = 1 / 8  # of the time, after patches in bulk
_MIN_SERVICES_FOR_BULK = 50


def one_pass(  # noqa: PLR0913 - only a run gives the last two
    reader: FleetReader,
    scope: Scope,
    policy: Policy,
    effect: Effect,
    *,
    shrink_permits: ShrinkPermits | None = None,
    on_patch: PatchListener = lambda _service, _patch: None,
) -> Report:
    """Reads, plans and acts on every service in scope. Calls `on_patch` for each patch written."""
    jobs = Jobs(reader.api.deadline)
    fleet = _Pass(
        reader, scope, policy, effect, shrink_permits or ShrinkPermits(policy), on_patch, jobs
    )
    survey = Survey(reader, scope, jobs, fleet.add)
    due = time.monotonic() + reader.api.deadline.length * _TIME_SHARE_FOR_READS
    try:
        while jobs:
            jobs.handle_next()
            if not survey.reads_left or (effect is not Effect.PLAN and time.monotonic() > due):
                fleet.start_new_services()
    finally:
        jobs.close()
    return fleet.report(survey)


@dataclass(slots=True)
class _Pass:
    """The state of one pass. Only the thread that calls `one_pass` touches it."""

    reader: FleetReader
    scope: Scope
    policy: Policy
    effect: Effect
    shrink_permits: ShrinkPermits
    on_patch: PatchListener
    jobs: Jobs
    outcomes: dict[Key, ServiceOutcome] = field(default_factory=dict)
    new: list[ServiceOutcome] = field(default_factory=list)  # planned, and not yet started
    running: set[Key] = field(default_factory=set)
    to_repeat: set[Key] = field(default_factory=set)  # they got a permit while they were running
    in_bulk: set[Key] = field(default_factory=set)  # those of `running` that leave the last check

    def add(self, snapshot: Snapshot) -> None:
        permits = self.shrink_permits.permits_of(snapshot)
        outcome = first_outcome(snapshot, self.policy, self.reader.api.now(), permits)
        self.outcomes[outcome.key] = outcome
        self.new.append(outcome)

    def start_new_services(self) -> None:
        if not self.new:
            return
        self.shrink_permits.line_up(self.new)
        keys = [*{each.key for each in self.new if each.to_patch} | self.shrink_permits.hand_out()]
        self.new = []
        random.shuffle(keys)  # so that runs that run out of time do not all miss the same ones
        # Two lists then check all specs for much less than two requests a service.
        if self.effect is Effect.WRITE and len(keys) >= max(
            _MIN_SERVICES_FOR_BULK, len(self.outcomes) / 4
        ):
            self.in_bulk.update(set(keys) - self.running)
        self._start(keys)

    def report(self, survey: Survey) -> Report:
        reader, scope, policy = self.reader, self.scope, self.policy
        outcomes = (*self.outcomes.values(), *survey.without_spec)
        kept = [each for each in outcomes if not each.gone or each.patches]
        if policy.foretells:
            kept = [each.with_warnings(overlap_warnings(each, policy)) for each in kept]
        absent = () if survey.unread else not_found(reader, scope, (each.key for each in kept))
        found_none = policy.foretells and not (kept or scope.names or survey.unread)
        return Report(
            services=tuple(sorted(kept, key=lambda outcome: outcome.key)),
            unread=survey.unread,
            nothing_read=len(survey.unread) == len(scope.places),
            pod_failures=frozenset(survey.pod_failures),
            not_found=tuple(absent),
            unlabelled=tuple(lacking_the_label(reader, scope).values()) if found_none else (),
            policy_problems=frozenset(reader.finder.problems) if reader.finder else None,
        )

    def _start(self, keys: Iterable[Key]) -> None:
        for key in keys:
            if key in self.running:
                self.to_repeat.add(key)
                continue
            outcome, effect, deadline = self.outcomes[key], self.effect, self.reader.api.deadline
            if permits := self.shrink_permits.permits_of(outcome.snapshot):
                outcome = plan_again(outcome, self.policy, self.reader.api.now(), permits)
                self.outcomes[key] = outcome
            if key in self.in_bulk:
                effect = Effect.WRITE_IN_BULK
                deadline = deadline.sooner_by(deadline.length * _TIME_SHARE_TO_CONFIRM)
            reader = self.reader if effect is Effect.PLAN else self.reader.once(deadline)
            tell = partial(self.jobs.post, self._record)
            loop = ServiceLoop(outcome, reader, self.policy, permits, effect, tell)
            self.running.add(key)
            finished, failed = partial(self._finished, permits), partial(self._failed, key)
            self.jobs.start(key.namespace, loop.run, finished, failed)

    def _record(self, outcome: ServiceOutcome) -> None:
        for patch in _newly_written(self.outcomes[outcome.key], outcome):
            self.on_patch(outcome.plan.service, patch)
        self.outcomes[outcome.key] = outcome

    def _failed(self, key: Key, error: BaseException) -> None:
        self._record(cut_short(self.outcomes[key], explain(error)))

    def _finished(self, permits: Permits, outcome: ServiceOutcome) -> None:
        key, was_in_bulk = outcome.key, outcome.key in self.in_bulk
        self._record(outcome)
        self.running.remove(key)
        self.in_bulk.discard(key)
        if self.reader.api.deadline.remaining <= 0:
            return
        self.shrink_permits.take_back(permits, outcome)
        self.shrink_permits.line_up([outcome])
        again = self.to_repeat & {key}
        self.to_repeat -= again
        self._start(self.shrink_permits.hand_out() | again)
        if was_in_bulk and not self.in_bulk:
            self._confirm_bulk()

    def _confirm_bulk(self) -> None:
        patched = [each for each in self.outcomes.values() if each.unconfirmed]
        for namespace in self.scope.places:
            if inside := [each for each in patched if namespace in {None, each.key.namespace}]:
                check = partial(self.reader.unchanged, namespace, [e.snapshot for e in inside])
                failed = partial(self._not_confirmed, inside)
                self.jobs.start(None, check, partial(self._confirmed, inside), failed)

    def _confirmed(self, patched: list[ServiceOutcome], unchanged: set[Key]) -> None:
        for outcome in patched:
            if outcome.key in self.running or self.outcomes[outcome.key] is not outcome:
                continue  # it has run again since, and so has read its own spec
            if outcome.key in unchanged:
                self._record(replace(outcome, unconfirmed=False))
            elif self.reader.api.deadline.remaining > 0:
                self._start([outcome.key])

    def _not_confirmed(self, patched: list[ServiceOutcome], _error: BaseException) -> None:
        self._confirmed(patched, set())


def _newly_written(before: ServiceOutcome, after: ServiceOutcome) -> Iterator[Patch]:
    for position, patch in enumerate(after.patches):
        if patch.after and not (position < len(before.patches) and before.patches[position].after):
            yield patch
