"""A group's latest slices, from which lines are drawn."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from comove.arrays import Floats, Indices
from comove.clusters.deltas import Stream
from comove.clusters.rules import UNLIMITED
from comove.clusters.state import Slice

_DROPPED = np.empty(0, np.int32), np.empty(0)


class History:
    """Keeps the times of the latest `most_ticks` ticks, and as many of their values as `most_values` allows.

    Streams are numbered as they are first seen, so no view may depend on the order of the numbers.
    """

    def __init__(self, most_ticks: int = UNLIMITED, most_values: int = UNLIMITED) -> None:
        self.times: list[int] = []
        self.names: list[str] = []
        self.numbers: dict[str, int] = {}
        self.listed: Sequence[str] = ()  # by the latest slice
        self._listed_numbers = _DROPPED[0]
        self._rows: list[tuple[Indices, Floats]] = []
        self._most_ticks, self._most_values = most_ticks, most_values
        self._values = self._dropped = 0  # values that are held, and old ticks that have none

    def push(self, new: Slice) -> None:
        if new.streams is not self.listed and new.streams != self.listed:
            self.listed, self._listed_numbers = cast(Sequence[str], new.streams), self.number(new.streams)
        self.times.append(new.ts)
        self._rows.append((self._listed_numbers, new.values))
        self._values += len(new.values)
        if len(self.times) > self._most_ticks:
            del self.times[0]
            self._values -= len(self._rows.pop(0)[1])
            self._dropped = max(0, self._dropped - 1)
        while self._values > self._most_values:
            self._values -= len(self._rows[self._dropped][1])
            self._rows[self._dropped] = _DROPPED
            self._dropped += 1

    def number(self, streams: Sequence[Stream]) -> Indices:
        names = cast(Sequence[str], streams)
        try:
            return np.fromiter(map(self.numbers.__getitem__, names), np.int32, len(names))
        except KeyError:
            new = [name for name in names if name not in self.numbers]
            self.numbers.update(zip(new, range(len(self.names), len(self.names) + len(new)), strict=True))
            self.names += new
            return self.number(names)

    def named(self, numbers: Indices) -> list[str]:
        return list(map(self.names.__getitem__, numbers.tolist()))

    def table(self, streams: Sequence[str], ticks: range) -> Floats:
        """The reported values, with a row for each of these ticks. NaN is missing."""
        numbers = self.number(streams)
        column = np.full(len(self.names), -1)
        column[numbers] = np.arange(len(streams))
        table, before = np.full((len(ticks), len(streams)), np.nan), None
        for row, (listed, values) in zip(table, self._rows[ticks.start : ticks.stop], strict=True):
            if listed is not before:
                before, source = listed, np.flatnonzero(column[listed] >= 0)
                target = column[listed[source]]
            row[target] = values[source]
        return table
