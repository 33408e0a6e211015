"""The streams of one group: their names and labels, their peer groups, and the arrays that hold them."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import cast

import numpy as np

from comove.arrays import AnyArray, Floats, Indices, Ints
from comove.clusters.slices import SliceHeader
from comove.interner import Interner, name_array
from comove.jit import kernel
from comove.outliers.records import (
    GROUP,
    NO_TIME,
    PEER_GROUP,
    SPARSE_SLOTS,
    STREAM,
    STRIDES,
    UNLISTED,
    MonitorArrays,
)
from comove.series.labels import Labels, known_labels

SPARSE = len(STRIDES) * SPARSE_SLOTS
NO_ROW = -1
SAME_PEERS = 0.7  # a peer group that shares less than this of its members with its former self starts afresh


class Members:
    """A stream has a row from its first value on, so being absent and being NaN are the same thing.

    Any change replaces `arrays`. Rows are in order of peer group, and otherwise of arrival and name.
    A large group may gain a stream at every tick, so that must not take a step of Python for each member.
    """

    def __init__(self, window: int) -> None:
        self.names = self.label_texts = name_array(())
        self._numbers = Interner[str]()  # a stream keeps its number when it moves to another row
        self._row_of_number = np.full(1, NO_ROW)  # the last entry is for a name that has no number
        self._row_of_column = np.empty(0, np.int64)  # for each stream of `header`
        self.peer_label: str | None = None
        """The label whose values make the peer groups, if one does."""
        self.label_values: dict[int, str] = {}
        """That label's value, by peer group id. The peer group of streams with rare values has none."""
        self.next_id = 0
        self.header: SliceHeader | None = None
        self.arrays = MonitorArrays(
            np.zeros(1, GROUP),
            np.zeros(0, PEER_GROUP),
            np.zeros(0, STREAM),
            np.empty((window + SPARSE, 0, 2), np.float32),
            np.full(window + SPARSE, NO_TIME),
            np.empty(0, np.int32),
        )

    @property
    def partition(self) -> Ints:
        """For each row, the position of its peer group."""
        return self.arrays.peer_groups["end"].searchsorted(np.arange(len(self.names)), side="right")

    def position_of(self, row: int) -> int:
        return bisect_right(self.arrays.peer_groups["end"], row)

    def rows_of(self, position: int) -> Ints:
        ends = self.arrays.peer_groups["end"]
        return np.arange(ends[position - 1] if position else 0, ends[position])

    def labels(self, row: int) -> Labels:
        return known_labels(self.label_texts[row])

    def find(self, names: Sequence[str]) -> Ints:
        """Each stream's row, or NO_ROW."""
        return self._row_of_number[self._numbers.find(names)]

    def row_of(self, name: str) -> int:
        return int(self._row_of_number[self._numbers.numbers[name]])

    def bind(self, header: SliceHeader, readings: Floats) -> None:
        """Get ready for slices with this header, the first of which has these `readings`."""
        listed = cast(Sequence[str], header.streams)
        if header is not self.header:
            self._take_header(header)
        if len(new := _newcomers(self._row_of_column, readings)):
            columns, texts = sorted(new.tolist(), key=listed.__getitem__), header.labels or listed
            self._row_of_column[columns] = np.arange(len(columns)) + len(self.names)
            self._add([listed[at] for at in columns], [texts[at] for at in columns], readings[columns])
        else:
            strangers = _set_columns(self.arrays.streams, self._row_of_column)
            self.arrays = MonitorArrays(*self.arrays[:-1], strangers)

    def _take_header(self, header: SliceHeader) -> None:
        """A new header is mostly the last one with more streams, and then only those are looked up."""
        listed, before = cast(Sequence[str], header.streams), self.header.streams if self.header else ()
        if before and listed[: len(before)] == before:
            rows = np.concatenate([self._row_of_column, self.find(listed[len(before) :])])
        else:
            rows = self.find(listed)
        if header.labels is not None and len(self.names):
            self.label_texts[rows[rows != NO_ROW]] = name_array(header.labels)[rows != NO_ROW]
        self.header, self._row_of_column = header, rows

    def regroup(self, partition: Ints, ids: dict[int, int]) -> dict[int, int]:
        """Adopt a partition, some of whose parts keep a former id. Return the id of every part.

        A stream with new peers keeps its mean, and measures its gain and its noise anew.
        """
        old, former = self.arrays.peer_groups, self.partition
        parts, partition = np.unique(partition, return_inverse=True)
        peer_groups = np.zeros(len(parts), PEER_GROUP)
        moved = np.ones(len(partition), np.bool_)
        for position, part in enumerate(parts.tolist()):
            if part not in ids:
                ids[part] = self._new_id()
            peer_groups[position]["id"] = ids[part]
            peer_groups[position]["ticks"] = old["ticks"].max()
            for was in np.flatnonzero(old["id"] == ids[part]):
                before, now = former == was, partition == position
                if (before & now).sum() >= SAME_PEERS * (before | now).sum():
                    peer_groups[position], moved[before & now] = old[was], False
        self.arrays.streams["moved"] |= moved
        self._arrange(np.arange(len(partition)), partition, peer_groups)
        return ids

    def drop_forgotten(self) -> None:
        if np.count_nonzero(readings := self.arrays.streams["readings"]) < len(self.names):
            kept = np.flatnonzero(readings)
            positions, partition = np.unique(self.partition[kept], return_inverse=True)
            self._arrange(kept, partition, self.arrays.peer_groups[positions])
            self.set_names(self.names.tolist(), self.label_texts.tolist())

    def set_names(self, names: list[str], label_texts: list[str]) -> None:
        """Name the rows that `arrays` has."""
        self.names, self.label_texts = name_array(names), name_array(label_texts)
        self._numbers = Interner(names)
        self._row_of_number = np.append(np.arange(len(names)), NO_ROW)

    def _add(self, names: list[str], label_texts: list[str], readings: Floats) -> None:
        peer_groups, count = self.arrays.peer_groups, len(self.names)
        positions = self._place(label_texts, readings)
        if len(peer_groups) in positions:
            peer_groups = np.frombuffer(
                bytearray(peer_groups.tobytes() + bytes(PEER_GROUP.itemsize)), PEER_GROUP
            )
            peer_groups["id"][-1] = self._new_id()
        partition = np.concatenate([self.partition, positions])
        self.names = np.concatenate([self.names, name_array(names)])
        self.label_texts = np.concatenate([self.label_texts, name_array(label_texts)])
        self._numbers.add(names)
        rows = np.arange(count + len(names))
        self._row_of_number = np.concatenate([self._row_of_number[:-1], rows[count:], [NO_ROW]])
        self._arrange(rows, partition, peer_groups)

    def _place(self, label_texts: list[str], readings: Floats) -> Ints:
        """The position of each new stream's peer group. The position after the last stands for a new one."""
        peer_groups = self.arrays.peer_groups
        if self.peer_label is not None:
            values = map(self.label_values.get, peer_groups["id"].tolist())
            positions = {value: position for position, value in enumerate(values)}
            rest = positions.get(None, len(peer_groups))
            return np.array(
                [positions.get(known_labels(text).get(self.peer_label), rest) for text in label_texts]
            )
        if len(peer_groups) < 2:
            return np.zeros(len(readings), np.int64)
        nearest: Ints = np.abs(readings[:, None] - peer_groups["typical"] - peer_groups["shift"]).argmin(
            axis=1
        )
        return nearest

    def _arrange(self, rows: Ints, partition: Ints, peer_groups: AnyArray) -> None:
        """Keep these rows, sorted into these peer groups. A row past the arrays' end is a new stream."""
        old, rows = self.arrays, rows[partition.argsort(kind="stable")]
        streams = np.zeros(len(rows), STREAM)
        history = _move_rows(old.streams, old.history, rows, streams)
        peer_groups["end"] = np.bincount(partition, minlength=len(peer_groups)).cumsum()
        new_row = np.full(len(self.names) + 1, NO_ROW)
        new_row[rows] = np.arange(len(rows))
        self.names, self.label_texts = self.names[rows], self.label_texts[rows]
        self._row_of_number, self._row_of_column = new_row[self._row_of_number], new_row[self._row_of_column]
        strangers = _set_columns(streams, self._row_of_column)
        self.arrays = MonitorArrays(old.group, peer_groups, streams, history, old.history_ms, strangers)

    def _new_id(self) -> int:
        self.next_id += 1
        return self.next_id - 1


@kernel
def _newcomers(rows: Ints, readings: Floats) -> Ints:
    """The columns that have a value but no row."""
    columns, count = np.empty(len(rows), np.int64), 0
    for column in range(len(rows)):
        columns[count] = column
        count += rows[column] < 0 and not np.isnan(readings[column])
    return columns[:count]


@kernel
def _move_rows(old_streams: AnyArray, old_history: AnyArray, rows: Ints, streams: AnyArray) -> AnyArray:
    """Fill `streams`, which is all zeros, from the old `rows`, and return their history."""
    for row in range(len(rows)):
        if rows[row] < len(old_streams):
            streams[row] = old_streams[rows[row]]
        else:
            streams[row].column, streams[row].cleared_ms, streams[row].value = UNLISTED, NO_TIME, np.nan
    history = np.empty((len(old_history), len(rows), 2), np.float32)
    for slot in range(len(history)):
        for at in range(len(rows)):
            old = np.uint64(rows[at])
            if rows[at] < len(old_streams):
                history[slot, at, 0] = old_history[slot, old, 0]
                history[slot, at, 1] = old_history[slot, old, 1]
            else:
                history[slot, at, 0] = history[slot, at, 1] = np.nan
    return history


@kernel
def _set_columns(streams: AnyArray, rows: Ints) -> Indices:
    """Returns the columns that have no row."""
    for stream in streams:
        stream.column = UNLISTED
    strangers, count = np.empty(len(rows), np.int32), 0
    for column in range(len(rows)):
        if rows[column] >= 0:
            streams[rows[column]].column = column
        else:
            strangers[count], count = column, count + 1
    return strangers[:count]
