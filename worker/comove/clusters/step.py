"""One tick of CM-UPALL on arrays, in one call: a call into compiled code costs as much as a small tick."""

import numpy as np

from comove.arrays import Bools, Columns, Floats, Indices, Ints
from comove.clusters.candidates import (
    COUNT,
    FILLED,
    MEMBERS_LEFT,
    NEW,
    SETS_LEFT,
    WORK_LEFT,
    Candidates,
    Room,
    Sets,
    spend,
)
from comove.clusters.extend import HELD, PARTED, extend
from comove.clusters.maximal import keep_maximal
from comove.clusters.search import search
from comove.kernel import kernel

Births = tuple[Ints, Columns, Ints]
Losses = tuple[Ints, Ints, Columns, Ints, Ints]


@kernel
def step(
    sets: Sets,
    members: Columns,
    recent: Indices,
    reported: Floats,
    tick: int,
    rules: tuple[int, int, int, int, int],
    room: Room,
) -> tuple[Sets, Columns, Births, Losses] | None:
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
    losses = _losses(sets, members, fates, left, reported, successors)
    return successors, their_members, _births(successors, their_members), losses


@kernel
def _births(sets: Sets, members: Columns) -> Births:
    """The new sets' starts, their members end to end, and the bounds between those."""
    starts, bounds = np.empty(len(sets), np.int64), np.zeros(len(sets) + 1, np.int64)
    columns = np.empty(len(members), np.uint32)
    births = count = 0
    for row in range(len(sets)):
        if sets[row]["parent"] == NEW:
            for stream in members[sets[row]["lo"] : sets[row]["hi"]]:
                columns[count] = stream
                count += 1
            starts[births], bounds[births + 1] = sets[row]["start"], count
            births += 1
    return starts[:births], columns[:count], bounds[: births + 1]


@kernel
def _losses(
    sets: Sets, members: Columns, fates: Indices, left: Bools, reported: Floats, successors: Sets
) -> Losses:
    """The rows that ended, their reasons, their leavers with the bounds between, and the rows subsumed."""
    goes_on = np.zeros(len(sets), np.bool_)
    for row in range(len(successors)):
        if successors[row]["parent"] != NEW:
            goes_on[successors[row]["parent"]] = True
    ended, reasons = np.empty(len(sets), np.int64), np.empty(len(sets), np.int64)
    leavers, bounds = np.empty(len(members), np.uint32), np.zeros(len(sets) + 1, np.int64)
    subsumed = np.empty(len(sets), np.int64)
    endings = leavings = subsumptions = 0
    for row in range(len(sets)):
        if fates[row] == HELD:
            subsumed[subsumptions] = row
            subsumptions += not goes_on[row]
            continue
        silent = False
        for at in range(sets[row]["lo"], sets[row]["hi"]):
            silent |= np.isnan(reported[members[at]])
            leavers[leavings] = members[at]
            leavings += left[at]
        ended[endings], reasons[endings] = row, 0 if fates[row] == PARTED else 1 if silent else 2
        endings += 1
        bounds[endings] = leavings
    return (
        ended[:endings],
        reasons[:endings],
        leavers[:leavings],
        bounds[: endings + 1],
        subsumed[:subsumptions],
    )
