"""A quick test that drops most streams with too few neighbours, and never one that has enough.

A stream's key is the sum of its cells at up to eight ticks, each shifted to a byte of its own. So the
difference of two keys holds the differences of the cells, and one subtraction compares all those ticks.
"""

import numpy as np

from comove.arrays import Bits, Columns, Indices
from comove.clusters.ranks import CELL, CELLS_IN_ALPHA
from comove.kernel import kernel, subkernel

LANES = 16  # keys that the processor compares in one turn of the loop
_TICKS = 8
_EACH_BYTE = 0x0101010101010101
_CENTRE = np.uint64(CELLS_IN_ALPHA * _EACH_BYTE)  # added, it puts a neighbour's bytes between 0 and 30
_TOO_FAR = np.uint64(0b11100000 * _EACH_BYTE)


@kernel
def keys_of(recent: Indices, order: Indices) -> Bits:
    """Each stream's key, from the first ticks in `order`. The first tick has the highest byte."""
    keys = np.zeros(recent.shape[2], np.uint64)
    for place in range(min(len(order), _TICKS)):
        cells, shift = recent[order[place], CELL], np.uint64(8 * (_TICKS - 1 - place))
        for stream in range(len(keys)):
            keys[stream] += np.uint64(np.int64(cells[stream])) << shift
    return keys


@subkernel
def screen(part: Columns, keys: Bits, min_streams: int, own: Bits) -> int:
    """Move the streams that may have enough neighbours to the front of `part`, in order, and count them."""
    padded = (len(part) + LANES - 1) & -LANES
    for i in range(len(part)):
        own[i] = keys[part[i]]
    for i in range(len(part), padded):
        own[i] = _TOO_FAR  # any constant will do, as a false neighbour does no harm
    kept = 0
    for a in range(len(part)):
        corner, near = own[a] - _CENTRE, 0
        for b in range(padded):
            near += (own[b] - corner) & _TOO_FAR == 0
        part[np.uint64(kept)] = part[a]
        kept += near >= min_streams
    return kept
