"""Step three of a tick: keep the candidates that no equally old or older one contains."""

import numpy as np

from comove.arrays import Columns, Indices
from comove.clusters.candidates import COUNT, NEW, Candidates, Sets, spend
from comove.clusters.covers import find_covers
from comove.kernel import kernel, subkernel


@kernel
def keep_maximal(found: Candidates, streams: int, first: int) -> tuple[Sets, Columns]:
    """The clusters that grow at this tick, by start and then by streams. `first` is the window's first tick.

    `found` must be in order of start.
    """
    sets = found.sets[: found.tally[COUNT]]
    find_covers(sets, found, streams)
    if not spend(found.tally, 0):
        sets = sets[:0]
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


@subkernel
def _precedes(a: np.void, b: np.void, members: Columns) -> bool:
    """Two maximal sets of one start differ in some stream before either runs out."""
    if a["start"] != b["start"]:
        return bool(a["start"] < b["start"])
    i = 0
    while i + 1 < min(a["hi"] - a["lo"], b["hi"] - b["lo"]) and members[a["lo"] + i] == members[b["lo"] + i]:
        i += 1
    return bool(members[a["lo"] + i] < members[b["lo"] + i])
