"""The clusters that reach the latest tick, as arrays, and the three steps that carry them to the next."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from comove.arrays import AnyArray, Bools, Columns, Floats, Indices, Ints
from comove.clusters.candidates import NEW, SET, Sets, empty_candidates, limit_passed
from comove.clusters.deltas import EndReason, Stream
from comove.clusters.extend import HELD, PARTED, extend
from comove.clusters.maximal import keep_maximal
from comove.clusters.ranks import MISSING, rank_slice
from comove.clusters.roster import ABSENT, move_columns
from comove.clusters.rules import ClusterRules
from comove.clusters.search import search
from comove.kernel import kernel

_REASONS: tuple[EndReason, ...] = ("parted", "missing", "filtered")


class Refused(Exception):
    """The tick passes the limit that `args[0]` names."""


class Step(NamedTuple):
    """What a tick does to the growing clusters. Rows are those of the tick before."""

    sets: Sets
    members: Columns
    parents: list[int]  # for each cluster that grows now, its row or NEW
    born: list[tuple[int, tuple[Stream, ...]]]  # the first tick and the streams of each NEW one
    ended: list[tuple[int, int, EndReason, tuple[Stream, ...]]]  # row, cover, reason, who left
    subsumed: list[int]  # rows that held, but are no longer maximal


class Growth:
    def __init__(self, rules: ClusterRules) -> None:
        self.sets: Sets = np.empty(0, SET)
        self.members: Columns = np.empty(0, np.uint32)
        self._rules = rules
        self._recent: Indices = np.empty((rules.min_ticks, 3, 0), np.int32)  # a ring of ranked slices

    def move(self, moved: Indices) -> None:
        """Follow the roster. Columns keep their order, so members stay sorted."""
        new_column = np.empty(self._recent.shape[2], np.uint32)
        new_column[moved[moved != ABSENT]] = np.flatnonzero(moved != ABSENT)
        self.members = new_column[self.members]
        self._recent = move_columns(self._recent, moved, MISSING)

    def take_slice(self, values: Floats, tick: int) -> None:
        rank_slice(values, self._rules.alpha, self._recent[tick % self._rules.min_ticks])

    def step(self, tick: int, reported: Floats, names: AnyArray, max_work: int) -> Step:
        """Work out what the slice last taken changes. That counts once it is passed to `accept`."""
        rules = self._rules
        found = empty_candidates(rules, max_work)
        ranked = self._recent[tick % rules.min_ticks]
        fates, left = extend(self.sets, self.members, ranked, rules.min_streams, found)
        search(self._recent, rules.min_streams, tick - rules.min_ticks + 1, found)
        sets, members = keep_maximal(found, len(names), tick - rules.window + 1)
        if limit := limit_passed(found):
            raise Refused(limit)

        parents = sets["parent"].tolist()
        if parents == list(range(len(fates))):
            return Step(sets, members, parents, [], [], [])
        new = sets[sets["parent"] == NEW]
        born = zip(new["start"].tolist(), _named(names, *_members_of(new, members)), strict=True)
        rows, reasons, leavers, bounds, subsumed = _losses(
            self.sets, self.members, fates, left, reported, sets
        )
        covers, why = self.sets["cover"][rows].tolist(), map(_REASONS.__getitem__, reasons.tolist())
        ended = zip(rows.tolist(), covers, why, _named(names, leavers, bounds), strict=True)
        return Step(sets, members, parents, list(born), list(ended), subsumed.tolist())

    def blank(self, tick: int) -> None:
        self._recent[tick % self._rules.min_ticks] = MISSING

    def refuse(self, tick: int) -> Step:
        """The step of a tick at which every stream counts as missing."""
        self.blank(tick)
        covers = enumerate(self.sets["cover"].tolist())
        return Step(
            self.sets[:0], self.members[:0], [], [], [(row, c, "missing", ()) for row, c in covers], []
        )

    def accept(self, step: Step) -> None:
        self.sets, self.members = step.sets, step.members

    def restore(self, starts: list[int], covers: list[int], sizes: list[int], members: Columns) -> None:
        self.sets, self.members = np.zeros(len(sizes), SET), members
        self.sets["start"], self.sets["cover"], self.sets["hi"] = starts, covers, np.cumsum(sizes)
        self.sets["lo"] = self.sets["hi"] - sizes


def _named(names: AnyArray, columns: Columns, bounds: Ints) -> list[tuple[Stream, ...]]:
    flat = tuple(names.take(columns).tolist())
    return [flat[lo:hi] for lo, hi in pairwise(bounds.tolist())]


@kernel
def _members_of(sets: Sets, members: Columns) -> tuple[Columns, Ints]:
    """The sets' members, end to end, and the bounds between them."""
    columns, bounds = np.empty(len(members), np.uint32), np.zeros(len(sets) + 1, np.int64)
    count = 0
    for row in range(len(sets)):
        for stream in members[sets[row]["lo"] : sets[row]["hi"]]:
            columns[count] = stream
            count += 1
        bounds[row + 1] = count
    return columns[:count], bounds


@kernel
def _losses(
    sets: Sets, members: Columns, fates: Indices, left: Bools, reported: Floats, successors: Sets
) -> tuple[Ints, Ints, Columns, Ints, Ints]:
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
