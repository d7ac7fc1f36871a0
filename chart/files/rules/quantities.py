"""Kubernetes quantities as numbers, so that 1000m equals 1 and 1Gi equals 1024Mi."""

from __future__ import annotations

import functools
import re
from decimal import Decimal

_LARGEST = 2**63  # Kubernetes caps a quantity here
_POWERS = {"": 0, "n": -3, "u": -2, "m": -1, "k": 1, "K": 1, "M": 2, "G": 3, "T": 4, "P": 5, "E": 6}
_SUFFIX = re.compile(r"([KMGTPE]i|[numkKMGTPE]|)\Z")


@functools.lru_cache(maxsize=1024)
def amount(quantity: str) -> float:
    """Parses a quantity. An invalid one counts as 0, since no pod could be made with it."""
    digits, suffix = _SUFFIX.split(quantity, maxsplit=1)[:2]
    base = Decimal(1024 if suffix.endswith("i") else 1000)
    try:
        number = float(Decimal(digits) * base ** _POWERS[suffix[:1]])
    except (ValueError, ArithmeticError):
        return 0
    return number if 0 <= number <= _LARGEST else 0
