"""A group's kept ticks in order of time, and the pictures that are drawn from them."""

import math
from bisect import bisect_left, bisect_right
from typing import NamedTuple, Self

import numpy as np
from msgspec.structs import astuple

from comove.arrays import AnyArray, Floats, Ints
from comove.jit import kernel
from comove.mpc.numerics import evenly
from comove.outliers.messages import Picture
from comove.outliers.records import NO_TIME, MonitorArrays
from comove.selection import select

BAND = (0.1, 0.5, 0.9)  # the quantiles of its peers that a picture shows
BAND_PEERS = 200  # more would not change them visibly
DIGITS = 6  # significant digits of a picture's largest number; the history keeps about seven
LEAD_IN = 12  # points before the onset, at least, if there are that many

_VALUE, _EXPECTED = range(2)  # on the last axis of the rings


class History(NamedTuple):
    """The slots of a monitor's rings that are in use, oldest first, with each tick once."""

    rings: AnyArray
    ts_ms: Ints
    slots: Ints

    @classmethod
    def of(cls, arrays: MonitorArrays) -> Self:
        slots = arrays.history_ms.argsort(kind="stable")
        return cls(arrays.history, *_each_tick_once(arrays.history_ms, slots))

    def values(self, rows: Ints) -> Floats:
        """Rows x ticks."""
        return _lines(self.rings, self.slots, rows, _VALUE)

    def expected(self, rows: Ints) -> Floats:
        return _lines(self.rings, self.slots, rows, _EXPECTED)

    def first_shown(self, since_ms: int) -> int:
        """A picture starts as long before the onset as the fault has lasted, or LEAD_IN points if more."""
        onset = bisect_left(self.ts_ms, since_ms)
        return max(min(bisect_left(self.ts_ms, 2 * since_ms - self.ts_ms[-1]), onset - LEAD_IN), 0)

    def band(self, rows: Ints, first: int) -> Floats:
        """The BAND quantiles of some streams from a tick on, quantiles x ticks."""
        shown = rows if len(rows) <= BAND_PEERS else rows[evenly(len(rows), BAND_PEERS)]
        return _band(self.rings, self.slots[first:], shown)

    def draw(self, row: int, band: Floats) -> Picture:
        """A picture of a stream, over the latest ticks that the band has."""
        first = len(self.slots) - band.shape[1]
        lines, gaps = _rounded_lines(self.rings, self.slots[first:], row, band)
        listed = lines.tolist()
        for line, tick in gaps.tolist():
            listed[line][tick] = None
        return Picture(self.ts_ms[first:].tolist(), *listed)


def joined(earlier: Picture, later: Picture) -> Picture:
    """All of one picture, and what another adds after it."""
    first = bisect_right(later.ts, earlier.ts[-1])
    return Picture(*(old + new[first:] for old, new in zip(astuple(earlier), astuple(later), strict=True)))


def thinned(picture: Picture, most: int, since_ms: int) -> Picture:
    """About `most` points, with the last, the furthest from the expected, and those around the onset."""
    if (count := len(picture.ts)) <= most:
        return picture
    apart = np.abs(np.array(picture.value, np.float64) - np.array(picture.expected, np.float64))
    onset = min(bisect_left(picture.ts, since_ms), count - 1)
    needed = [count - 1, int(np.nan_to_num(apart).argmax()), onset, max(onset - 1, 0)]
    kept = sorted({*needed, *evenly(count, most - len(needed)).tolist()})
    return Picture(*([line[at] for at in kept] for line in astuple(picture)))


@kernel
def _each_tick_once(history_ms: Ints, by_time: Ints) -> tuple[Ints, Ints]:
    """The times and the slots of the ticks. `by_time` has all slots, and is overwritten."""
    ts_ms, count = np.empty(len(by_time), np.int64), 0
    for slot in by_time:
        if history_ms[slot] > (ts_ms[count - 1] if count else NO_TIME):
            ts_ms[count], by_time[count], count = history_ms[slot], slot, count + 1
    return ts_ms[:count], by_time[:count]


@kernel
def _lines(rings: AnyArray, slots: Ints, rows: Ints, which: int) -> Floats:
    lines = np.empty((len(rows), len(slots)))
    for tick in range(len(slots)):
        for line in range(len(rows)):
            lines[line, tick] = rings[slots[tick], rows[line], which]
    return lines


@kernel
def _band(rings: AnyArray, slots: Ints, rows: Ints) -> Floats:
    band, known = np.empty((len(BAND), len(slots))), np.empty(len(rows))
    for tick in range(len(slots)):
        count = 0
        for row in rows:
            known[count] = rings[slots[tick], row, _VALUE]
            count += not np.isnan(known[count])
        for line in range(len(BAND)):
            band[line, tick] = select(known, count, round(BAND[line] * (count - 1))) if count else np.nan
    return band


@kernel
def _rounded_lines(rings: AnyArray, slots: Ints, row: int, band: Floats) -> tuple[Floats, Ints]:
    """A stream's value, its expected value and the band, to DIGITS. Also the line and tick of each gap."""
    lines, largest = np.empty((2 + len(band), len(slots))), 0.0
    gaps, count = np.empty((lines.size, 2), np.int64), 0
    for line in range(len(lines)):
        for tick in range(len(slots)):
            value = lines[line, tick] = rings[slots[tick], row, line] if line < 2 else band[line - 2, tick]
            if math.isfinite(value):
                largest = max(largest, abs(value))
            else:
                gaps[count, 0], gaps[count, 1], count = line, tick, count + 1
    round_all(lines.reshape(-1), largest, DIGITS)
    return lines, gaps[:count]


@kernel
def round_all(values: Floats, scale: float, digits: int) -> None:
    """To the decimal places that leave `scale` with this many significant digits, unless that is 0."""
    if scale > 0:
        places = digits - 1 - math.floor(math.log10(scale))
        power = 10.0 ** float(abs(places))
        for at in range(len(values)):
            value = values[at]
            values[at] = np.rint(value * power) / power if places >= 0 else np.rint(value / power) * power
