"""Step three of a tick: keep the candidates that no equally old or older one contains."""

import numpy as np

from comove.arrays import Bits, Columns, Indices
from comove.clusters.candidates import COUNT, NEW, UNCOVERED, Candidates, Sets, spend
from comove.kernel import kernel

_END = -1
_REPEATED = -(1 << 62)  # the cover of a set that equals an earlier one


@kernel
def keep_maximal(found: Candidates, streams: int, first: int) -> tuple[Sets, Columns]:
    """The clusters that grow at this tick, by start and then by streams. `first` is the window's first tick.

    `found` must be in order of start.
    """
    sets = found.sets[: found.tally[COUNT]]
    _find_covers(sets, found, streams)
    kept = np.empty(len(sets), np.int32)
    count = size = 0
    for row in range(len(sets)):
        if sets[row]["cover"] > max(sets[row]["start"], first):
            if sets[row]["parent"] == NEW:
                sets[row]["start"] = max(sets[row]["start"], first)
            kept[count] = row
            count, size = count + 1, size + sets[row]["hi"] - sets[row]["lo"]

    order = _sorted_rows(kept[:count], sets, found.members)
    clusters, members = np.empty(count, sets.dtype), np.empty(size, np.uint32)
    filled = 0
    for row in range(count):
        clusters[row] = sets[order[row]]
        lo, hi = clusters[row]["lo"], clusters[row]["hi"]
        source, target = found.members[lo:hi], members[filled:]
        for i in range(hi - lo):
            target[i] = source[i]
        clusters[row]["lo"], clusters[row]["hi"] = filled, filled + hi - lo
        filled += hi - lo
    return clusters, members


@kernel
def _find_covers(sets: Sets, found: Candidates, streams: int) -> None:
    """Set each candidate's `cover`.

    A set waits in the list of its rarest member. Sets then visit their members' lists, oldest first, so the
    first one found to contain another gives its cover.
    """
    members = found.members
    heads, links, signatures = _list_by_rarest_member(sets, members, streams)
    marks = np.full(streams, _END, np.int32)
    for outer in range(len(sets)):
        lo, hi = sets[outer]["lo"], sets[outer]["hi"]
        for stream in members[lo:hi]:
            marks[stream] = outer
        work = hi - lo
        for stream in members[lo:hi]:
            before, inner = _END, heads[stream]
            while inner != _END:
                work += 1
                if signatures[inner] & ~signatures[outer] == 0:
                    at, stop = sets[inner]["lo"], sets[inner]["hi"]
                    smaller = stop - at < hi - lo
                    if smaller or (stop - at == hi - lo and outer < inner):
                        while at < stop and marks[members[np.uint64(at)]] == outer:
                            at += 1
                        work += at - sets[inner]["lo"]
                        if at == stop:
                            sets[inner]["cover"] = sets[outer]["start"] if smaller else _REPEATED
                if sets[inner]["cover"] == UNCOVERED:
                    before = inner
                elif before == _END:
                    heads[stream] = links[inner]
                else:
                    links[before] = links[inner]
                inner = links[inner]
        if not spend(found.tally, work):
            return


@kernel
def _list_by_rarest_member(sets: Sets, members: Columns, streams: int) -> tuple[Indices, Indices, Bits]:
    """Linked lists of sets by stream, and each set's signature: a subset's bits are among its superset's."""
    sets_with = np.zeros(streams, np.int32)
    bit_of = np.empty(streams, np.uint8)
    seen = 0
    for stream in members[: sets[-1]["hi"] if len(sets) else 0]:
        if not sets_with[stream]:
            bit_of[stream], seen = seen & 63, seen + 1
        sets_with[stream] += 1

    heads, links = np.full(streams, _END, np.int32), np.empty(len(sets), np.int32)
    signatures = np.empty(len(sets), np.uint64)
    for row in range(len(sets)):
        rarest, fewest, signature = 0, len(sets) + 1, np.uint64(0)
        for stream in members[sets[row]["lo"] : sets[row]["hi"]]:
            signature |= np.uint64(1) << bit_of[stream]
            if sets_with[stream] < fewest:
                rarest, fewest = stream, sets_with[stream]
        links[row], heads[rarest], signatures[row] = heads[rarest], row, signature
    return heads, links, signatures


@kernel
def _sorted_rows(rows: Indices, sets: Sets, members: Columns) -> Indices:
    """A merge sort, so that the order of deltas owes nothing to the order of the search."""
    merged, width = np.empty_like(rows), 1
    while width < len(rows):
        for lo in range(0, len(rows), 2 * width):
            middle, hi = min(lo + width, len(rows)), min(lo + 2 * width, len(rows))
            a, b = lo, middle
            for at in range(lo, hi):
                if b == hi or (a < middle and _precedes(sets[rows[a]], sets[rows[b]], members)):
                    merged[at], a = rows[a], a + 1
                else:
                    merged[at], b = rows[b], b + 1
        rows, merged, width = merged, rows, 2 * width
    return rows


@kernel
def _precedes(a: np.void, b: np.void, members: Columns) -> bool:
    """Two maximal sets of one start differ in some stream before either runs out."""
    if a["start"] != b["start"]:
        return bool(a["start"] < b["start"])
    i = 0
    while i + 1 < min(a["hi"] - a["lo"], b["hi"] - b["lo"]) and members[a["lo"] + i] == members[b["lo"] + i]:
        i += 1
    return bool(members[a["lo"] + i] < members[b["lo"] + i])
