"""Splitting a part of the streams by their buckets at one tick."""

from typing import NamedTuple

import numpy as np

from comove.arrays import Columns, Indices, Ints
from comove.kernel import kernel, subkernel


class Sieve(NamedTuple):
    """A stack of parts. Only the children of one part at each depth wait, and a stream is in two at most."""

    parts: Ints  # each has the streams `waiting[from:to]`, and is a row of from, to and depth
    waiting: Columns
    counts: Indices  # by code, and 0 between splits
    places: Columns  # by bucket: where in `waiting` the next stream of its part goes
    codes: Columns  # of the streams being split
    met: Columns  # the distinct ones among those


@kernel
def sieve_for(ticks: int, streams: int, min_streams: int) -> Sieve:
    parts = np.empty((2 * ticks * streams // min_streams + 1, 3), np.int64)
    waiting = np.empty((2 * ticks + 2) * streams + 1, np.uint32)
    counts, places = np.zeros(2 * streams + 4, np.int32), np.empty(streams + 1, np.uint32)
    return Sieve(parts, waiting, counts, places, np.empty(streams, np.uint32), np.empty(streams, np.uint32))


@subkernel
def split(sieve: Sieve, top: int, lo: int, hi: int, depth: int, codes: Indices, min_streams: int) -> int:
    """Push the parts of `waiting[lo:hi]` at the tick that has these bucket codes, and return the new top.

    A bucket's part is its streams, and those of the bucket above if that is near.
    """
    parts, waiting, counts, places = sieve.parts, sieve.waiting, sieve.counts, sieve.places
    part, end = waiting[lo:hi], hi
    met, first = sieve.met[: _count(sieve, part, codes)], top
    for code in met:  # the streams of dropped parts go to the far end of `waiting`, which saves a branch
        places[code >> 1] = places[np.uint32((code >> 1) - 1)] = len(waiting) - len(part)
    for code in met:
        guests = counts[np.uint32((code | 1) + 2)]
        size = counts[code] + guests
        if size >= min_streams:
            inside_part_below = code & 1 and not guests and counts[code - 2] + counts[code - 3] > 0
            if not inside_part_below:
                places[code >> 1] = end
                parts[top, 0], parts[top, 1], parts[top, 2] = end, end + size, depth + 1
                top, end = top + 1, end + size
    for code in met:
        counts[code] = 0
    if top > first:
        _deal(sieve, part)
    return top


@subkernel
def _count(sieve: Sieve, part: Columns, codes: Indices) -> int:
    """Fill `codes`, `counts` and `met`, and return how many codes were met."""
    count = 0
    for i in range(len(part)):
        code = sieve.codes[i] = sieve.met[np.uint64(count)] = np.uint32(codes[part[i]])
        before = sieve.counts[code]
        sieve.counts[code] = before + 1
        count += before == 0
    return count


@subkernel
def _deal(sieve: Sieve, part: Columns) -> None:
    """Append each stream to the one or two parts that it is in. So every part stays in rising order."""
    waiting, places = sieve.waiting, sieve.places
    for i in range(len(part)):
        stream, code = part[i], sieve.codes[i]
        own, below = np.uint32(code >> 1), np.uint32((code >> 1) - 1)
        place = places[own]
        waiting[place], places[own] = stream, place + 1
        if code & 1:
            place = places[below]
            waiting[place], places[below] = stream, place + 1
