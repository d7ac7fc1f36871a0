"""Brings one service's clusters to its plan. Every patch follows a fresh read and a new plan."""

import time
from collections.abc import Generator, Iterator, Set
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from reconciler.apply.progress import after_patch, after_read, cut_short, with_doubts_reported
from reconciler.apply.send import send_patch
from reconciler.errors import RaydriftError, TransientError, explain
from reconciler.model.outcome import Patch, Result, ServiceOutcome
from reconciler.model.plan import Policy
from reconciler.plan.fleet import plan_again
from reconciler.read.fleet import FleetReader
from reconciler.retry import Backoff

MOST_PATCHES = 12  # of one cluster in one run
_FRESH_SECONDS = 2.0


@dataclass(frozen=True, slots=True)
class Mender:
    reader: FleetReader  # it must not retry: a wait inside a read would age the other reads
    policy: Policy
    permits: Set[str]
    dry_run: bool
    confirm: bool  # False if the caller reads the desired counts again, for many services at once

    def mend(self, outcome: ServiceOutcome) -> Iterator[ServiceOutcome]:
        """Yields the outcome each time that it changes."""
        backoff = Backoff(self.reader.api.deadline)
        fresh_for, with_clusters = _FRESH_SECONDS, False
        while True:
            try:
                self.reader.api.authenticate()  # a login must not come between read and patch
                began = time.monotonic()
                with_workers = _rests_on_workers(outcome)
                outcome = self._read_again(outcome, clusters=with_clusters, workers=with_workers)
                if not outcome.to_patch:
                    yield with_doubts_reported(outcome)
                    return
                yield outcome
                if _rests_on_workers(outcome) and not with_workers:
                    continue
                if (age := time.monotonic() - began) > fresh_for:
                    fresh_for = 2 * age  # a server that is always this slow still gets its patch
                    with_clusters = True
                    continue
                outcome = yield from self._patch(outcome, backoff, fresh=with_clusters)
                last = outcome.patches[-1]
                with_clusters = last.after is None
                to_confirm = outcome.unconfirmed and self.confirm
                if not (outcome.to_patch or to_confirm or last.result is Result.UNKNOWN):
                    yield with_doubts_reported(outcome)
                    return
                if last.setback:
                    backoff.wait()
            except Exception as error:  # noqa: BLE001 - one service must not stop the rest
                if not (isinstance(error, TransientError) and backoff.allows(error.retry_after)):
                    yield cut_short(outcome, explain(error))
                    return
                with_clusters = True
                backoff.wait()

    def _read_again(
        self, outcome: ServiceOutcome, *, clusters: bool, workers: bool
    ) -> ServiceOutcome:
        snapshot = self.reader.refresh(outcome.snapshot, clusters=clusters, workers=workers)
        if snapshot is None:
            return replace(outcome, gone=True, unconfirmed=False)
        return self._planned(after_read(outcome, snapshot))

    def _patch(
        self, outcome: ServiceOutcome, backoff: Backoff, *, fresh: bool
    ) -> Generator[ServiceOutcome, None, ServiceOutcome]:
        # The cluster with the fewest tries, so that a stuck one does not keep the other waiting.
        plan = min(outcome.to_patch, key=lambda each: len(outcome.patches_of(each.cluster)))
        if len(outcome.patches_of(plan.cluster)) >= MOST_PATCHES:
            raise RaydriftError(
                f"Gave up after {MOST_PATCHES} tries, because the counts kept changing; "
                "`raydrift diff` shows who else writes them."
            )
        api, owner = self.reader.api, outcome.plan.service.uid
        api.deadline.check()
        on_its_way = Patch(plan, Result.REFUSED if self.dry_run else Result.UNKNOWN, time.time())
        yield after_patch(outcome, on_its_way, dry_run=self.dry_run)
        patch = send_patch(api, plan, owner, self.policy, fresh=fresh, dry_run=self.dry_run)
        if patch.setback:
            patch = replace(patch, final=not backoff.allows(patch.retry_after))
        yield (outcome := self._planned(after_patch(outcome, patch, dry_run=self.dry_run)))
        return outcome

    def _planned(self, outcome: ServiceOutcome) -> ServiceOutcome:
        return plan_again(outcome, self.policy, datetime.now(UTC), self.permits)


def _rests_on_workers(outcome: ServiceOutcome) -> bool:
    """No test in a patch can cover pods, so a plan that rests on them needs them read again."""
    return any(plan.rests_on_workers for plan in outcome.to_patch)
