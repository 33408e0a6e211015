"""Arithmetic on doubles that gives what the decimals people typed would give."""

import math

from comove.kernel import kernel

_ROUNDING = 2.0**-50  # covers the rounding of two values, of alpha and of their sum
_DIGITS = 14  # of a difference, counted from the first digit of the larger operand
_EXACT_POWERS = 22  # the last power of ten that a double holds exactly


@kernel
def highest_within(value: float, alpha: float) -> float:
    """The highest double that counts as within `alpha` of `value`. It never falls as `value` rises."""
    if alpha == 0:
        return value
    top = value + alpha
    return top * (1 + _ROUNDING if top > 0 else 1 - _ROUNDING) + alpha * _ROUNDING


@kernel
def subtract(a: float, b: float) -> float:
    """`a - b`, such that differences which are equal as decimals are equal as doubles."""
    larger = max(abs(a), abs(b))
    if not (1e-290 < larger < math.inf and math.isfinite(a - b)):
        return a - b
    places = _DIGITS - 1 - math.floor(math.log10(larger))
    digits = round((a - b) * math.pow(10.0, places))
    while abs(places) > _EXACT_POWERS - _DIGITS and digits != 0 and digits % 10 == 0:
        digits //= 10
        places -= 1
    return digits / math.pow(10.0, places) if places >= 0 else digits * math.pow(10.0, -places)
