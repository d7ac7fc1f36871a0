"""Retries with jittered backoff, inside a deadline."""

import email.utils
import math
import random
import time
from collections.abc import Callable
from typing import TypeVar

import structlog

from reconciler.base.deadline import Deadline
from reconciler.base.errors import TransientError

T = TypeVar("T")

ATTEMPTS = 6
_SHORTEST_WAIT, _FIRST_CEILING, _LAST_CEILING = 0.05, 0.2, 3.0  # seconds
_log = structlog.get_logger()


def with_retries(
    work: Callable[[], T],
    deadline: Deadline,
    attempts: int = ATTEMPTS,
    *,
    until: float = math.inf,
    after_wait: Callable[[], None] = lambda: None,
) -> T:
    """Repeats it after a TransientError, but not past the moment `until`.

    A server that names a delay is obeyed for as long as the deadline lasts.
    """
    tries, ceiling = 0, _FIRST_CEILING
    while True:
        try:
            return work()
        except TransientError as error:
            tries += 1
            wait = (error.retry_after or 0) + random.uniform(_SHORTEST_WAIT, ceiling)  # noqa: S311
            spent = tries >= attempts or time.monotonic() + wait > until
            if (spent and error.retry_after is None) or wait >= deadline.remaining:
                raise
            _log.debug("retrying", message=str(error))
        deadline.sleep(wait)
        after_wait()
        ceiling = min(2 * ceiling, _LAST_CEILING)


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
