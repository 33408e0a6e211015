"""Step two of a tick: find the sets that are within alpha throughout the last `min_ticks` ticks.

The paper joins candidates level by level, which visits every subset of a cluster. This sieve applies its
pruning to whole sets instead: it splits the streams by bucket, tick after tick, and drops each part that
has fewer than `min_streams`. Every cluster lies whole in some part that is left. A small part is
screened pair by pair instead, and Bron and Kerbosch's method finishes what remains.
"""

import numpy as np

from comove.arrays import Bits, Columns, Indices
from comove.clusters.candidates import NEW, Candidates, add, spend
from comove.clusters.cliques import add_cliques
from comove.clusters.graph import MEMO_ROWS, connect, merge_twins
from comove.clusters.ranks import BUCKET, MISSING, within_alpha
from comove.clusters.screen import LANES, keys_of, screen
from comove.clusters.sieve import sieve_for, split
from comove.kernel import kernel, subkernel

_LARGE = 256  # streams: too many to screen all their pairs, and enough that it pays to look for twins
_WORTH_A_SPLIT = 1 << 14  # streams times `min_streams` squared, as the higher that is, the more a split drops
_CROWD = 128  # streams that pass the screen: more are split further, as their graph would be slow to make
_DEEP, _SMALL = 10, 64  # splits and streams: such a part would only fall into many near copies


@kernel
def search(recent: Indices, min_streams: int, start: int, found: Candidates) -> None:
    """Add every maximal set of the ranked slices in `recent`, and some of their subsets, to `found`."""
    ticks, _, streams = recent.shape
    order = _far_apart_first(ticks, start)
    sieve, keys = sieve_for(ticks, streams, min_streams), keys_of(recent, order)
    scratch, own_keys = np.empty((3, streams + MEMO_ROWS), np.int32), np.empty(_LARGE + LANES, np.uint64)
    few = min(_LARGE, _WORTH_A_SPLIT // min_streams**2)

    parts, count = sieve.parts, _list_complete(recent, sieve.waiting, scratch[0])
    parts[0, 0], parts[0, 1], parts[0, 2] = 0, count, 0
    top = int(count >= min_streams)
    while top and spend(found.tally, 0):
        top -= 1
        lo, hi, done = parts[top, 0], parts[top, 1], parts[top, 2]
        part = sieve.waiting[lo:hi]
        depth = done + _ticks_together(part, recent, order[done:], found)
        if depth == ticks and _ticks_together(part, recent, order[:done], found) == done:
            add(found, part, len(part), start, NEW)
            continue
        if hi - lo <= few or depth == ticks:
            hi = lo + _peel(part, keys, min_streams, own_keys, found)
        if depth < ticks and hi - lo > max(min(few, _CROWD), _SMALL * (depth >= _DEEP)):
            spend(found.tally, 4 * (hi - lo))
            top = split(sieve, top, lo, hi, depth, recent[order[depth], BUCKET], min_streams)
        elif hi - lo >= min_streams:
            _finish(part[: hi - lo], recent, order, min_streams, start, found, scratch)


@kernel
def _finish(
    part: Columns,
    recent: Indices,
    order: Indices,
    min_streams: int,
    start: int,
    found: Candidates,
    scratch: Indices,
) -> None:
    """Add the part's maximal cliques."""
    if len(part) > _LARGE:
        vertices, vertex_of = merge_twins(part, recent, scratch)
    else:
        vertices, vertex_of = part, np.empty(len(part), np.int32)
        for i in range(len(part)):
            vertex_of[i] = i
    size = len(vertices)
    if spend(found.tally, len(recent) * (len(part) + size * size // 8) + size * size // 2):
        graph = np.empty((size + 1 + MEMO_ROWS, (size + 63) >> 6), np.uint64)
        if connect(vertices, recent, order, max(1, min_streams - (len(part) - size)), graph, scratch):
            add_cliques(graph, size, part, vertex_of, min_streams, start, found)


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
    spend(found.tally, count * len(part))
    return count


@subkernel
def _peel(part: Columns, keys: Bits, min_streams: int, own_keys: Bits, found: Candidates) -> int:
    """Screen a part that is not large, again while that drops a tenth, and return how many are left."""
    size = len(part)
    while min_streams <= size <= _LARGE:
        spend(found.tally, size + size * size // LANES)
        before, size = size, screen(part[:size], keys, min_streams, own_keys)
        if 10 * size > 9 * before:
            break
    return size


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
