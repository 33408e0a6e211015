"""The sets of streams that a tick turns up, and the limits on finding them."""

import threading
from typing import NamedTuple

import numpy as np

from comove.arrays import AnyArray, Columns, Ints
from comove.clusters.rules import ClusterRules
from comove.kernel import kernel

SET = np.dtype(
    [
        ("lo", np.int64),  # its streams are members[lo:hi], in rising order
        ("hi", np.int64),
        ("start", np.int64),  # its first tick
        ("cover", np.int64),  # the earliest start of a set that contains it
        ("parent", np.int64),  # its row a tick ago, if it is the same cluster
    ]
)
Sets = AnyArray
NEW = -1  # the parent of a set that was no cluster a tick ago
UNCOVERED = 1 << 62

# The places in `Candidates.tally`. A `_LEFT` that falls below zero refuses the tick.
COUNT, FILLED, SETS_LEFT, MEMBERS_LEFT, WORK_LEFT = range(5)
_CANDIDATES_PER_CLUSTER = 10  # room for the sets that turn out not to be maximal
_scratch = threading.local()


class Candidates(NamedTuple):
    sets: Sets
    members: Columns
    tally: Ints


def empty_candidates(rules: ClusterRules, max_work: int) -> Candidates:
    """This thread's buffers, emptied. They span the limits, but only the pages in use take memory."""
    sets, members = _CANDIDATES_PER_CLUSTER * rules.max_clusters, rules.max_members
    found: Candidates | None = getattr(_scratch, "found", None)
    if found is None or len(found.sets) < sets or len(found.members) < members:
        found = Candidates(np.empty(sets, SET), np.empty(members, np.uint32), np.empty(5, np.int64))
        _scratch.found = found
    found.tally[:] = 0, 0, sets, members, max_work
    return found


def limit_passed(found: Candidates) -> str | None:
    """The setting whose limit was passed, if any. Then the buffers, now well filled, are given back."""
    left = found.tally.tolist()[SETS_LEFT:]
    if min(left) >= 0:
        return None
    _scratch.found = None
    return ("max_clusters", "max_members", "max_work")[left.index(min(left))]


@kernel
def spend(tally: Ints, work: int) -> bool:
    """Count work, and tell whether the tick is still within all its limits."""
    tally[WORK_LEFT] -= work
    return bool(min(tally[SETS_LEFT], tally[MEMBERS_LEFT], tally[WORK_LEFT]) >= 0)


@kernel
def add(found: Candidates, streams: Columns, size: int, start: int, parent: int) -> None:
    """Note the first `size` of `streams` as a candidate, if the limits allow."""
    tally = found.tally
    tally[SETS_LEFT] -= 1
    tally[MEMBERS_LEFT] -= size
    if spend(tally, size):
        lo, row = tally[FILLED], found.sets[tally[COUNT]]
        row["lo"], row["hi"], row["start"], row["parent"] = lo, lo + size, start, parent
        row["cover"] = UNCOVERED
        for i in range(size):
            found.members[lo + i] = streams[i]
        tally[COUNT] += 1
        tally[FILLED] += size
