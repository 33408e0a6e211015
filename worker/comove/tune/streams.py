"""What a tuned group remembers of each stream: a row of `bands.STREAM`, and a column of recent changes."""

from collections.abc import Sequence
from itertools import compress, repeat
from typing import Self

import numpy as np
from msgspec import Struct

from comove.arrays import AnyArray, Floats, Ints
from comove.clusters.deltas import Stream
from comove.jit import kernel
from comove.tune.bands import NEVER, NO_COHORT, STREAM

HISTORY = 256  # samples
# In the first samples, each change moves the step that it is scaled by. That skews all streams alike, and at
# long lags would pass for a common curve.
_UNSETTLED = 16
_UNKNOWN = -1
_NO_ROWS = range(0)


class StreamsState(Struct):
    names: list[Stream]
    labels: list[str | None]
    fields: dict[str, bytes]  # a column for each field of STREAM
    history: bytes  # the samples that have been taken, up to HISTORY
    recent_ticks: int
    recent: bytes


class StreamTable:
    """Rows are in the order in which streams were first listed, so nothing may depend on that order."""

    def __init__(self, recent_ticks: int) -> None:
        self.names: list[Stream] = []
        self.labels: list[str | None] = []  # label text; None where the name is the label text
        self.rows: AnyArray = np.zeros(0, STREAM)  # this and the rings have room for more streams
        self.history: AnyArray = np.zeros(
            (HISTORY, 0), np.int8
        )  # a ring of scaled changes, samples x streams
        self.recent: Floats = np.zeros((recent_ticks, 0))  # a ring of reported values, if `min_move` needs it
        self.listed_rows: Ints = np.empty(0, np.int64)  # of the streams last registered
        self._listed: Sequence[Stream] | None = None
        self._row_of: dict[Stream, int] = {}

    def register(self, listed: Sequence[Stream], labels: Sequence[str] | None) -> range:
        """Find the rows of a slice's streams, and return those that are new."""
        if listed is self._listed or listed == self._listed:
            self._listed = listed
            return _NO_ROWS
        known = len(self.names)
        rows = np.fromiter(map(self._row_of.get, listed, repeat(_UNKNOWN)), np.int64, len(listed))
        for at in np.flatnonzero(rows == _UNKNOWN).tolist():
            rows[at] = self._row_of[listed[at]] = len(self.names)
            self.names.append(listed[at])
            self.labels.append(labels[at] if labels else None)
        if len(self.names) > len(self.rows):
            self._add_room(len(self.names) - len(self.rows) + known // 8)
        self._listed, self.listed_rows = listed, rows
        return range(known, len(self.names))

    def relabel(self, labels: Sequence[str] | None, values: Floats) -> None:
        """Take the labels that the streams last registered have now."""
        for row, text in compress(
            zip(self.listed_rows.tolist(), labels or (), strict=False), np.isfinite(values)
        ):
            self.labels[row] = text

    def keep_recent(self, values: Floats, tick: int) -> None:
        row = self.recent[tick % len(self.recent)]
        row[:] = np.nan
        row[self.listed_rows] = values

    def count(self) -> int:
        """How many of the streams have reported."""
        return int(np.count_nonzero(self.rows["sample"] != NEVER))

    def label_text(self, row: int) -> str:
        return self.labels[row] or str(self.names[row])

    def moving_rows(self, fewest_changes: int) -> Ints:
        """The rows that have at least so many changes in the history, in order of name."""
        rows = (_count_changes(self.history) >= fewest_changes).nonzero()[0].tolist()
        return np.array(sorted(rows, key=self.names.__getitem__), np.int64)

    def changes(self, rows: Ints, samples: int) -> AnyArray:
        """The history of these rows (streams x samples), oldest first, after so many samples."""
        unsettled = _UNSETTLED if samples >= 4 * _UNSETTLED else 0
        return _changes(self.history, rows, max(samples - HISTORY, unsettled), samples)

    def forget_silent(self, before_sample: int) -> None:
        kept = self.rows["sample"] >= max(before_sample, 0)
        if not kept[: len(self.names)].all():
            self.names, self.labels = list(compress(self.names, kept)), list(compress(self.labels, kept))
            self.rows, self.history = self.rows[kept], self.history.compress(kept, axis=1)
            self.recent = self.recent.compress(kept, axis=1)
            self._index()

    def save(self, samples: int) -> StreamsState:
        count = len(self.names)
        history, recent = (
            self.history[:samples, :count].tobytes(),
            self.recent[:, :count].astype("<f8").tobytes(),
        )
        fields = columns_of(self.rows[:count])
        return StreamsState(list(self.names), list(self.labels), fields, history, len(self.recent), recent)

    @classmethod
    def load(cls, state: StreamsState) -> Self:
        table = cls(state.recent_ticks)
        table.names, table.labels = list(state.names), list(state.labels)
        table._add_room(len(state.names))
        restore_columns(table.rows, state.fields)
        table.recent.ravel()[:] = np.frombuffer(state.recent, "<f8")
        table.history.ravel()[: len(state.history)] = np.frombuffer(state.history, np.int8)
        table._index()
        return table

    def _index(self) -> None:
        self._row_of, self._listed = {name: row for row, name in enumerate(self.names)}, None

    def _add_room(self, count: int) -> None:
        rows = np.zeros(len(self.rows) + count, STREAM)
        rows["tick"], rows["sample"], rows["cohort"] = NEVER, NEVER, NO_COHORT
        rows[: len(self.rows)] = self.rows
        self.rows = rows
        self.history = np.concatenate([self.history, np.zeros((HISTORY, count), np.int8)], axis=1)
        self.recent = np.concatenate([self.recent, np.full((len(self.recent), count), np.nan)], axis=1)


@kernel
def _count_changes(history: AnyArray) -> Ints:
    counts = np.zeros(history.shape[1], np.int64)
    for sample in range(len(history)):
        for row in range(len(counts)):
            counts[row] += history[sample, row] != 0
    return counts


@kernel
def _changes(history: AnyArray, rows: Ints, first: int, end: int) -> AnyArray:
    changes = np.empty((len(rows), end - first), np.int8)
    for line, row in enumerate(rows):
        for sample in range(first, end):
            changes[line, sample - first] = history[sample % HISTORY, row]
    return changes


def columns_of(records: AnyArray) -> dict[str, bytes]:
    """Records are stored field by field, so that a later release can add a field."""
    return {field: records[field].tobytes() for field in records.dtype.names or ()}


def restore_columns(records: AnyArray, columns: dict[str, bytes]) -> None:
    for field, column in columns.items():
        records[field] = np.frombuffer(column, records.dtype[field])
