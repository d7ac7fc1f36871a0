"""A quantity as Go prints it. `1000m` becomes `1`, but `1Gi` and `1073741824` stay apart."""

import math
import re
from fractions import Fraction

_QUANTITY = re.compile(
    r"([-+]?)0*([0-9]{0,99})(?:\.([0-9]{0,99}))?"
    r"(?:([KMGTPE]i)|([numkMGTPE]?)|[eE]([-+]?[0-9]{1,3}))"
)
_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_DECIMAL = dict(zip(range(-9, 19, 3), ("n", "u", "m", "", *"kMGTPE"), strict=True))
_EXPONENTS = {suffix: exponent for exponent, suffix in _DECIMAL.items()}
_NANO = 10**9
_MOST_DIGITS = 18  # that surely fit an int64


def printed(text: str) -> str:
    """Returns a quantity as Go prints it. Text that is no quantity stays as it is."""
    text = text.strip()
    if not (text and (match := _QUANTITY.fullmatch(text))):
        return text
    sign, whole, fraction, binary, decimal, exponent = match.groups("")
    whole = whole or "0"
    digits, minus = whole + fraction, sign.strip("+")
    # Go keeps the text of a quantity that looks canonical to it, even of `+1` and `1.500`.
    if binary:
        power = _BINARY.index(binary)
        if not fraction and len(whole) <= 14 - 3 * power and int(whole) % 8:
            return text
        value = min(Fraction(int(digits) * 1024**power, 10 ** len(fraction)), Fraction(2**63 - 1))
    else:
        scale = (int(exponent) if exponent else _EXPONENTS[decimal]) - len(fraction)
        is_small = len(digits) <= _MOST_DIGITS and scale >= -9
        if is_small and scale % 3 == 0 and not digits.endswith("000") and digits[0] != "0":
            return text
        value = int(digits) * Fraction(10) ** scale
    nanos = math.ceil(value * _NANO)
    if not nanos:
        return "0"
    if binary and nanos >= 1024 * _NANO and nanos % _NANO == 0:
        number, times = _without_factors(nanos // _NANO, 1024)
        return f"{minus}{number}{_BINARY[times]}"
    number, times = _without_factors(nanos, 1000)
    scale = 3 * times - 9
    return f"{minus}{number}{f'e{scale}' if exponent and scale else _DECIMAL.get(scale, '')}"


def _without_factors(number: int, factor: int) -> tuple[int, int]:
    times = 0
    while number % factor == 0:
        number, times = number // factor, times + 1
    return number, times
