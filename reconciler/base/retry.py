"""Retries with jittered backoff, inside a deadline."""

import contextlib
import email.utils
import random
import time
from collections.abc import Callable
from typing import TypeVar

import structlog
import tenacity

from reconciler.base.deadline import Deadline
from reconciler.base.errors import OutOfTimeError, TransientError

T = TypeVar("T")

ATTEMPTS = 6
_SERVICE_SHARE = 1 / 4
_log = structlog.get_logger()


def with_retries(request: Callable[[], T], deadline: Deadline, attempts: int = ATTEMPTS) -> T:
    """Repeat after a TransientError. A server that names a delay is obeyed while time lasts."""

    def stop(state: tenacity.RetryCallState) -> bool:
        spent = state.attempt_number >= attempts and _error(state).retry_after is None
        return spent or state.upcoming_sleep >= deadline.remaining

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransientError),
        wait=lambda state: (_error(state).retry_after or 0) + _jitter(state.attempt_number),
        stop=stop,
        sleep=deadline.sleep,
        before_sleep=lambda state: _log.debug("retrying", message=str(_error(state))),
        reraise=True,
    )(request)


class Backoff:
    """For work that must start over after a wait. It keeps one service to its share of the time.

    Only a delay that the server names may go beyond that share.
    """

    def __init__(self, deadline: Deadline) -> None:
        self._deadline = deadline
        self._share_ends = time.monotonic() + max(2.0, deadline.length * _SERVICE_SHARE)
        self._failures = 0
        self._delay = 0.0

    def allows(self, retry_after: float | None) -> bool:
        """Whether to try again after this failure."""
        self._failures += 1
        jitter = _jitter(self._failures)
        self._delay = (retry_after or 0) + jitter
        spent = self._failures >= ATTEMPTS or time.monotonic() + jitter > self._share_ends
        return self._delay < self._deadline.remaining and (retry_after is not None or not spent)

    def wait(self) -> None:
        with contextlib.suppress(OutOfTimeError):  # the next request says so
            self._deadline.sleep(self._delay)


def is_transient(status: int) -> bool:
    return status == 429 or status >= 500


def parse_retry_after(header: str | None) -> float | None:
    """A Retry-After header holds seconds or a date."""
    if not header:
        return None
    if header.isdecimal():
        return float(header)
    date = email.utils.parsedate_tz(header)
    return max(0.0, email.utils.mktime_tz(date) - time.time()) if date else None


def _jitter(failures: int) -> float:
    return random.uniform(0.05, min(3.0, 0.1 * 2 ** min(failures, 5)))  # noqa: S311


def _error(state: tenacity.RetryCallState) -> TransientError:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, TransientError)  # noqa: S101 - nothing else is retried
    return error
