"""The one clock that bounds a command."""

import concurrent.futures
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from reconciler.errors import OutOfTimeError

T = TypeVar("T")

# Waits poll, because a signal handler must not take locks to wake them.
_POLL_SECONDS = 0.05


class Deadline:
    """A moment after which no request starts. Requests under way get `grace` more seconds."""

    def __init__(self, end: float, reason: str, grace: float = 0.0) -> None:
        self._end = end
        self._reason = reason
        self._grace = grace
        self.length = end - time.monotonic()

    @property
    def remaining(self) -> float:
        return self._end - time.monotonic()

    def cut(self, seconds: float, reason: str) -> None:
        """End sooner. Safe to call from a signal handler."""
        if seconds < self.remaining:
            self._reason = reason
            self._end = time.monotonic() + seconds

    def check(self) -> float:
        """The seconds left, which are more than none."""
        remaining = self.remaining
        if remaining <= 0:
            raise OutOfTimeError(self._reason)
        return remaining

    def sleep(self, seconds: float) -> None:
        wake = time.monotonic() + seconds
        while (left := wake - time.monotonic()) > 0:
            time.sleep(min(left, _POLL_SECONDS, self.check()))

    def wait_for(self, future: concurrent.futures.Future[T]) -> T:
        while not future.done():
            if self.remaining + self._grace <= 0:
                raise OutOfTimeError(self._reason)
            concurrent.futures.wait([future], timeout=_POLL_SECONDS)
        return future.result()

    def call(self, work: Callable[[], T]) -> T:
        """Bound work that socket timeouts cannot: a name lookup, a plugin, a trickling reply."""
        return self.wait_for(in_background(work))


def in_background(work: Callable[[], T]) -> concurrent.futures.Future[T]:
    future: concurrent.futures.Future[T] = concurrent.futures.Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:  # noqa: BLE001 - raised again by whoever waits
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
