"""Brings one service's clusters to its plan. Every patch follows a fresh read and a new plan."""

import time
from collections.abc import Generator, Iterator, Sequence, Set
from dataclasses import dataclass, replace

from reconciler.act.bookkeeping import after_patch, after_read, cut_short, with_doubts_reported
from reconciler.act.patch import send_patch
from reconciler.base.errors import RaydriftError, TransientError, explain
from reconciler.base.retry import Backoff
from reconciler.model.outcome import Patch, Result, ServiceOutcome
from reconciler.model.policy import Policy
from reconciler.model.ray import Drain, LeftToTheRun, RayState, Unreachable
from reconciler.model.snapshot import Cluster
from reconciler.observe.fleet import FleetReader
from reconciler.plan.fleet import plan_again
from reconciler.plan.workers.removal import marks_first
from reconciler.ray.head import ask_ray

MOST_PATCHES = 12  # of one cluster in one run
_MOST_DRAIN_ROUNDS = 3  # Ray refuses each drain of an idle worker on which work has just landed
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
                # First, since it is slow, and a pod that is read after it cannot have restarted.
                with_workers = _rests_on_workers(outcome)
                for cluster in outcome.to_ask:
                    outcome = self._with_account(outcome, cluster)
                began = time.monotonic()
                outcome = self._read_again(outcome, clusters=with_clusters, workers=with_workers)
                if not outcome.to_patch:
                    yield with_doubts_reported(outcome)
                    return
                yield outcome
                if outcome.to_ask or (_rests_on_workers(outcome) and not with_workers):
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
                    outcome = self._after_wait(outcome, backoff)
            except Exception as error:  # noqa: BLE001 - one service must not stop the rest
                if not (isinstance(error, TransientError) and backoff.allows(error.retry_after)):
                    yield cut_short(outcome, explain(error))
                    return
                with_clusters = True
                outcome = self._after_wait(outcome, backoff)

    def consult(self, outcome: ServiceOutcome) -> Iterator[ServiceOutcome]:
        """Only asks Ray, for a plan that is not to be carried out."""
        for cluster in outcome.to_ask:
            outcome = self._with_account(outcome, cluster)
        ray_answers = {
            uid: LeftToTheRun() if isinstance(answer, Unreachable) and answer.forbidden else answer
            for uid, answer in outcome.ray_answers.items()
        }
        yield self._planned(replace(outcome, ray_answers=ray_answers))

    def _with_account(
        self, outcome: ServiceOutcome, cluster: Cluster, drains: Sequence[Drain] = ()
    ) -> ServiceOutcome:
        answer = ask_ray(self.reader.api, cluster, drains)
        rounds = sum(
            bool(patch.plan.drains and patch.after) for patch in outcome.patches_of(cluster)
        )
        if isinstance(answer, RayState) and rounds >= _MOST_DRAIN_ROUNDS:
            answer = answer.with_every_worker_busy()
        return replace(outcome, ray_answers={**outcome.ray_answers, cluster.uid: answer})

    def _after_wait(self, outcome: ServiceOutcome, backoff: Backoff) -> ServiceOutcome:
        """What Ray said before a wait no longer holds."""
        backoff.wait()
        unread = {
            uid: why for uid, why in outcome.ray_answers.items() if isinstance(why, Unreachable)
        }
        return (
            outcome
            if unread == outcome.ray_answers
            else self._planned(replace(outcome, ray_answers=unread))
        )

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
        drains = [] if self.dry_run else plan.drains
        plan = marks_first(plan) if drains else plan
        api, owner = self.reader.api, outcome.plan.service.uid
        api.deadline.check()
        on_its_way = Patch(plan, Result.REFUSED if self.dry_run else Result.UNKNOWN, time.time())
        yield after_patch(outcome, on_its_way, dry_run=self.dry_run)
        policy = self.policy.under(outcome.snapshot.service.installations)
        patch = send_patch(api, plan, owner, policy, fresh=fresh, dry_run=self.dry_run)
        if patch.setback:
            patch = replace(patch, final=not backoff.allows(patch.retry_after))
        yield (outcome := self._planned(after_patch(outcome, patch, dry_run=self.dry_run)))
        if drains and patch.result is Result.APPLIED:
            yield (outcome := self._planned(self._with_account(outcome, plan.cluster, drains)))
        return outcome

    def _planned(self, outcome: ServiceOutcome) -> ServiceOutcome:
        return plan_again(outcome, self.policy, self.reader.api.now(), self.permits)


def _rests_on_workers(outcome: ServiceOutcome) -> bool:
    """No test in a patch can cover pods, so a plan that rests on them needs them read again."""
    return any(plan.rests_on_workers or plan.asks_ray for plan in outcome.to_patch)
