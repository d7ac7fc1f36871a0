"""Reads times, and says whether a pause or an override is still in force."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime, timezone

_RFC3339 = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d)(?:\.(\d+))?(Z|[-+]\d\d:\d\d)", re.ASCII)


def is_in_force(until: datetime | None, now: datetime) -> bool:
    return until is not None and now < until


def read_stamp(text: str) -> datetime:
    """Parses a time that the API server wrote."""
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


def read_time(text: str) -> datetime:
    """Parses a time that a person wrote. Raises ValueError, with what was expected."""
    if match := _RFC3339.fullmatch(text.upper()):
        seconds, fraction, zone = match.groups("")
        with suppress(ValueError, OverflowError):  # Python 3.9 wants exactly six decimals
            return read_stamp(f"{seconds}.{fraction:0<6.6}{zone}").astimezone(timezone.utc)
    raise ValueError("an RFC 3339 time such as 2030-01-31T18:00:00Z")


def read_status_time(text: str | None) -> datetime | None:
    """Parses a time in a status, which nothing validates. None if it is absent or unreadable."""
    try:
        return read_stamp(text.upper()) if text else None
    except ValueError:
        return None


def format_time(time: datetime) -> str:
    return time.astimezone(timezone.utc).isoformat(timespec="seconds").replace("+00:00", "Z")
