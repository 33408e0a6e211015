"""Series as numbers. A series is a stream of a group, with its labels.

A sender repeats the same series for ever, so the router keeps each one's name once, in a table, and works on
numbers. A routed batch then names each of its series once, and its readings are numbers into that list. As
every batch can be read by itself, no restart, rebalance, repeat or purge can leave a number without its name.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from comove.arrays import AnyArray, Floats, Indices, Ints
from comove.clusters.slices import Kind
from comove.growable import GrowableArray
from comove.jit import kernel
from comove.pipeline.encoded import EncodedReadings, encode_readings
from comove.pipeline.interning import BytesInterner, Spans, join_names, split_names
from comove.pipeline.readings import Readings

_GROUP_BYTES = 64  # of memory, for a name as an object in a list, besides its text


class SeriesTable:
    """Numbers series from 0 as they come. It only grows: once it is too large, its owner starts another."""

    def __init__(self) -> None:
        self._groups = BytesInterner()
        self._group_names: list[str] = []
        self._kinds: dict[str, Kind] = {}
        self._names = BytesInterner()  # the scope of a stream's name is its group's number
        self._group_bytes = 0
        self._shards = GrowableArray(np.int32)  # of the first groups
        self._places = np.zeros(0, np.int32)  # all zeros, for `_distinct`

    @property
    def nbytes(self) -> int:
        return self._names.nbytes + self._groups.nbytes + self._group_bytes + self._places.nbytes

    def number(self, readings: "Readings | EncodedReadings | NumberedReadings") -> "NumberedReadings":
        """Readings that have numbers already keep them, and their own table."""
        if isinstance(readings, NumberedReadings):
            return readings
        encoded = encode_readings(readings) if isinstance(readings, Readings) else readings
        group_of, stream, ts_ns, value = encoded.columns
        self._kinds |= encoded.kinds
        groups = self._number_groups(encoded.groups).take(group_of)
        series = self._names.intern(Spans.of_joined(encoded.streams), groups)
        return NumberedReadings(self, series.take(stream), ts_ns, value)

    def shards_of(self, series: Indices, shard_of: Callable[[str], int]) -> Indices:
        """Each one's shard. `shard_of` is asked once about a group, so it must always be the same."""
        if new := self._group_names[len(self._shards) :]:
            self._shards.grow(len(new))[:] = list(map(shard_of, new))
        return self._shards.rows.take(self._names.scopes_of(series))

    def name_bytes(self, series: Indices) -> int:
        """The length of these series' names and labels, together."""
        return self._names.length_of(series)

    def encode(self, series: Indices, ts_ns: Ints, value: Floats) -> EncodedReadings:
        """These readings, with the names of only their own series and groups."""
        if len(self._places) < (most := max(len(self._names), len(self._groups))):
            self._places = np.zeros(2 * most, np.int32)
        named, stream = _distinct(series, self._places)
        numbers, group_of = _distinct(self._names.scopes_of(named), self._places)
        groups, streams = (
            list(map(self._group_names.__getitem__, numbers.tolist())),
            self._names.joined(named),
        )
        return EncodedReadings.of(groups, streams, group_of, stream, ts_ns, value, kinds=self._kinds)

    def _number_groups(self, names: list[str]) -> Indices:
        known = len(self._groups)
        numbers = self._groups.intern(Spans.of_joined(join_names(names)), np.zeros(len(names), np.int32))
        if len(self._groups) > known:
            self._group_names += split_names(new := self._groups.joined(np.arange(known, len(self._groups))))
            self._group_bytes += len(new) + _GROUP_BYTES * (len(self._groups) - known)
        return numbers


class NumberedReadings(NamedTuple):
    """Reading `i` belongs to the series `series[i]` of `table`."""

    table: SeriesTable
    series: Indices
    ts_ns: Ints
    value: Floats

    @classmethod
    def concatenate(cls, parts: Sequence["NumberedReadings"]) -> "NumberedReadings":
        """The readings of them all, in order. Parts of different tables are numbered anew."""
        if len(parts) == 1:
            return parts[0]
        table = parts[0].table
        if any(part.table is not table for part in parts):
            table = SeriesTable()
            return NumberedReadings.concatenate([table.number(part.encode()) for part in parts])
        series, ts_ns, value = map(np.concatenate, zip(*(part[1:] for part in parts), strict=True))
        return cls(table, series, ts_ns, value)

    def take(self, rows: AnyArray | slice) -> "NumberedReadings":
        return NumberedReadings(self.table, self.series[rows], self.ts_ns[rows], self.value[rows])

    def encode(self) -> EncodedReadings:
        return self.table.encode(self.series, self.ts_ns, self.value)


@kernel
def _distinct(numbers: Indices, places: Indices) -> tuple[Indices, Indices]:
    """The distinct numbers in order of appearance, and the position of each number among them.

    `places` has a 0 for every possible number, and has again afterwards.
    """
    distinct, positions, count = np.empty_like(numbers), np.empty_like(numbers), 0
    for i in range(len(numbers)):
        number = np.uint32(numbers[i])
        if not places[number]:
            distinct[count], count = number, count + 1
            places[number] = count
        positions[i] = places[number] - 1
    for number in distinct[:count]:
        places[number] = 0
    return distinct[:count], positions
