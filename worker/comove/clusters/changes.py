"""How the clusters that grow now differ from those of a tick ago, as tables for `Growth` to name."""

import numpy as np

from comove.arrays import Bools, Columns, Floats, Indices, Ints
from comove.clusters.candidates import NEW, Sets
from comove.clusters.deltas import EndReason
from comove.clusters.extend import HELD, PARTED
from comove.kernel import kernel

REASONS: tuple[EndReason, ...] = ("parted", "missing", "filtered")


@kernel
def births(sets: Sets, members: Columns) -> tuple[Ints, Columns]:
    """The new sets' rows, starts, and from and to in the second array, which has their streams."""
    table, columns = np.empty((4, len(sets)), np.int64), np.empty(len(members), np.uint32)
    count = filled = 0
    for row in range(len(sets)):
        if sets[row]["parent"] == NEW:
            table[0, count], table[1, count], table[2, count] = row, sets[row]["start"], filled
            for stream in members[sets[row]["lo"] : sets[row]["hi"]]:
                columns[np.uint64(filled)] = stream
                filled += 1
            table[3, count] = filled
            count += 1
    return table[:, :count], columns[:filled]


@kernel
def endings(
    sets: Sets, members: Columns, fates: Indices, left: Bools, reported: Floats, window: int, aged_out: int
) -> tuple[Ints, Columns]:
    """The ended sets' rows, reasons, ticks of expiry, and from and to in the array of those who left.

    Whatever contains a set later on was growing beside it, so it is subsumed when the window's edge reaches
    its cover. That is before the tick `aged_out`, at which the others have too few ticks left in the window.
    """
    table, leavers = np.empty((5, len(sets)), np.int64), np.empty(len(members) + 1, np.uint32)
    count = filled = 0
    for row in range(len(sets)):
        if fates[row] != HELD:
            table[0, count], table[3, count], silent = row, filled, False
            for at in range(np.uint64(sets[row]["lo"]), np.uint64(sets[row]["hi"])):
                silent |= np.isnan(reported[members[at]])
                leavers[np.uint64(filled)] = members[at]
                filled += left[at]
            table[1, count] = 0 if fates[row] == PARTED else 1 if silent else 2
            table[2, count], table[4, count] = min(sets[row]["cover"] + window - 1, aged_out), filled
            count += 1
    return table[:, :count], leavers[:filled]


@kernel
def subsumed(fates: Indices, successors: Sets) -> Ints:
    """The rows that held, but are no longer maximal."""
    goes_on, rows = np.zeros(len(fates), np.bool_), np.empty(len(fates), np.int64)
    for row in range(len(successors)):
        if successors[row]["parent"] != NEW:
            goes_on[successors[row]["parent"]] = True
    count = 0
    for row in range(len(fates)):
        rows[count] = row
        count += fates[row] == HELD and not goes_on[row]
    return rows[:count]
