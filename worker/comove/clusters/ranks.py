"""A slice as whole numbers. Values are compared here, once; every later step compares ranks.

A stream's `rank` is the place of its value among the slice's distinct values, and its `reach` is the
highest rank within alpha of that value. So a set of streams is within alpha exactly if its highest rank
does not exceed its lowest reach.
"""

import numpy as np

from comove.arrays import Floats, Indices, Ints
from comove.clusters.decimals import highest_within
from comove.kernel import kernel
from comove.numbering import number_distinct

RANK, REACH, BUCKET = 0, 1, 2  # the rows of a ranked slice
MISSING = 0  # in each row; ranks and buckets count from 1

_FEW = 64


def rank_slice(values: Floats, alpha: float, ranked: Indices) -> None:
    """Fill the three rows of `ranked`. Only distinct values are sorted, and real data has few."""
    if (distinct := _rank_if_few(values, alpha, ranked)) is not None:
        _spread(distinct, distinct.argsort(), alpha, ranked)


@kernel
def _rank_if_few(values: Floats, alpha: float, ranked: Indices) -> Floats | None:
    """Many distinct values are returned instead, for NumPy to sort."""
    distinct = _distinct_values(values, ranked)
    if len(distinct) > _FEW:
        return distinct
    order = np.empty(len(distinct), np.int64)
    for number in range(len(distinct)):
        lower = 0
        for other in range(len(distinct)):
            lower += distinct[other] < distinct[number]
        order[lower] = number
    _spread(distinct, order, alpha, ranked)
    return None


@kernel
def _distinct_values(values: Floats, ranked: Indices) -> Floats:
    """The distinct values, with infinity for all missing ones; each stream's number goes in its rank."""
    clean = np.empty(len(values))
    for i in range(len(values)):
        clean[i] = values[i] + 0.0 if abs(values[i]) < np.inf else np.inf  # adding 0 makes -0 into 0
    return number_distinct(clean.view(np.int64), ranked[RANK]).view(np.float64)


@kernel
def _spread(distinct: Floats, order: Ints, alpha: float, ranked: Indices) -> None:
    """Work out rank, reach and bucket for each distinct value, and hand them to its streams.

    A bucket runs from its lowest value up to that value's reach. The bucket row holds twice the bucket's
    number, plus one if the value is within alpha of the highest in the bucket below.
    """
    of_value = np.full((len(distinct), 3), MISSING, np.int32)
    count = len(order) - (distinct[order[-1]] == np.inf)
    reach = bucket = bucket_top = reach_from_below = 0
    for rank in range(1, count + 1):
        number, previous_reach = order[rank - 1], reach
        highest = highest_within(distinct[number], alpha)
        while reach < count and distinct[order[reach]] <= highest:
            reach += 1
        if rank > bucket_top:
            bucket, bucket_top, reach_from_below = bucket + 1, reach, previous_reach
        of_value[number, RANK] = rank
        of_value[number, REACH] = reach
        of_value[number, BUCKET] = 2 * bucket + (rank <= reach_from_below)
    for stream in range(ranked.shape[1]):
        own = np.uint32(ranked[RANK, stream])
        for row in range(3):
            ranked[row, stream] = of_value[own, row]
