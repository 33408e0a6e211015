"""Which of a part's streams are within alpha of each other at every recent tick, as bitsets."""

import numpy as np

from comove.arrays import Bits, Columns, Indices
from comove.clusters.bitsets import ALL, ONE, bit_count
from comove.clusters.ranks import RANK, REACH, within_alpha
from comove.clusters.sorting import sort_first
from comove.kernel import kernel, subkernel
from comove.numbering import number_distinct

MEMO_ROWS = 4  # further rows of a graph, each with the neighbours of one rank: ranks often repeat
_KNOWN = 2  # the row of `scratch` that has those ranks


@subkernel
def connect(
    streams: Columns, recent: Indices, order: Indices, fewest: int, graph: Bits, scratch: Indices
) -> bool:
    """Fill a row of `graph` for each stream, and one more with those that have `fewest` in their row.

    A row has the stream itself too. Gives up, with False, at the tick that leaves fewer than `fewest`.
    """
    size = living = len(streams)
    words = (size + 63) >> 6
    for word in range(words):
        everyone = ALL >> np.uint64(max(0, 64 * (word + 1) - size))
        for a in range(size + 1):
            graph[a, word] = everyone
    for tick in order:
        if within_alpha(streams, recent[tick]):
            continue
        _gather(streams, recent[tick], scratch)
        for memo in range(MEMO_ROWS):
            scratch[_KNOWN, memo] = -1
        for a in range(size):
            if not graph[size, a >> 6] >> np.uint64(a & 63) & ONE:
                continue
            rank, count = scratch[RANK, a], 0
            memo = size + 1 + (rank & (MEMO_ROWS - 1))
            if scratch[_KNOWN, rank & (MEMO_ROWS - 1)] != rank:
                scratch[_KNOWN, rank & (MEMO_ROWS - 1)] = rank
                for word in range(words):
                    graph[memo, word] = _close_to(a, 64 * word, min(64, size - 64 * word), scratch)
            for word in range(words):
                graph[a, word] &= graph[memo, word] & graph[size, word]
                count += bit_count(graph[a, word])
            if count < fewest:
                graph[size, a >> 6] ^= ONE << np.uint64(a & 63)
                living -= 1
                if living < fewest:
                    return False
    return True


@subkernel
def _close_to(a: int, first: int, count: int, scratch: Indices) -> np.uint64:
    """A bit for each of `count` streams from `first` on: whether it is within alpha of stream `a`."""
    rank, reach, close = scratch[RANK, a], scratch[REACH, a], np.uint64(0)
    for bit in range(np.uint64(count)):
        b = np.uint64(first) + bit
        close |= np.uint64((scratch[RANK, b] <= reach) & (rank <= scratch[REACH, b])) << bit
    return close


@kernel
def merge_twins(streams: Columns, recent: Indices, scratch: Indices) -> tuple[Columns, Indices]:
    """One of each set of streams that are out of reach of the same others at every tick, and each one's set.

    That keeps a large herd with a few strays from costing its pairs.
    """
    size = len(streams)
    keys, bounds, twin = np.empty(size, np.int64), np.empty(size, np.int32), np.zeros(size, np.int32)
    count = 1
    for tick in range(len(recent)):
        if within_alpha(streams, recent[tick]):
            continue
        _gather(streams, recent[tick], scratch)
        # A stream is out of reach of the reaches below its rank, and of the ranks above its reach.
        for own in RANK, REACH:
            for i in range(size):
                bounds[i] = scratch[RANK + REACH - own, i]
            sort_first(bounds, size)
            for i in range(size):
                keys[i] = twin[i] * (size + 1) + _count_below(bounds, scratch[own, i] + own)
            count = len(number_distinct(keys, twin))
    firsts = np.empty(count, np.uint32)
    for i in range(size):
        firsts[twin[i]] = streams[i]
    return firsts, twin


@subkernel
def _gather(streams: Columns, ranked: Indices, scratch: Indices) -> None:
    for i in range(len(streams)):
        scratch[RANK, i], scratch[REACH, i] = ranked[RANK, streams[i]], ranked[REACH, streams[i]]


@subkernel
def _count_below(rising: Indices, bound: int) -> int:
    lo, hi = 0, len(rising)
    while lo < hi:
        middle = (lo + hi) >> 1
        lo, hi = (middle + 1, hi) if rising[middle] < bound else (lo, middle)
    return lo
