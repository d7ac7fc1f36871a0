"""The loop for one service: choose the next step, carry it out, and plan again."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from reconciler.act import bookkeeping
from reconciler.act.steps import carry_out
from reconciler.base.errors import TransientError, explain
from reconciler.base.retry import with_retries
from reconciler.model.outcome import ServiceOutcome
from reconciler.model.policy import Policy
from reconciler.model.step import Effect, LastStep, SendPatch, Step, Waited
from reconciler.observe.fleet import FleetReader
from reconciler.plan.outcome import plan_again
from reconciler.plan.permits import Permits
from reconciler.plan.step import next_step

_SHARE_OF_TIME = 1 / 4  # after which a service that keeps failing is not tried again


class _RetryPatchError(TransientError):
    """A patch failed, and a retry may succeed."""


@dataclass(slots=True)
class ServiceLoop:
    outcome: ServiceOutcome
    reader: FleetReader  # it must not retry: a wait inside one read would age the others
    policy: Policy
    permits: Permits
    effect: Effect
    tell: Callable[[ServiceOutcome], None]  # hears of each patch, as the run may stop at any time
    last: LastStep = None

    def run(self) -> ServiceOutcome:
        deadline = self.reader.api.deadline
        until = time.monotonic() + max(2.0, deadline.length * _SHARE_OF_TIME)
        while True:
            try:
                with_retries(self._take_steps, deadline, until=until, after_wait=self._start_over)
            except _RetryPatchError:  # the service's other cluster still gets its turn
                self._update(bookkeeping.with_last_patch_final(self.outcome))
            except Exception as error:  # noqa: BLE001 - one service must not stop the rest
                return bookkeeping.cut_short(self.outcome, explain(error))
            else:
                return bookkeeping.with_doubts_reported(self.outcome)

    def _take_steps(self) -> None:
        while step := self._next_step():
            if isinstance(step, SendPatch):
                self.reader.api.deadline.check()
                self.tell(bookkeeping.with_patch_on_its_way(self.outcome, step.plan, self.effect))
            self._update(carry_out(step, self.outcome, self.reader, self.policy, self.effect))
            self.last = step
            if isinstance(step, SendPatch) and (patch := self.outcome.patches[-1]).setback:
                raise _RetryPatchError(patch.cause, patch.retry_after)

    def _next_step(self) -> Step | None:
        self.reader.api.authenticate()  # first, so that a slow login counts in the age of a read
        return next_step(self.outcome, self.last, self.effect, time.monotonic())

    def _start_over(self) -> None:
        self._update(bookkeeping.after_wait(self.outcome))
        self.last = Waited()

    def _update(self, outcome: ServiceOutcome) -> None:
        self.outcome = plan_again(outcome, self.policy, self.reader.api.now(), self.permits)
        self.tell(self.outcome)
