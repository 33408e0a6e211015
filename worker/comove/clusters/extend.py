"""Step one of a tick: test each growing cluster on the new slice."""

import numpy as np

from comove.arrays import Bools, Columns, Indices
from comove.clusters.candidates import NEW, Candidates, Sets, add, spend
from comove.clusters.ranks import MISSING, RANK, REACH
from comove.clusters.sorting import sort_first
from comove.kernel import kernel

HELD, PARTED, INCOMPLETE = 0, 1, 2  # incomplete: a member has no value, and the others held


@kernel
def extend(
    sets: Sets, members: Columns, ranked: Indices, min_streams: int, found: Candidates
) -> tuple[Indices, Bools]:
    """Add each cluster that holds to `found`, and the remnants of each that does not.

    Returns each cluster's fate and, parallel to `members`, who left a majority behind.
    """
    fates = np.empty(len(sets), np.int32)
    left = np.zeros(len(members), np.bool_)
    scratch = np.empty((3, ranked.shape[1]), np.int32)
    for row in range(len(sets)):
        lo, hi, start = sets[row]["lo"], sets[row]["hi"], sets[row]["start"]
        streams = members[lo:hi]
        fates[row] = _fate(streams, ranked)
        if fates[row] == HELD:
            add(found, streams, len(streams), start, row)
            continue
        bottom, top = _add_remnants(streams, ranked, min_streams, start, found, scratch)
        if bottom != MISSING:
            for i in range(len(streams)):
                left[lo + i] = not bottom <= ranked[RANK, streams[i]] <= top
    return fates, left


@kernel
def _fate(streams: Columns, ranked: Indices) -> int:
    highest_rank, lowest_reach, lowest_rank = np.int32(0), np.uint32(ranked.shape[1]), np.int32(1)
    for i in range(len(streams)):
        rank, reach = ranked[RANK, streams[i]], ranked[REACH, streams[i]]
        highest_rank, lowest_rank = max(highest_rank, rank), min(lowest_rank, rank)
        lowest_reach = min(lowest_reach, np.uint32(reach - 1))  # which takes a missing one out of the running
    return PARTED if highest_rank > lowest_reach + 1 else INCOMPLETE if lowest_rank == MISSING else HELD


@kernel
def _add_remnants(
    streams: Columns, ranked: Indices, min_streams: int, start: int, found: Candidates, scratch: Indices
) -> tuple[int, int]:
    """Add the maximal alpha-windows of the streams' sorted values.

    Returns the lowest and highest rank of the largest window if it holds a majority, else MISSING.
    """
    ranks, reaches, remnant = scratch[0], scratch[1], scratch[2].view(np.uint32)
    count = 0
    for stream in streams:
        ranks[count], reaches[count] = ranked[RANK, stream], ranked[REACH, stream]
        count += ranks[count] != MISSING
    sort_first(ranks, count)
    sort_first(reaches, count)  # reach rises with rank, so the pairs stay together

    largest, majority, end = len(streams) // 2, (MISSING, MISSING), 0
    for first in range(count):
        if end == count or ranks[end] > reaches[first]:
            continue  # inside the window before it
        while end < count and ranks[end] <= reaches[first]:
            end += 1
        bottom, top = ranks[first], ranks[end - 1]
        if end - first > largest:
            largest, majority = end - first, (bottom, top)
        if end - first >= min_streams and spend(found.tally, len(streams)):
            size = 0
            for stream in streams:
                remnant[size] = stream
                size += bottom <= ranked[RANK, stream] <= top
            add(found, remnant, size, start, NEW)
    return majority
