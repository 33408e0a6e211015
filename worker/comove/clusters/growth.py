"""The clusters that reach the latest tick, as arrays."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct

from comove.arrays import AnyArray, Columns, Floats, Indices, Ints
from comove.clusters.candidates import SET, Sets, limit_passed, room_for
from comove.clusters.deltas import EndReason, Stream
from comove.clusters.ranks import MISSING, rank_slice
from comove.clusters.roster import ABSENT, move_columns
from comove.clusters.rules import ClusterRules
from comove.clusters.step import step

_SPARE_SETS = 1_000_000  # room for the sets that turn out not to be maximal
_REASONS: tuple[EndReason, ...] = ("parted", "missing", "filtered")


class Refused(Exception):
    """The tick passes the limit that `args[0]` names."""


class Step(Struct, gc=False):
    """What a tick does to the growing clusters. Rows are those of the tick before."""

    sets: Sets
    members: Columns
    parents: Sequence[int]  # for each cluster that grows now, its row or NEW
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
        own, most_sets = self._rules, self._rules.max_clusters + _SPARE_SETS
        room = room_for(most_sets, own.max_members)
        rules = own.min_streams, own.window, most_sets, own.max_members, max_work
        changes = step(self.sets, self.members, self._recent, reported, tick, rules, room)
        if changes is None:
            if limit := limit_passed(room):
                raise Refused(limit)
            return Step(self.sets, self.members, range(len(self.sets)), [], [], [])
        sets, members, (starts, born, born_bounds), (rows, reasons, left, left_bounds, subsumed) = changes
        covers, why = self.sets["cover"][rows].tolist(), map(_REASONS.__getitem__, reasons.tolist())
        return Step(
            sets,
            members,
            sets["parent"].tolist(),
            list(zip(starts.tolist(), _named(names, born, born_bounds), strict=True)),
            list(zip(rows.tolist(), covers, why, _named(names, left, left_bounds), strict=True)),
            subsumed.tolist(),
        )

    def blank(self, tick: int) -> None:
        self._recent[tick % self._rules.min_ticks] = MISSING

    def refuse(self, tick: int) -> Step:
        """The step of a tick at which every stream counts as missing."""
        self.blank(tick)
        taken = Step(self.sets[:0], self.members[:0], [], [], [], [])
        taken.ended += [(row, cover, "missing", ()) for row, cover in enumerate(self.sets["cover"].tolist())]
        return taken

    def accept(self, taken: Step) -> None:
        self.sets, self.members = taken.sets, taken.members

    def restore(self, starts: list[int], covers: list[int], sizes: list[int], members: Columns) -> None:
        self.sets, self.members = np.zeros(len(sizes), SET), members
        self.sets["start"], self.sets["cover"], self.sets["hi"] = starts, covers, np.cumsum(sizes)
        self.sets["lo"] = self.sets["hi"] - sizes


def _named(names: AnyArray, columns: Columns, bounds: Ints) -> list[tuple[Stream, ...]]:
    flat = tuple(names.take(columns).tolist())
    return [flat[lo:hi] for lo, hi in pairwise(bounds.tolist())]
