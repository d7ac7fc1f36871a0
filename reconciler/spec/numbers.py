"""Reads a count from its spelling, refusing any that could mean two numbers."""

import re
from decimal import Decimal

from reconciler.model.counts import MAX_COUNT

_DECIMAL = re.compile(r"[-+]?([0-9]{1,40}(\.[0-9]{0,40})?|\.[0-9]{1,40})([eE][-+]?[0-9]{1,3})?")
_AMBIGUOUS = (
    (re.compile(r"[-+]?0[0-9]+"), "a leading zero means octal to some YAML readers"),
    (re.compile(r"[-+]?[0-9]+(:[0-9]+)+"), "a colon means base 60 to some YAML readers"),
    (re.compile(r"[-+]?0[xXoObB][0-9a-fA-F]+|[0-9]+(_[0-9]+)+"), "YAML readers disagree on it"),
    (re.compile(r"[1-9][0-9]{0,2}([.,][0-9]{3})+"), "the mark may separate thousands or decimals"),
)


def parse_count(text: str) -> int:
    """Parses a count. Raises ValueError with the end of a sentence about the text."""
    text = text.strip()
    for pattern, why in _AMBIGUOUS:
        if pattern.fullmatch(text):
            raise ValueError(f"is ambiguous ({why}); write plain digits")
    if _DECIMAL.fullmatch(text):
        number = Decimal(text)
        if 0 <= number <= MAX_COUNT and number == int(number):
            return int(number)
    raise ValueError(f"is not a whole number from 0 to {MAX_COUNT}")
