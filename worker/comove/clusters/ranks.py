"""A slice as whole numbers. Values are compared here, once; every later step compares ranks.

A stream's `rank` is the place of its value among the slice's distinct values, and its `reach` is the
highest rank within alpha of that value. So a set of streams is within alpha exactly if its highest rank
does not exceed its lowest reach. The ranks from one stream's rank to its reach are a simple alpha-cluster
(Definition 1); the paper lists those for each dimension, and we keep just their bounds.

A ranked slice has the shape (ROWS, streams). `recent` is a ring of the last `min_ticks` of them, with the
shape (min_ticks, ROWS, streams), in which tick t is at `t % min_ticks`.
"""

import numpy as np

from comove.arrays import Columns, Floats, Indices
from comove.clusters.prepare import highest_within
from comove.clusters.scratch import Scratch, empty, zeros
from comove.clusters.sorting import argsort
from comove.factorize import number_keys, table_size
from comove.jit import subkernel

ROWS = 4
RANK = 0
REACH = 1
BUCKET = 2  # a code for a stretch of values about alpha wide, by which `search` splits the streams
CELL = 3  # a finer, rounded position, for the prefilter of `search`
MISSING = 0  # the rank, reach and bucket of a stream without a value; the others count from 1
CELLS_IN_ALPHA = 15

_LAST_CELL = 2.0**30
_APART = 37  # cells between ranks if alpha is 0: more than alpha, and odd so that a byte seldom wraps


@subkernel
def rank_slice(values: Floats, alpha: float, ranked: Indices, scratch: Scratch) -> int:
    """Fill the rows of `ranked`, and count the streams that have a value.

    Only distinct values are sorted, and real data has few.
    """
    distinct, present = _distinct_values(values, ranked, scratch)
    order = empty(scratch, len(distinct), np.uint32)
    argsort(distinct, order, scratch)
    _fill_rows(distinct, order, alpha, ranked, scratch)
    return present


@subkernel
def _distinct_values(values: Floats, ranked: Indices, scratch: Scratch) -> tuple[Floats, int]:
    """The distinct values, with infinity for missing, and how many streams have a value.

    `ranked[RANK]` gets each stream's position in the distinct values.
    """
    clean, present = empty(scratch, len(values), np.float64), 0
    for i in range(len(values)):
        clean[i] = values[i] + 0.0 if abs(values[i]) < np.inf else np.inf  # adding 0 makes -0 into 0
        present += abs(values[i]) < np.inf
    keys, table = empty(scratch, len(values), np.int64), zeros(scratch, table_size(len(values)), np.int32)
    count = number_keys(clean.view(np.int64), ranked[RANK], keys, table)
    return keys[:count].view(np.float64), present


@subkernel
def _fill_rows(distinct: Floats, order: Columns, alpha: float, ranked: Indices, scratch: Scratch) -> None:
    """Fill `ranked` from the `distinct` values and the `order` that sorts them.

    Buckets are cut so that only values of the same or of adjacent buckets can be within alpha. A bucket is
    "near" if the bucket below reaches into it, and then it ends where that reach ends. Any other is alpha
    wide. A bucket's code is twice its number, plus one if it is near.
    """
    of_value = zeros(scratch, (len(distinct), ROWS), np.int32)  # which is MISSING
    count = len(order) - (distinct[order[-1]] == np.inf)
    reach = code = bucket_top = 0
    for rank in range(1, count + 1):
        number, reach_from_below = order[rank - 1], reach
        highest = highest_within(distinct[number], alpha)
        while reach < count and distinct[order[reach]] <= highest:
            reach += 1
        if rank > bucket_top:
            near = rank <= reach_from_below
            code, bucket_top = (code | 1) + 1 + near, reach_from_below if near else reach
        of_value[number, RANK] = rank
        of_value[number, REACH] = reach
        of_value[number, BUCKET] = code
        of_value[number, CELL] = _cell(distinct[number], alpha) if alpha else _APART * rank
    for stream in range(ranked.shape[1]):
        own = np.uint32(ranked[RANK, stream])
        for row in range(ROWS):
            ranked[row, stream] = of_value[own, row]


@subkernel
def _cell(value: float, alpha: float) -> int:
    """A rough place on the line. Those of values within alpha differ by `CELLS_IN_ALPHA` at most."""
    place = value / alpha * (CELLS_IN_ALPHA - 0.01)  # which leaves room for all rounding below the last cell
    return int(np.floor(min(max(place, -_LAST_CELL), _LAST_CELL)))


@subkernel
def within_alpha(streams: Columns, ranked: Indices) -> bool:
    """Whether all the streams have a value, and those are within alpha."""
    highest_rank, lowest_reach = MISSING + 1, ranked.shape[1]
    for stream in streams:
        highest_rank = max(highest_rank, ranked[RANK, stream])
        lowest_reach = min(lowest_reach, ranked[REACH, stream])
        if highest_rank > lowest_reach:
            return False
    return True
