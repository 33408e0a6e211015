"""One tick of CM-UPALL on arrays, in one call: a call into compiled code costs as much as a small tick."""

from comove.arrays import Columns, Floats, Indices, Ints
from comove.clusters.candidates import (
    COUNT,
    FILLED,
    MEMBERS_LEFT,
    SETS_LEFT,
    WORK_LEFT,
    Candidates,
    Room,
    Sets,
    spend,
)
from comove.clusters.changes import births, endings, subsumed
from comove.clusters.extend import extend
from comove.clusters.maximal import keep_maximal
from comove.clusters.search import search
from comove.kernel import kernel

Table = tuple[Ints, Columns]


@kernel
def step(
    sets: Sets,
    members: Columns,
    recent: Indices,
    reported: Floats,
    tick: int,
    rules: tuple[int, int, int, int, int],
    room: Room,
) -> tuple[Sets, Columns, Table, Table, Ints] | None:
    """The clusters that grow now, and how they differ. None if they are the same, or a limit was passed."""
    min_streams, window, most_sets, most_members, most_work = rules
    found = Candidates(room[0], room[1], room[2])
    found.tally[COUNT] = found.tally[FILLED] = 0
    found.tally[SETS_LEFT], found.tally[MEMBERS_LEFT], found.tally[WORK_LEFT] = (
        most_sets,
        most_members,
        most_work,
    )

    fates, left = extend(sets, members, recent[tick % len(recent)], min_streams, found)
    search(recent, min_streams, tick - len(recent) + 1, found)
    successors, their_members = keep_maximal(found, len(reported), tick - window + 1)

    same = len(successors) == len(sets)
    for row in range(len(successors)):
        same &= successors[row]["parent"] == row
    if same or not spend(found.tally, 0):
        return None
    born = births(successors, their_members)
    ended = endings(sets, members, fates, left, reported, window, tick + window - len(recent))
    return successors, their_members, born, ended, subsumed(fates, successors)
