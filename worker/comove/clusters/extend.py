"""Step 1 of CM-UPALL (section 3.2): test each growing cluster on the new slice.

The paper only expands the clusters that hold. We also keep the remnants of one that breaks: the subsets of
its streams that are still within alpha. A remnant is as old as the cluster, which a search of the last
`min_ticks` ticks could not tell, and Definition 3 asks for its whole length.
"""

from typing import NamedTuple

import numpy as np

from comove.arrays import AnyArray, Bools, Columns, Indices
from comove.clusters.candidates import NEW, Candidates, Sets, add, spend
from comove.clusters.ranks import MISSING, RANK, REACH, within_alpha
from comove.clusters.scratch import Scratch, empty, zeros
from comove.clusters.sorting import sort_first
from comove.jit import subkernel

# What the new slice does to a growing cluster.
EXPANDED = 0  # all its streams are within alpha
PARTED = 1  # two of them are further apart than alpha
INCOMPLETE = 2  # one has no value, and the others are within alpha

_LEVEL = np.dtype([("size", np.int32), ("reach", np.int32)])


class _Levels(NamedTuple):
    """The distinct values of one cluster's streams. A large cluster has few, and only those are sorted."""

    ranks: Indices  # in rising order
    by_rank: AnyArray  # of _LEVEL: how many of the streams have the rank (0 between clusters), and its reach


@subkernel
def extend(
    sets: Sets, members: Columns, ranked: Indices, min_streams: int, found: Candidates, scratch: Scratch
) -> tuple[Indices, Bools]:
    """Add each cluster that holds to `found`, and the remnants of each that does not.

    `sets` and `members` are the clusters that grew a tick ago, and `ranked` is the new slice. Returns a fate
    for each of `sets`, and a flag for each of `members`: whether it left a majority of its cluster behind.
    """
    fates = empty(scratch, len(sets), np.int32)
    left = zeros(scratch, len(members), np.bool_)
    streams_in_all = ranked.shape[1]
    levels = _Levels(empty(scratch, streams_in_all + 1, np.int32), zeros(scratch, streams_in_all + 1, _LEVEL))
    remnant = empty(scratch, streams_in_all, np.uint32)
    for row in range(len(sets)):
        lo, hi, start = sets[row]["lo"], sets[row]["hi"], sets[row]["start"]
        streams = members[lo:hi]
        if within_alpha(streams, ranked):
            fates[row] = EXPANDED
            add(found, streams, len(streams), start, row)
            continue
        count = _sort_levels(streams, ranked, levels)
        parted = count > 0 and levels.ranks[count - 1] > levels.by_rank[levels.ranks[0]]["reach"]
        fates[row] = PARTED if parted else INCOMPLETE
        has_majority, bottom, top = _add_remnants(
            streams, ranked, levels, count, min_streams, start, found, remnant
        )
        if has_majority:
            for i in range(len(streams)):
                left[lo + i] = _outside(ranked[RANK, streams[i]], bottom, top)
    return fates, left


@subkernel
def _sort_levels(streams: Columns, ranked: Indices, levels: _Levels) -> int:
    """Fill `levels` from the streams that have a value, and return how many ranks they have."""
    count = 0
    for stream in streams:
        rank = levels.ranks[np.uint64(count)] = ranked[RANK, stream]
        level = levels.by_rank[np.uint32(rank)]
        count += (level["size"] == 0) & (rank != MISSING)
        level["size"], level["reach"] = level["size"] + (rank != MISSING), ranked[REACH, stream]
    sort_first(levels.ranks, count)
    return count


@subkernel
def _add_remnants(
    streams: Columns,
    ranked: Indices,
    levels: _Levels,
    count: int,
    min_streams: int,
    start: int,
    found: Candidates,
    remnant: Columns,
) -> tuple[bool, int, int]:
    """Add the cluster's remnants, and clear the first `count` levels. `remnant` is scratch space.

    The remnants are the simple alpha-clusters (Definition 1) among its streams, found with the two pointers
    of section 3.1. Returns whether the largest has most of the streams, and its lowest and highest rank.
    """
    ranks, by_rank = levels
    largest = largest_bottom = largest_top = end = size = 0
    for bottom in ranks[:count]:
        level, before = by_rank[np.uint32(bottom)], end
        while end < count and ranks[end] <= level["reach"]:
            size, end = size + by_rank[np.uint32(ranks[end])]["size"], end + 1
        if end > before:  # otherwise these streams are a subset of the previous ones
            top = ranks[end - 1]
            if size > largest:
                largest, largest_bottom, largest_top = size, bottom, top
            if size >= min_streams and spend(found.counters, len(streams)):
                filled = 0
                for stream in streams:
                    remnant[np.uint64(filled)] = stream
                    filled += not _outside(ranked[RANK, stream], bottom, top)
                add(found, remnant, size, start, NEW)
        size, level["size"] = size - level["size"], 0
    return 2 * largest > len(streams), largest_bottom, largest_top


@subkernel
def _outside(rank: int, bottom: int, top: int) -> bool:
    return (rank < bottom) | (rank > top)
