"""Step two of a tick: find the sets that are within alpha throughout the last `min_ticks` ticks.

The paper joins candidates level by level, which visits every subset of a cluster. This sieve applies its
pruning to whole sets instead: it splits the streams by bucket, tick after tick, and drops each part that
has fewer than `min_streams`. Every cluster lies whole in some part that is left.
"""

import numpy as np

from comove.arrays import Columns, Indices, Ints
from comove.clusters.candidates import Candidates, spend
from comove.clusters.cliques import add_cliques
from comove.clusters.graph import MEMO_ROWS, connect, merge_twins
from comove.clusters.ranks import BUCKET, MISSING
from comove.kernel import kernel

_DEEP, _SMALL = 10, 64  # splits and streams: such a part would only fall into many near copies
_LARGE = 256  # streams, among which it pays to look for twins


@kernel
def search(recent: Indices, min_streams: int, start: int, found: Candidates) -> None:
    """Add every maximal set of the ranked slices in `recent`, and some of their subsets, to `found`."""
    ticks, _, streams = recent.shape
    order, tally = _far_apart_first(ticks, start), found.tally
    # Depth first, so only the children of one part at each depth wait. A stream is in two at most.
    waiting = np.empty((2 * ticks + 1) * streams + 2, np.uint32)
    parts = np.empty((2 * ticks * streams // min_streams + 1, 3), np.int64)  # from, to, depth
    counts, places = np.zeros(2 * streams + 4, np.int32), np.zeros(streams + 2, np.int64)
    scratch = np.empty((3, streams + MEMO_ROWS), np.int32)
    graph, own_vertex = (
        np.empty((_LARGE + 1 + MEMO_ROWS, _LARGE // 64), np.uint64),
        np.empty(_LARGE, np.int32),
    )
    for i in range(min(_LARGE, streams)):
        own_vertex[i] = i

    count = 1
    for stream in range(streams):
        waiting[count] = stream
        count += recent[order[0], BUCKET, stream] != MISSING
    parts[0, 0], parts[0, 1], parts[0, 2] = 1, count, 0
    top = int(count > min_streams)
    while top:
        top -= 1
        part, depth = waiting[parts[top, 0] : parts[top, 1]], parts[top, 2]
        if depth < ticks and (depth < _DEEP or len(part) > _SMALL):
            if not spend(tally, 4 * len(part)):
                return
            top = _split(
                waiting, parts, top, recent[order[depth], BUCKET], min_streams, counts, places, scratch
            )
            continue

        vertices, vertex_of, rows = part, own_vertex, graph
        if len(part) > _LARGE:
            vertices, vertex_of = merge_twins(part, recent, scratch)
        size = len(vertices)
        if not spend(tally, ticks * (len(part) + size * size // 8) + size * size // 2):
            return
        if size > _LARGE:
            rows = np.empty((size + 1 + MEMO_ROWS, (size + 63) >> 6), np.uint64)
        if connect(vertices, recent, order, max(1, min_streams - (len(part) - size)), rows, scratch):
            add_cliques(rows, size, part, vertex_of, min_streams, start, found)


@kernel
def _split(
    waiting: Columns,
    parts: Ints,
    top: int,
    codes: Indices,
    min_streams: int,
    counts: Indices,
    places: Ints,
    scratch: Indices,
) -> int:
    """Replace `parts[top]` by its parts at one tick, and return the new top. `counts` and `places` stay 0."""
    lo, hi, depth = parts[top, 0], parts[top, 1], parts[top, 2]

    # Count each bucket's streams, those near the bucket below apart. Missing ones are in bucket 0.
    buckets = 0
    for i in range(hi - lo):
        code = scratch[0, i] = codes[waiting[np.uint64(lo + i)]]
        scratch[1, np.uint32(buckets)] = code >> 1
        buckets += counts[np.uint32(code)] + counts[np.uint32(code ^ 1)] == 0
        counts[np.uint32(code)] += 1

    # A bucket's part is its streams, and those of the bucket above that are near it.
    end = hi
    for i in range(buckets):
        bucket = scratch[1, i]
        far, near, guests = counts[2 * bucket], counts[2 * bucket + 1], counts[2 * bucket + 3]
        if bucket and far + near + guests >= min_streams:
            inside_part_below = far + guests == 0 and counts[2 * bucket - 2] + counts[2 * bucket - 1] > 0
            if not inside_part_below:
                places[bucket] = parts[top, 0] = end
                end += far + near + guests
                parts[top, 1], parts[top, 2] = end, depth + 1
                top += 1

    # Place 0 takes the streams of the parts that were dropped, which saves a branch.
    for i in range(hi - lo if end > hi else 0):
        stream, code = waiting[np.uint64(lo + i)], scratch[0, i]
        for bucket in (code >> 1, ((code >> 1) - 1) * (code & 1)):
            place = places[np.uint32(bucket)]
            waiting[np.uint64(place)] = stream
            places[np.uint32(bucket)] = place + (place != 0)
    for i in range(buckets):
        counts[2 * scratch[1, i]] = counts[2 * scratch[1, i] + 1] = places[scratch[1, i]] = 0
    return top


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
