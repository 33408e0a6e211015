"""Lengths of time, in nanoseconds and as people write them."""

import re
from decimal import Decimal

MILLISECOND = 1_000_000
SECOND = 1_000 * MILLISECOND
HOUR = 3_600 * SECOND
DAY = 24 * HOUR

_UNITS = {"d": DAY, "h": HOUR, "m": 60 * SECOND, "s": SECOND, "ms": MILLISECOND}
_PART = r"(\d+(?:\.\d*)?|\.\d+)\s*(ms|s|m|h|d)\s*"
_LONGEST = 1_000 * DAY


def parse_duration(text: object) -> int:
    """Read "250ms", "5m" or "1h30m"."""
    if str(text) == "0":
        return 0
    if not re.fullmatch(f"(?:{_PART})+", str(text)):
        raise ValueError("expected a duration with its unit, such as 250ms, 30s, 5m, 1h or 7d")
    length = sum(Decimal(number) * _UNITS[unit] for number, unit in re.findall(_PART, str(text)))
    if length > _LONGEST or length % MILLISECOND:
        raise ValueError("expected whole milliseconds, and at most 1000d")
    return int(length)


def format_duration(length: int) -> str:
    """In the largest unit that divides it, rounded up to a millisecond."""
    length = -(-length // MILLISECOND) * MILLISECOND
    return (
        next(f"{length // size}{unit}" for unit, size in _UNITS.items() if not length % size)
        if length
        else "0s"
    )
