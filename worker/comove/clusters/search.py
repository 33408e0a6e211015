"""Step 2 of CM-UPALL: find the sets that are within alpha throughout the last `min_ticks` ticks.

By Proposition 5 no other ticks need be searched. The paper joins candidates level by level, which visits
every subset of a cluster. We apply its pruning to whole sets instead:

1. Partition refinement splits the streams by bucket, one tick after another, and drops each part that has
   fewer than `min_streams` (Propositions 1 and 3). Every cluster lies whole in some part that is left.
2. A prefilter drops the streams of a small part that have too few neighbours.
3. `cliques` lists the maximal sets of what remains.

Proposition 2 prunes dimensions. It has no use here, as a new cluster needs all of the ticks searched.
"""

from typing import NamedTuple

import numpy as np

from comove.arrays import AnyArray, Bits, Columns, Indices
from comove.clusters.candidates import NEW, Candidates, add, spend, within_limits
from comove.clusters.cliques import GATHERED_ROWS, MEMO_ROWS, add_cliques, build_adjacency, merge_twins
from comove.clusters.ranks import BUCKET, CELL, CELLS_IN_ALPHA, MISSING, within_alpha
from comove.clusters.scratch import Scratch, empty, rewind, zeros
from comove.jit import subkernel

# Which parts are split, and which are prefiltered. These decide the speed, and never the result.
_LARGE = 256  # streams: too many to prefilter all pairs, and enough that it pays to look for twins
_WORTH_A_SPLIT = 1 << 14  # streams times `min_streams` squared: the higher that is, the more a split drops
_CROWD = 128  # if more streams pass the prefilter they are split again, as their graph would be slow to build
_DEEP, _SMALL = 10, 64  # after this many splits, a part this small would only fall into many near copies

# The prefilter packs a stream's cells at up to eight ticks into one key, a byte for each tick. One
# subtraction of two keys then compares all those ticks at once (SWAR: SIMD within a register).
_LANES = 16  # keys that the processor compares in one turn of the loop
_TICKS = 8
_EACH_BYTE = 0x0101010101010101
_CENTRE = np.uint64(
    CELLS_IN_ALPHA * _EACH_BYTE
)  # added to a difference, it puts a neighbour's bytes in 0..30
_TOO_FAR = np.uint64(0b11100000 * _EACH_BYTE)  # the bits that are then clear in every byte

# A part has the streams `waiting[lo:hi]`, and has been split at the first `depth` ticks in `order`.
_PART = np.dtype([("lo", np.int64), ("hi", np.int64), ("depth", np.int64)])


class _Partition(NamedTuple):
    """The stack of parts that wait to be searched, and scratch space for splitting one."""

    parts: AnyArray  # of _PART
    waiting: Columns  # the parts' streams
    counts: Indices  # by bucket code: how many of the streams being split have it, and 0 between splits
    places: Columns  # by bucket number: where in `waiting` the next stream of its part goes
    codes: Columns  # the bucket code of each stream being split
    met: Columns  # the distinct codes among those


@subkernel
def search(recent: Indices, min_streams: int, start: int, found: Candidates, scratch: Scratch) -> None:
    """Add every maximal set of the ranked slices in `recent` to `found`, with `start` as its first tick.

    Some of their subsets may be added too, which `keep_maximal` removes.
    """
    ticks, _, streams = recent.shape
    order, keys = empty(scratch, ticks, np.int32), zeros(scratch, streams, np.uint64)
    _far_apart_first(start, order)
    _add_prefilter_keys(recent, order, keys)
    partition = _new_partition(ticks, streams, min_streams, scratch)
    gathered = empty(scratch, (GATHERED_ROWS, streams + MEMO_ROWS), np.int32)
    own_keys = empty(scratch, min(streams, _LARGE) + _LANES, np.uint64)
    few = min(_LARGE, _WORTH_A_SPLIT // min_streams**2)

    parts, count = partition.parts, _list_complete(recent, partition.waiting, gathered[0])
    parts[0]["lo"], parts[0]["hi"], parts[0]["depth"] = 0, count, 0
    top = int(count >= min_streams)
    while top and within_limits(found.counters):
        top -= 1
        lo, hi, done = parts[top]["lo"], parts[top]["hi"], parts[top]["depth"]
        part = partition.waiting[lo:hi]
        depth = done + _ticks_together(part, recent, order[done:], found)
        if depth == ticks and _ticks_together(part, recent, order[:done], found) == done:
            add(found, part, len(part), start, NEW)
            continue
        if hi - lo <= few or depth == ticks:
            hi = lo + _prune_low_degree(part, keys, min_streams, own_keys, found)
        if depth < ticks and hi - lo > max(min(few, _CROWD), _SMALL * (depth >= _DEEP)):
            spend(found.counters, 4 * (hi - lo))
            top = _split(partition, top, lo, hi, depth, recent[order[depth], BUCKET], min_streams)
        elif hi - lo >= min_streams:
            used = scratch.used
            _finish(part[: hi - lo], recent, order, min_streams, start, found, gathered, scratch)
            rewind(scratch, used)


@subkernel
def _finish(
    part: Columns,
    recent: Indices,
    order: Indices,
    min_streams: int,
    start: int,
    found: Candidates,
    gathered: Indices,
    scratch: Scratch,
) -> None:
    """Add the part's maximal cliques."""
    if len(part) > _LARGE:
        vertices, vertex_of = merge_twins(part, recent, gathered, scratch)
    else:
        vertices, vertex_of = part, empty(scratch, len(part), np.int32)
        for i in range(len(part)):
            vertex_of[i] = i
    size = len(vertices)
    if spend(found.counters, len(recent) * (len(part) + size * size // 8) + size * size // 2):
        graph = empty(scratch, (size + 1 + MEMO_ROWS, (size + 63) >> 6), np.uint64)
        if build_adjacency(
            vertices, recent, order, max(1, min_streams - (len(part) - size)), graph, gathered
        ):
            add_cliques(graph, size, part, vertex_of, min_streams, start, found, scratch)


@subkernel
def _list_complete(recent: Indices, listed: Columns, lowest: Indices) -> int:
    """List the streams that have a value at every tick, and count them."""
    ticks, _, streams = recent.shape
    for stream in range(streams):
        lowest[stream] = recent[0, BUCKET, stream]
    for tick in range(1, ticks):
        for stream in range(streams):
            lowest[stream] = min(lowest[stream], recent[tick, BUCKET, stream])
    count = 0
    for stream in range(streams):
        listed[np.uint64(count)] = stream
        count += lowest[stream] != MISSING
    return count


@subkernel
def _ticks_together(part: Columns, recent: Indices, ticks: Indices, found: Candidates) -> int:
    """At how many of these ticks, from the first on, the whole part is within alpha."""
    count = 0
    while count < len(ticks) and within_alpha(part, recent[ticks[count]]):
        count += 1
    spend(found.counters, count * len(part))
    return count


@subkernel
def _prune_low_degree(part: Columns, keys: Bits, min_streams: int, own_keys: Bits, found: Candidates) -> int:
    """Prefilter a part that is not large, and repeat while that drops a tenth. Returns the streams left."""
    size = len(part)
    while min_streams <= size <= _LARGE:
        spend(found.counters, size + size * size // _LANES)
        before, size = size, _prefilter(part[:size], keys, min_streams, own_keys)
        if 10 * size > 9 * before:
            break
    return size


@subkernel
def _far_apart_first(start: int, order: Indices) -> None:
    """List the rows of `recent`: the newest, oldest, middle and so on: distant ticks split best."""
    ticks = len(order)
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


@subkernel
def _new_partition(ticks: int, streams: int, min_streams: int, scratch: Scratch) -> _Partition:
    """The sizes suffice: one part's children wait at each depth, and a stream is in at most two of them."""
    parts = empty(scratch, 2 * ticks * streams // min_streams + 1, _PART)
    waiting = empty(scratch, (2 * ticks + 2) * streams + 1, np.uint32)
    counts, places = zeros(scratch, 2 * streams + 4, np.int32), empty(scratch, streams + 1, np.uint32)
    return _Partition(
        parts, waiting, counts, places, empty(scratch, streams, np.uint32), empty(scratch, streams, np.uint32)
    )


@subkernel
def _split(
    partition: _Partition, top: int, lo: int, hi: int, depth: int, codes: Indices, min_streams: int
) -> int:
    """Split `waiting[lo:hi]` by one tick's bucket `codes`, push the parts, and return the stack's new top.

    A bucket's part has its own streams and its guests: those of the bucket above, if that one is near.
    """
    parts, waiting, counts, places = partition.parts, partition.waiting, partition.counts, partition.places
    part, end = waiting[lo:hi], hi
    met, first = partition.met[: _count(partition, part, codes)], top
    for code in met:  # the streams of dropped parts go to the far end of `waiting`, which saves a branch
        places[code >> 1] = places[np.uint32((code >> 1) - 1)] = len(waiting) - len(part)
    for code in met:
        guests = counts[np.uint32((code | 1) + 2)]
        size = counts[code] + guests
        if size >= min_streams:
            inside_part_below = code & 1 and not guests and counts[code - 2] + counts[code - 3] > 0
            if not inside_part_below:
                places[code >> 1] = end
                parts[top]["lo"], parts[top]["hi"], parts[top]["depth"] = end, end + size, depth + 1
                top, end = top + 1, end + size
    for code in met:
        counts[code] = 0
    if top > first:
        _scatter(partition, part)
    return top


@subkernel
def _count(partition: _Partition, part: Columns, codes: Indices) -> int:
    """Fill `codes`, `counts` and `met`, and return how many codes were met."""
    count = 0
    for i in range(len(part)):
        code = partition.codes[i] = partition.met[np.uint64(count)] = np.uint32(codes[part[i]])
        before = partition.counts[code]
        partition.counts[code] = before + 1
        count += before == 0
    return count


@subkernel
def _scatter(partition: _Partition, part: Columns) -> None:
    """Append each stream to the one or two parts that it is in. So every part stays in rising order."""
    waiting, places = partition.waiting, partition.places
    for i in range(len(part)):
        stream, code = part[i], partition.codes[i]
        own, below = np.uint32(code >> 1), np.uint32((code >> 1) - 1)
        place = places[own]
        waiting[place], places[own] = stream, place + 1
        if code & 1:
            place = places[below]
            waiting[place], places[below] = stream, place + 1


@subkernel
def _add_prefilter_keys(recent: Indices, order: Indices, keys: Bits) -> None:
    """Each stream's key, from the first ticks in `order`. The first tick has the highest byte."""
    for place in range(min(len(order), _TICKS)):
        cells, shift = recent[order[place], CELL], np.uint64(8 * (_TICKS - 1 - place))
        for stream in range(len(keys)):
            keys[stream] += np.uint64(np.int64(cells[stream])) << shift


@subkernel
def _prefilter(part: Columns, keys: Bits, min_streams: int, own: Bits) -> int:
    """Move the streams that may have enough neighbours to the front of `part`, in order, and count them.

    It drops most streams that have too few, and never one that has enough. `own` is scratch space.
    """
    padded = (len(part) + _LANES - 1) & -_LANES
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
