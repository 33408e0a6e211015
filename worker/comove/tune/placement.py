"""Which stream of a tuned group is in which cohort."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from comove.arrays import AnyArray, Bools, Ints
from comove.clusters.deltas import Stream
from comove.jit import kernel
from comove.series.labels import known_labels
from comove.tune.bands import NO_COHORT, SILENT, WITHIN
from comove.tune.look import Look, Standing
from comove.tune.streams import HISTORY, StreamTable


class Placement:
    """Writes the table's field `cohort`. The rows of cohort c are `members[bounds[c] : bounds[c + 1]]`."""

    def __init__(self, table: StreamTable, standing: Standing) -> None:
        self.standing, self._table = standing, table
        self.streams: tuple[Stream, ...] = ()  # the names of `members`
        self.list_members()

    def names(self) -> list[list[Stream]]:
        return [sorted(self.streams[lo:hi]) for lo, hi in pairwise(self.bounds.tolist()) if lo < hi]

    def add(self, newcomers: range) -> None:
        """A new stream needs no look if the streams that share its label are a cohort."""
        if newcomers and self.standing.by_value:
            self._place_by_label(newcomers)
            self.list_members()

    def follow(self, found: Look, tick: int, samples: int) -> None:
        """Take the cohorts of a look. A stream that stays with its companions keeps its model and band."""
        rows, self.standing = self._table.rows, Standing(found.within, found.by_value)
        before, stays = rows["cohort"].copy(), np.zeros(len(rows), np.bool_)
        rows["cohort"] = NO_COHORT
        for number, cohort in enumerate(found.cohorts):
            rows["cohort"][cohort.rows] = number
            own = before[cohort.rows]
            if len(known := own[own != NO_COHORT]):
                stays[cohort.rows] = own == np.bincount(known).argmax()

        # The look cannot have judged a stream that has only a little of the history.
        if self.standing.by_value:
            is_unjudged = (rows["steps"] < min(samples, HISTORY) // 4) & (rows["cohort"] == NO_COHORT)
            unjudged = is_unjudged[: len(self._table.names)].nonzero()[0]
            self._place_by_label(unjudged.tolist())
            stays[unjudged] = (before[unjudged] != NO_COHORT) & (rows["cohort"][unjudged] != NO_COHORT)
        _start_again(rows, stays, tick)
        self.list_members()

    def list_members(self) -> None:
        """Call this when the table's rows have moved."""
        cohort = self._table.rows["cohort"]
        rows = (cohort != NO_COHORT).nonzero()[0]
        self.members: Ints = rows[cohort[rows].argsort(kind="stable")]
        streams = tuple(map(self._table.names.__getitem__, self.members.tolist()))
        self.streams = streams if streams != self.streams else self.streams  # the same object while it fits
        self.bounds: Ints = np.bincount(cohort[rows] + 1, minlength=1).cumsum()

    def _place_by_label(self, rows: Iterable[int]) -> None:
        table, standing = self._table, self.standing
        for row in rows:
            value = known_labels(table.label_text(row)).get(standing.within, "")
            table.rows["cohort"][row] = standing.by_value.get(value, NO_COHORT)


@kernel
def _start_again(rows: AnyArray, stays: Bools, tick: int) -> None:
    """The streams that have new companions lose their models and bands."""
    for row, own in enumerate(rows):
        if not stays[row]:
            own["band"] = own["verdict"] = WITHIN if own["tick"] == tick and own["steps"] > 0 else SILENT
            own["age"] = 0
