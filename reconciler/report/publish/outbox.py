"""Sends Events and conditions in the background, so that they can neither slow nor fail a run."""

import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future

from reconciler.base.deadline import Deadline
from reconciler.base.errors import OutOfTimeError, explain
from reconciler.base.threads import TenantPool

AT_ONCE = 4  # for each tenant
_PATIENCE_SECONDS = 3  # at the end of a run, for the next write to get through


class Outbox:
    def __init__(self, deadline: Deadline, at_once: int = AT_ONCE) -> None:
        self._deadline = deadline
        self._pool = TenantPool(at_once)
        self._sending: list[Future[None]] = []
        self._last_success = 0.0

    def send(self, tenant: Hashable, write: Callable[[], None]) -> None:
        def work() -> None:
            write()
            self._last_success = time.monotonic()

        self._sending.append(self._pool.submit(tenant, work))
        self._last_success = time.monotonic()  # so that it has its time, however late it comes

    def finish(self) -> list[str]:
        """Waits for as long as writes keep succeeding. Returns the reason for each that did not."""
        errors = [error for sending in self._sending if (error := self._outcome(sending))]
        self._pool.close()
        return errors

    def _outcome(self, sending: Future[None]) -> str | None:
        try:
            while not sending.done():
                if time.monotonic() - self._last_success > _PATIENCE_SECONDS:
                    raise OutOfTimeError("The API server is too slow to take them.")
                self._deadline.sleep(0.005)
            sending.result()
        except Exception as error:  # noqa: BLE001 - a failed report does not fail the run
            return explain(error)
        return None
