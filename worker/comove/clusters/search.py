"""Step two of a tick: find the sets that are within alpha throughout the last `min_ticks` ticks.

The paper joins candidates level by level, which visits every subset of a cluster. This sieve applies its
pruning to whole sets instead: it splits the streams by bucket, tick after tick, and drops each part that
has fewer than `min_streams`. Every cluster lies whole in some part that is left.
"""

import numpy as np

from comove.arrays import Indices
from comove.clusters.candidates import Candidates, spend
from comove.clusters.cliques import add_cliques
from comove.clusters.ranks import BUCKET, MISSING
from comove.kernel import kernel


@kernel
def search(recent: Indices, min_streams: int, start: int, found: Candidates) -> None:
    """Add every maximal set of the ranked slices in `recent`, and some of their subsets, to `found`."""
    ticks, _, streams = recent.shape
    order = _far_apart_first(ticks, start)
    # Depth first, so only the children of one part at each depth wait. A stream is in two at most.
    waiting = np.empty((2 * ticks + 1) * streams + 2, np.uint32)
    parts = np.empty((2 * ticks * streams // min_streams + 1, 3), np.int64)  # from, to, depth
    counts = np.zeros(2 * streams + 4, np.int32)
    places = np.zeros(streams + 2, np.int64)
    touched = np.empty(streams + 1, np.int32)

    count = 1
    for stream in range(streams):
        waiting[count] = stream
        count += recent[order[0], BUCKET, stream] != MISSING
    parts[0, 0], parts[0, 1], parts[0, 2] = 1, count, 0
    top = 1
    while top:
        top -= 1
        lo, hi, depth = parts[top, 0], parts[top, 1], parts[top, 2]
        if not spend(found.tally, 4 * (hi - lo)):
            return
        if depth == ticks:
            add_cliques(waiting[lo:hi], recent, min_streams, start, found)
            continue

        # Count each bucket's streams, those near the bucket below apart. Missing ones land in bucket 0.
        tick, distinct = order[depth], 0
        for stream in waiting[lo:hi]:
            code = recent[tick, BUCKET, stream]
            touched[np.uint32(distinct)] = code >> 1
            distinct += counts[np.uint32(code)] + counts[np.uint32(code ^ 1)] == 0
            counts[np.uint32(code)] += 1

        # A bucket's part is its streams, and those of the bucket above that are near it.
        end = hi
        for bucket in touched[:distinct]:
            far, near, guests = counts[2 * bucket], counts[2 * bucket + 1], counts[2 * bucket + 3]
            size = far + near + guests
            if bucket and size >= min_streams:
                inside_part_below = far + guests == 0 and counts[2 * bucket - 2] + counts[2 * bucket - 1] > 0
                if not inside_part_below:
                    places[bucket] = end
                    parts[top, 0], parts[top, 1], parts[top, 2] = end, end + size, depth + 1
                    top, end = top + 1, end + size

        # Place 0 takes the streams of the parts that were dropped, which saves a branch.
        for stream in waiting[lo : hi if end > hi else lo]:
            code = recent[tick, BUCKET, stream]
            for bucket in (code >> 1, ((code >> 1) - 1) * (code & 1)):
                place = places[np.uint32(bucket)]
                waiting[np.uint64(place)] = stream
                places[np.uint32(bucket)] = place + (place != 0)
        for bucket in touched[:distinct]:
            counts[2 * bucket] = counts[2 * bucket + 1] = places[bucket] = 0


@kernel
def _far_apart_first(ticks: int, start: int) -> Indices:
    """The rows of the ring: newest, oldest, middle and so on, as distant ticks split a part best."""
    order = np.empty(ticks, np.int32)
    order[0], count, stride = (start + ticks - 1) % ticks, 1, 1
    while stride < ticks:
        stride *= 2
    first = 0
    while count < ticks:
        for age in range(first, ticks - 1, stride):
            order[count] = (start + age) % ticks
            count += 1
        stride = first if first else stride
        first = stride // 2
    return order
