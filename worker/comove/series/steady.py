"""Counters that grow at a steady rate, such as uptimes and hour meters.

Their rates move only by rounding. All such counters round alike, so that would pass for moving together.
"""

import numpy as np

from comove.arrays import AnyArray, Bools, Floats
from comove.jit import kernel, subkernel

ROUNDING = 1e-15  # of a counter's total: a smaller change of its increase is only the rounding of doubles
_NEAR = 0.1  # of the distance between two rates, within which a rate counts as one of them
_FEWEST_FLIPS = 6  # fewer may be as many events


def flips_by_rounding(rates: AnyArray) -> Bools:
    """For each row of streams x ticks: does it only flip between two rates, as evenly as rounding would?

    Then the counter stays within its last digit of a straight line. The rates may have any unit and offset.
    """
    return _flip_by_rounding(np.ascontiguousarray(rates, np.float64))


@kernel
def _flip_by_rounding(rates: Floats) -> Bools:
    flips = np.empty(len(rates), np.bool_)
    for stream in range(len(rates)):
        flips[stream] = _flips_by_rounding(rates[stream])
    return flips


@subkernel
def _flips_by_rounding(rates: Floats) -> bool:
    lowest, highest, highs = np.inf, -np.inf, 0
    for rate in rates:
        lowest, highest = min(lowest, rate), max(highest, rate)
    span = highest - lowest
    for rate in rates:
        share = (rate - lowest) / span
        if not abs(share - (share > 0.5)) <= _NEAR:
            return False
        highs += share > 0.5
    flips, was_high = 0, (rates[0] - lowest) / span > 0.5
    off_line, furthest_below, furthest_above = 0.0, np.inf, -np.inf
    for rate in rates:
        is_high = (rate - lowest) / span > 0.5
        flips, was_high, off_line = (
            flips + (is_high != was_high),
            is_high,
            off_line + (is_high - highs / len(rates)),
        )
        furthest_below, furthest_above = min(furthest_below, off_line), max(furthest_above, off_line)
    return flips >= _FEWEST_FLIPS and furthest_above - furthest_below < 2  # the line is known only to a digit
