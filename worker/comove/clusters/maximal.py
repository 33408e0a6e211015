"""Keep the candidates that are maximal (Definition 3): those that no equally old or older one contains.

All candidates end at the latest tick, so that one test covers both parts of the definition. Age is counted
inside the window, so a set stops being maximal when the window's edge reaches the start of a superset. The
paper leaves that case open. For it, each set that is kept notes the start of its oldest superset.

Supersets are looked for in batches of candidates, oldest first. `holders`, of the shape (streams, _WORDS),
has a bit for each set of the batch that contains the stream, so the bits that all of a set's members share
are its supersets. A set with none in the first batch waits in the list of its rarest member, and is tested
only against the batches in which that stream occurs.
"""

import numpy as np

from comove.arrays import Bits, Columns, Indices
from comove.clusters.bitsets import ALL, ONE, lowest_bit
from comove.clusters.candidates import NEW, NO_SUPERSET, SET, Candidates, Sets, spend, within_limits
from comove.clusters.scratch import Scratch, empty, zeros
from comove.jit import subkernel

_END = -1  # of a linked list
_WORDS = 4
_BATCH = 64 * _WORDS  # candidates


@subkernel
def keep_maximal(found: Candidates, streams: int, first: int, scratch: Scratch) -> tuple[Sets, Columns]:
    """The maximal sets of `found` and their members, ordered by start and then by streams.

    `found` must be in order of start. `streams` counts the columns, and `first` is the window's first tick.
    """
    sets = found.sets[: found.counters[0]["sets"]]
    _find_supersets(sets, found, streams, scratch)
    if not within_limits(found.counters):
        sets = sets[:0]
    kept = empty(scratch, len(sets), np.int32)
    count = size = 0
    for row in range(len(sets)):
        if sets[row]["superset_start"] > max(sets[row]["start"], first):
            if sets[row]["parent"] == NEW:
                sets[row]["start"] = max(sets[row]["start"], first)
            kept[count] = row
            count, size = count + 1, size + sets[row]["hi"] - sets[row]["lo"]

    _sort_rows(kept[:count], sets, found.members, scratch)
    clusters, members = empty(scratch, count, SET), empty(scratch, size, np.uint32)
    filled = 0
    for row in range(count):
        clusters[row] = sets[kept[row]]
        lo, hi = clusters[row]["lo"], clusters[row]["hi"]
        source, target = found.members[lo:hi], members[filled:]
        for i in range(hi - lo):
            target[i] = source[i]
        clusters[row]["lo"], clusters[row]["hi"] = filled, filled + hi - lo
        filled += hi - lo
    return clusters, members


@subkernel
def _find_supersets(sets: Sets, found: Candidates, streams: int, scratch: Scratch) -> None:
    """Set each candidate's `superset_start`. They must be in order of start."""
    if len(sets) < 2:
        return
    members, holders = found.members, zeros(scratch, (streams, _WORDS), np.uint64)
    _flip(sets[:_BATCH], members, holders)
    for row in range(len(sets)):
        spend(found.counters, _test(sets, row, members, holders, 0))
    if len(sets) <= _BATCH:
        return

    heads, links = _list_by_rarest_member(sets, members, streams, scratch)
    turns = zeros(scratch, streams, np.int32)  # the batch that each list was last tested against
    for first in range(_BATCH, len(sets), _BATCH):
        batch = sets[first : first + _BATCH]
        _flip(sets[first - _BATCH : first], members, holders)
        _flip(batch, members, holders)
        for stream in members[batch[0]["lo"] : batch[-1]["hi"]]:
            if turns[stream] < first:
                turns[stream] = first
                if not spend(found.counters, _test_list(heads, links, stream, sets, members, holders, first)):
                    return


@subkernel
def _flip(batch: Sets, members: Columns, holders: Bits) -> None:
    """Set the batch's bits, or clear them again."""
    for row in range(len(batch)):
        word, bit = row >> 6, ONE << np.uint64(row & 63)
        for at in range(np.uint64(batch[row]["lo"]), np.uint64(batch[row]["hi"])):
            holders[members[at], word] ^= bit


@subkernel
def _list_by_rarest_member(
    sets: Sets, members: Columns, streams: int, scratch: Scratch
) -> tuple[Indices, Indices]:
    """Linked lists of the sets with no superset yet: each stream's first set, and each set's next."""
    sets_with = zeros(scratch, streams, np.int32)
    for stream in members[: sets[-1]["hi"]]:
        sets_with[stream] += 1
    heads, links = empty(scratch, streams, np.int32), empty(scratch, len(sets), np.int32)
    heads.fill(_END)
    for row in range(len(sets)):
        if sets[row]["superset_start"] == NO_SUPERSET:
            least = np.int64(
                1 << 62
            )  # compared as one number: a count in the high half, its stream in the low
            for stream in members[sets[row]["lo"] : sets[row]["hi"]]:
                least = np.minimum(least, np.int64(sets_with[stream]) << 32 | np.int64(stream))
            links[row], heads[np.uint32(least)] = heads[np.uint32(least)], row
    return heads, links


@subkernel
def _test_list(
    heads: Indices, links: Indices, stream: np.uint32, sets: Sets, members: Columns, holders: Bits, first: int
) -> int:
    """Test each set in a stream's list, and unlink those that have a superset. Returns the work done."""
    before, row, work = _END, int(np.int64(heads[stream])), 0
    while row != _END:
        work += _test(sets, row, members, holders, first)
        if sets[row]["superset_start"] == NO_SUPERSET:
            before = row
        elif before == _END:
            heads[stream] = links[row]
        else:
            links[before] = links[row]
        row = links[row]
    return work


@subkernel
def _test(sets: Sets, row: int, members: Columns, holders: Bits, first: int) -> int:
    """Look for a superset of `sets[row]` in the batch that begins at row `first`. Returns the work done.

    An equal set counts if its row is earlier, so that only the oldest copy of a set is kept.
    """
    lo, hi, work = sets[row]["lo"], sets[row]["hi"], _WORDS
    a = b = c = d = ALL
    for at in range(lo, hi):
        own = holders[members[np.uint64(at)]]
        a, b, c, d, work = a & own[0], b & own[1], c & own[2], d & own[3], work + 1
        if not a | b | c | d:
            return work
    for word, rest in enumerate((a, b, c, d)):
        while rest:
            outer = first + 64 * word + lowest_bit(rest)
            rest, work = rest & (rest - ONE), work + 1
            if outer < row or sets[outer]["hi"] - sets[outer]["lo"] > hi - lo:
                sets[row]["superset_start"] = sets[outer]["start"]
                return work
    return work


@subkernel
def _sort_rows(rows: Indices, sets: Sets, members: Columns, scratch: Scratch) -> None:
    """A merge sort, so that the order of deltas owes nothing to the order of the search."""
    merged, width = empty(scratch, len(rows), np.int32), 1
    while width < len(rows):
        for lo in range(0, len(rows), 2 * width):
            middle, hi = min(lo + width, len(rows)), min(lo + 2 * width, len(rows))
            a, b = lo, middle
            for at in range(lo, hi):
                if b == hi or (a < middle and _precedes(sets[rows[a]], sets[rows[b]], members)):
                    merged[at], a = rows[a], a + 1
                else:
                    merged[at], b = rows[b], b + 1
        for at in range(len(rows)):
            rows[at] = merged[at]
        width *= 2


@subkernel
def _precedes(a: np.void, b: np.void, members: Columns) -> bool:
    """Two maximal sets of one start differ in some stream before either runs out."""
    if a["start"] != b["start"]:
        return bool(a["start"] < b["start"])
    i = 0
    while i + 1 < min(a["hi"] - a["lo"], b["hi"] - b["lo"]) and members[a["lo"] + i] == members[b["lo"] + i]:
        i += 1
    return bool(members[a["lo"] + i] < members[b["lo"] + i])
