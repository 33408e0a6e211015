"""The open readings that are in memory, and the slices made from them."""

from collections.abc import Generator
from itertools import pairwise

import numpy as np

from comove.arrays import AnyArray, Ints
from comove.clusters.state import Slice
from comove.durations import MILLISECOND
from comove.pipeline import intervals
from comove.pipeline.directory import READING, Directory, slice_bytes
from comove.pipeline.names import join_names
from comove.pipeline.table import Table
from comove.pipeline.times import FOREVER

MAX_SLICE_BYTES = 24 * 2**20  # so that a slice, and a delta that names its streams twice, fit in a record
_SPARSE = 4  # a slice with values for under a quarter of the known streams lists only its own


class Held:
    def __init__(self, directory: Directory, budget: int) -> None:
        self.table = Table(READING)
        self.lone = 0  # readings dropped because their interval was no tick
        self.gaps = 0  # known streams that slices had no value for
        self._directory = directory
        self._earliest = np.empty(0, np.int64)
        self._least_to_condense = self._condense_at = 2 * budget

    @property
    def earliest(self) -> Ints:
        """The time of each group's earliest reading."""
        if (new := len(self._directory.groups) - len(self._earliest)) > 0:
            self._earliest = np.append(self._earliest, np.full(new, FOREVER))
        return self._earliest

    def add(self, rows: AnyArray) -> None:
        intervals.append(rows, self.table.grow(len(rows)), self.earliest)
        if len(self.table) >= self._condense_at:
            self.table.replace(intervals.condense(self.table.rows, self._directory.groups.rows))
            self._condense_at = max(self._least_to_condense, 2 * len(self.table))

    def take(self, bounds: Ints) -> AnyArray:
        """Take out the readings from before their groups' bounds."""
        self._earliest = np.full(len(bounds), FOREVER)
        taken = intervals.take_before(self.table.rows, bounds, self._earliest)
        self.table.resize(len(self.table) - len(taken))
        return taken

    def close(self, bounds: Ints) -> Generator[tuple[str, Slice]]:
        """The slices before their groups' bounds, by time and group. Those not asked for stay open."""
        directory, groups = self._directory, self._directory.groups.rows
        rows, edges = intervals.by_interval(self.take(bounds), groups)
        first = rows[edges[:-1]]
        ticks, numbers = groups["tick"][first["group"]], first["group"].tolist()
        starts, names = first["ts"] - first["ts"] % ticks, map(directory.names.__getitem__, numbers)
        runs = zip(starts.tolist(), names, numbers, ticks.tolist(), pairwise(edges.tolist()), strict=True)
        waiting, closed = sorted(runs, reverse=True), groups["closed"]
        try:
            while waiting:
                start, group, number, tick, (lo, hi) = waiting.pop()
                if made := self._slice(rows[lo:hi], number, start // MILLISECOND):
                    closed[number] = start + tick
                    yield group, made
        finally:
            if waiting:
                self.add(intervals.gather(rows, np.array([run[-1] for run in reversed(waiting)])))

    def _slice(self, rows: AnyArray, number: int, ts: int) -> Slice | None:
        """The slice of one group's rows for one interval, if that is a tick."""
        streams = known = self._directory.streams(number)
        may_be_too_large = self._directory.sizes[number] > MAX_SLICE_BYTES
        if len(rows) > 1 and (may_be_too_large or len(rows) < len(known) / _SPARSE):
            present, rows["stream"] = np.unique(rows["stream"], return_inverse=True)
            streams = tuple(map(known.__getitem__, present.tolist()))
        values = np.empty(len(streams))
        if len(rows) < 2 or (count := intervals.to_slice(rows, values)) < 2:
            self.lone += len(rows)
            return None
        self.gaps += len(known) - count
        if may_be_too_large and slice_bytes(join_names(streams)).sum() > MAX_SLICE_BYTES:
            return Slice(ts, (min(streams),), np.full(1, np.nan), refused="slice_size")
        return Slice(ts, streams, values)
