"""The one clock that bounds a command."""

import concurrent.futures
import queue
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from reconciler.base.errors import OutOfTimeError

T = TypeVar("T")

# Waits poll, because a signal handler must not take locks to wake them.
_POLL_SECONDS = 0.05
_PUSH_SHARE = 0.2
_SECONDS_FOR_EVENTS = 3.0
_SECONDS_AFTER_SIGNAL = 20  # inside a pod's default grace period of 30


class Deadline:
    """A moment after which no request starts. Requests under way get `grace` more seconds."""

    def __init__(self, end: float, reason: str, grace: float = 0.0) -> None:
        self._end = end
        self._reason = reason
        self._grace = grace
        self._outer: Deadline | None = None
        self.length = end - time.monotonic()

    @property
    def remaining(self) -> float:
        own = self._end - time.monotonic()
        return min(own, self._outer.remaining) if self._outer else own

    @property
    def reason(self) -> str:
        return self._outer.reason if self._outer else self._reason

    def sooner_by(self, seconds: float) -> "Deadline":
        """Returns a deadline that ends this much earlier, and is cut short when this one is."""
        inner = Deadline(self._end - seconds, self._reason, self._grace)
        inner._outer, inner.length = self, self.length
        return inner

    def within(self, seconds: float) -> "Deadline":
        """Returns a deadline at most `seconds` from now, which is cut short when this one is."""
        inner = Deadline(min(self._end, time.monotonic() + seconds), self._reason, self._grace)
        inner._outer = self
        return inner

    def cut(self, seconds: float, reason: str) -> None:
        """Brings the end forward to `seconds` from now. Safe to call from a signal handler."""
        if seconds < self.remaining:
            self._reason = reason
            self._end = time.monotonic() + seconds

    def check(self) -> float:
        """Returns the seconds left, or raises OutOfTimeError if there are none."""
        remaining = self.remaining
        if remaining <= 0:
            raise OutOfTimeError(self.reason)
        return remaining

    def sleep(self, seconds: float) -> None:
        wake = time.monotonic() + seconds
        while (left := wake - time.monotonic()) > 0:
            time.sleep(min(left, _POLL_SECONDS, self.check()))

    def wait_for(self, future: concurrent.futures.Future[T]) -> T:
        while not future.done():
            if self.remaining + self._grace <= 0:
                raise OutOfTimeError(self.reason)
            concurrent.futures.wait([future], timeout=_POLL_SECONDS)
        return future.result()

    def next_from(self, arrivals: queue.SimpleQueue[T]) -> T | None:
        """Takes the next item from the queue, or returns None if none comes within a moment."""
        if arrivals.empty() and self.remaining + self._grace <= 0:
            raise OutOfTimeError(self.reason)
        try:
            return arrivals.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            return None

    def call(self, work: Callable[[], T]) -> T:
        """Runs `work` on another thread, and waits for it until the deadline.

        Socket timeouts cannot bound a name lookup, a plugin or a trickling reply.
        """
        return self.wait_for(in_background(work))


@dataclass(frozen=True, slots=True)
class Timetable:
    """How a run divides its --timeout. Events and the push share the time after the work."""

    work: Deadline
    closing: Deadline
    push: Deadline

    @classmethod
    def of(cls, started: float, timeout: float, *, pushes: bool) -> "Timetable":
        end = started + timeout - min(0.5, timeout * 0.05)  # to log the summary and exit
        grace = min(1.0, timeout * 0.05)  # for patches on their way
        kept = timeout * _PUSH_SHARE if pushes else min(_SECONDS_FOR_EVENTS, timeout * _PUSH_SHARE)
        too_late = "The Pushgateway did not take the metrics in time; check it, or raise --timeout."
        return cls(
            work=Deadline(end - kept - grace, out_of_time(timeout), grace),
            closing=Deadline(end, out_of_time(timeout)),
            push=Deadline(end, too_late),
        )

    def stop(self, reason: str) -> None:
        self.work.cut(0, reason)
        self.closing.cut(_SECONDS_AFTER_SIGNAL, reason)
        self.push.cut(_SECONDS_AFTER_SIGNAL, reason)


class RunClock:
    """A run's time. Under --wait, each pass has a timetable of its own."""

    def __init__(self, started: float, timeout: float, wait: float | None, *, pushes: bool) -> None:
        self._started, self._timeout, self._pushes = started, timeout, pushes
        self._last_start = started + (wait or 0)
        self.times = Timetable.of(started, timeout, pushes=pushes)
        self.wait = Deadline(self._last_start, "The wait is over.") if wait else None
        self.stopped: str | None = None  # why, once a signal has come

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def renew(self) -> Timetable:
        start = min(time.monotonic(), self._last_start)
        self.times = Timetable.of(start, self._timeout, pushes=self._pushes)
        if self.stopped:
            self.times.stop(self.stopped)
        return self.times

    def stop(self, reason: str) -> None:
        self.stopped = reason
        self.times.stop(reason)
        if self.wait:
            self.wait.cut(0, reason)


def out_of_time(timeout: float) -> str:
    return f"Time ran out (--timeout {timeout:g}); raise it, or check the API server."


def in_background(work: Callable[[], T]) -> concurrent.futures.Future[T]:
    thread = concurrent.futures.ThreadPoolExecutor(1)
    future = thread.submit(work)
    thread.shutdown(wait=False)
    return future
