"""The script's log, and the errors that decide its exit status."""

from __future__ import annotations

import json
import sys

INVALID, FAILED = 3, 4


class InvalidError(Exception):
    """The service or its counts make no sense, so nothing of it is patched."""


class ApiError(Exception):
    def __init__(self, message: str, status: int = 0, *, transient: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.transient = transient  # reading again and trying again may succeed


def log(level: str, event: str, **fields: object) -> None:
    sys.stderr.write(json.dumps({"level": level, "event": event, **fields}) + "\n")
