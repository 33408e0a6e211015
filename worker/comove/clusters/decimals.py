"""Arithmetic on doubles that gives what the decimals people typed would give."""

import math

import numpy as np

from comove.kernel import kernel

_ROUNDING = 2.0**-50  # covers the rounding of two values, of alpha and of their sum
_DIGITS = 14  # of a difference, counted from the first digit of the larger operand
_EXACT_POWERS = 22  # the last power of ten that a double holds exactly
_MOST_POWER = 308
_POWERS = np.array([float(f"1e{exponent}") for exponent in range(-_MOST_POWER, _MOST_POWER + 1)])
_LOG10_2 = math.log10(2)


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
    magnitude = math.floor(math.frexp(larger)[1] * _LOG10_2)  # that of `larger`, or one more
    places = _DIGITS - 1 - magnitude + (larger < _power(magnitude))
    digits = np.int64(np.rint((a - b) * _power(places)))
    while not 0 <= places <= _EXACT_POWERS and digits != 0 and digits % 10 == 0:
        digits //= 10
        places -= 1
    return float(digits / _power(places) if places >= 0 else digits * _power(-places))


@kernel
def _power(exponent: int) -> float:
    return float(_POWERS[exponent + _MOST_POWER])
