"""Numbers for groups and streams, so that the aligner can work on arrays."""

from itertools import chain
from operator import getitem
from typing import NamedTuple

import numpy as np

from comove.arrays import AnyArray, Indices
from comove.pipeline.readings import Readings
from comove.pipeline.rules import Rulebook
from comove.pipeline.table import Table
from comove.pipeline.times import NEVER

GROUP = np.dtype(
    [
        ("tick", np.int64),
        ("grace", np.int64),
        ("closed", np.int64),  # the end of its last tick: a reading from before then is late
    ]
)
READING = np.dtype([("group", np.uint32), ("stream", np.uint32), ("ts", np.int64), ("value", np.float64)])


class _Streams(dict[str, int]):
    """One group's streams, numbered as they come."""

    def __init__(self) -> None:
        self._names: tuple[str, ...] = ()

    def __missing__(self, name: str) -> int:
        number = self[name] = len(self)
        return number

    @property
    def names(self) -> tuple[str, ...]:
        if len(self._names) < len(self):
            self._names = tuple(self)
        return self._names


class _Lookup(NamedTuple):
    streams: list[str]
    group: Indices
    stream: Indices


class Directory:
    def __init__(self, rulebook: Rulebook) -> None:
        self.groups = Table(GROUP)
        self.numbers: dict[str, int] = {}
        self.names: list[str] = []
        self.streams: list[_Streams] = []
        self.released: dict[str, int] = {}  # groups that were freed, and the end of their last tick
        self._rulebook = rulebook
        self._unused: list[int] = []
        self._last: _Lookup | None = None  # the batches of a file share their list of streams

    def number(self, group: str) -> int:
        if (number := self.numbers.get(group)) is None:
            if not self._unused:
                self._unused.append(len(self.groups))
                self.groups.grow(1)
                self.names.append("")
                self.streams.append(_Streams())
            number = self.numbers[group] = self._unused.pop()
            rules, closed = self._rulebook[group], self.released.pop(group, NEVER)
            self.names[number], self.groups.rows[number] = group, (rules.tick, rules.grace, closed)
        return number

    def closed(self, group: str) -> int:
        return int(self.groups.rows[self.numbers[group]]["closed"])

    def in_use(self, numbers: list[int]) -> list[int]:
        return [number for number in numbers if self.numbers.get(self.names[number]) == number]

    def release(self, number: int) -> None:
        if (closed := int(self.groups.rows[number]["closed"])) != NEVER:
            self.released[self.names[number]] = closed
        del self.numbers[self.names[number]]
        self.streams[number] = _Streams()
        self._unused.append(number)
        self._last = None

    def forget_streams(self) -> None:
        self.streams = [_Streams() for _ in self.streams]
        self._last = None

    def to_rows(self, readings: Readings) -> AnyArray:
        if self._last is None or self._last.streams is not readings.streams:
            self._last = self._look_up(readings)
        rows = np.empty(len(readings), READING)
        rows["group"], rows["stream"] = self._last.group[readings.stream], self._last.stream[readings.stream]
        rows["ts"], rows["value"] = readings.ts, readings.value
        return rows

    def to_readings(self, rows: AnyArray) -> Readings:
        """Its `groups` are all that are known, by number."""
        first = np.cumsum([0, *map(len, self.streams)])
        overall = first[rows["group"]] + rows["stream"]
        used = np.flatnonzero(np.bincount(overall))
        position = np.zeros(first[-1], np.int32)
        position[used] = np.arange(len(used))
        names = list(chain.from_iterable(self.streams))
        group_of = (np.searchsorted(first, used, "right") - 1).astype(np.int32)
        streams = [names[i] for i in used.tolist()]
        return Readings(list(self.names), streams, group_of, position[overall], rows["ts"], rows["value"])

    def _look_up(self, readings: Readings) -> _Lookup:
        in_use = np.flatnonzero(np.bincount(readings.group_of)).tolist()
        numbers = np.zeros(len(readings.groups), np.int32)
        numbers[in_use] = [self.number(readings.groups[i]) for i in in_use]
        group = numbers[readings.group_of]
        if len(in_use) == 1:
            found = map(self.streams[group[0]].__getitem__, readings.streams)
        else:
            found = map(getitem, map(self.streams.__getitem__, group.tolist()), readings.streams)
        return _Lookup(readings.streams, group, np.fromiter(found, np.int32, len(group)))
