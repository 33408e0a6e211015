"""The clusters that reach the latest tick, as arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from comove.arrays import AnyArray, Columns, Floats, Indices, Ints
from comove.clusters.candidates import SET, Sets, limit_passed, room_for
from comove.clusters.deltas import Stream
from comove.clusters.ranks import MISSING, ROWS, rank_slice
from comove.clusters.roster import ABSENT, move_columns
from comove.clusters.rules import UNLIMITED, ClusterRules
from comove.clusters.step import step

_SPARE_SETS = 1_000_000  # room for the sets that turn out not to be maximal


class Refused(Exception):
    """The tick passes the limit that `args[0]` names."""


class Births(Struct, gc=False):
    """A column each, with an entry for every NEW cluster."""

    rows: Sequence[int] = ()
    firsts: Sequence[int] = ()  # ticks
    streams: Sequence[tuple[Stream, ...]] = ()


class Endings(Struct, gc=False):
    """A column each, with an entry for every cluster that ends."""

    rows: Sequence[int] = ()  # of the tick before
    reasons: Sequence[int] = ()  # places in REASONS
    expiries: Sequence[int] = ()  # ticks
    left: Sequence[tuple[Stream, ...]] = ()


class Step(Struct, gc=False):
    """What a tick does to the growing clusters."""

    sets: Sets
    members: Columns
    parents: Sequence[int]  # for each cluster that grows now, its row a tick ago or NEW
    born: Births
    ended: Endings
    subsumed: Sequence[int]  # rows of the tick before that held, but are no longer maximal


_NO_CHANGES = Births(), Endings(), ()


class Growth:
    def __init__(self, rules: ClusterRules) -> None:
        self.sets: Sets = np.empty(0, SET)
        self.members: Columns = np.empty(0, np.uint32)
        self._rules = rules
        self._recent: Indices = np.empty((rules.min_ticks, ROWS, 0), np.int32)  # a ring of ranked slices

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
            return Step(self.sets, self.members, range(len(self.sets)), *_NO_CHANGES)
        sets, members, born, ended, subsumed = changes
        parents = sets["parent"].tolist()
        return Step(
            sets,
            members,
            parents,
            Births(*_named(*born, names)),
            Endings(*_named(*ended, names)),
            subsumed.tolist(),
        )

    def blank(self, tick: int) -> None:
        self._recent[tick % self._rules.min_ticks] = MISSING

    def refuse(self, tick: int, names: AnyArray) -> Step:
        """The step of a tick at which every stream counts as missing."""
        self.blank(tick)
        return self.step(tick, np.full(len(names), np.nan), names, UNLIMITED)

    def accept(self, taken: Step) -> None:
        self.sets, self.members = taken.sets, taken.members

    def restore(self, starts: list[int], covers: list[int], sizes: list[int], members: Columns) -> None:
        self.sets, self.members = np.zeros(len(sizes), SET), members
        self.sets["start"], self.sets["cover"], self.sets["hi"] = starts, covers, np.cumsum(sizes)
        self.sets["lo"] = self.sets["hi"] - sizes


def _named(table: Ints, columns: Columns, names: AnyArray) -> list[Any]:
    """The table's rows as lists, with the streams' names in place of the last two, which bound `columns`."""
    if not table.size:
        return []
    *fields, lows, highs = table.tolist()
    flat = tuple(names.take(columns).tolist())
    return [*fields, [flat[lo:hi] for lo, hi in zip(lows, highs, strict=True)]]
