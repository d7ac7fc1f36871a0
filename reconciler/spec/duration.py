"""Durations as people type them."""

import re
from datetime import timedelta

from reconciler.base.text import quote

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_TERM = r"([0-9]{1,6}(?:\.[0-9]+)?)([smhd])"


def read_duration(text: str) -> timedelta:
    """Parses a duration such as 1h30m. Raises ValueError, with a sentence for the user."""
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_TERM, text))
    if not re.fullmatch(f"(?:{_TERM})+", text) or seconds < 1:
        raise ValueError(f"{quote(text)} is not a duration such as 30m, 1h30m or 2d.")
    if seconds > 3650 * _UNITS["d"]:
        raise ValueError("it lasts ten years at most.")
    return timedelta(seconds=seconds)
