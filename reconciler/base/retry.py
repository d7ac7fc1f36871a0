"""Retries with jittered backoff, inside a deadline."""

import math
import time
from collections.abc import Callable
from typing import TypeVar

import structlog
import tenacity
import urllib3

from reconciler.base.deadline import Deadline
from reconciler.base.errors import TransientError

T = TypeVar("T")

ATTEMPTS = 6
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.2, min=0.05, max=3)
_log = structlog.get_logger()


def with_retries(
    work: Callable[[], T],
    deadline: Deadline,
    attempts: int = ATTEMPTS,
    *,
    until: float = math.inf,
    after_wait: Callable[[], None] = lambda: None,
) -> T:
    """Calls `work`, and repeats it after a TransientError, but not past the moment `until`.

    A server that names a delay is obeyed for as long as the deadline lasts.
    """

    def stop(state: tenacity.RetryCallState) -> bool:
        spent = state.attempt_number >= attempts or time.monotonic() + state.upcoming_sleep > until
        named_a_delay = _error(state).retry_after is not None
        return (spent and not named_a_delay) or state.upcoming_sleep >= deadline.remaining

    def sleep(seconds: float) -> None:
        deadline.sleep(seconds)
        after_wait()

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransientError),
        wait=lambda state: (_error(state).retry_after or 0) + _BACKOFF(state),
        stop=stop,
        sleep=sleep,
        before_sleep=lambda state: _log.debug("retrying", message=str(_error(state))),
        reraise=True,
    )(work)


def is_transient(status: int) -> bool:
    return status == 429 or status >= 500


def parse_retry_after(header: str | None) -> float | None:
    """Returns the seconds to wait for a Retry-After header, which holds seconds or a date."""
    try:
        return urllib3.Retry().parse_retry_after(header or "")
    except urllib3.exceptions.InvalidHeader:
        return None


def _error(state: tenacity.RetryCallState) -> TransientError:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, TransientError)  # noqa: S101 - nothing else is retried
    return error
