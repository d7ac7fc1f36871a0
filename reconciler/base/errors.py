"""Exit statuses, and the failures that lead to them."""

import traceback
from enum import IntEnum
from pathlib import Path


class ExitStatus(IntEnum):
    """The exit statuses. Of several the highest wins, except that UNMET beats only DRIFT."""

    OK = 0
    DRIFT = 1
    USAGE = 2
    INVALID = 3
    FAILED = 4
    UNMET = 5


class RaydriftError(Exception):
    """A failure whose message is fit to show: it has the cause, the cure and no credential."""

    exit_status = ExitStatus.FAILED


class UsageError(RaydriftError):
    exit_status = ExitStatus.USAGE


class InvalidError(RaydriftError):
    exit_status = ExitStatus.INVALID


class OutOfTimeError(RaydriftError):
    """The timeout passed, or a signal asked the run to stop."""


class TransientError(RaydriftError):
    """The same request may well succeed a moment later."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def explain(error: BaseException) -> str:
    """Describes any exception in one line, without a library's text, which may quote a token."""
    if isinstance(error, RaydriftError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    where = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames[::-1])
    return f"Unexpected {type(error).__name__} at {where}; please report it as a bug."
