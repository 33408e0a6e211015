"""Readings in, in any order across partitions; each group's slices out, in order of time."""

from collections.abc import Callable, Generator, Iterable
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from comove.arrays import AnyArray, Bools, Ints
from comove.clusters.state import Slice
from comove.pipeline.directory import Directory
from comove.pipeline.held import MAX_SLICE_BYTES, Held
from comove.pipeline.intervals import admit
from comove.pipeline.limits import Limiter
from comove.pipeline.packed import Packed
from comove.pipeline.parked import PARKED, Parked
from comove.pipeline.progress import Progress, Source
from comove.pipeline.rules import Rulebook
from comove.pipeline.times import FOREVER, NEVER

MAX_HELD = 1_000_000  # readings in memory, of 24 bytes each; further batches are parked
_GAPS_PER_NAME = 8  # missing values in slices that pay for numbering one stream anew
_ROWS_PER_NAME = 16  # readings in memory that take as long to renumber as one stream
_FEW_NAMES = 1_000

# Gives the parked batches with these rising numbers again, each with its `latest`.
Fetch = Callable[[list[int]], Iterable[tuple[Packed, int]]]


class GroupTimes(NamedTuple):
    number: int
    closed: int
    reached: int
    seen: int


class AlignerState(Struct):
    positions: dict[Source, int]
    groups: dict[str, GroupTimes]
    released: dict[str, int]
    held: Packed
    parked: bytes  # rows of PARKED


class Aligner:
    """It has no clock and does no I/O: callers say what time it is, and fetch what was parked."""

    def __init__(
        self, rulebook: Rulebook, idle_timeout: int, max_held: int = MAX_HELD, limiter: Limiter | None = None
    ) -> None:
        """Without a limiter, a tick that is too large is refused whole."""
        self.directory = Directory(rulebook)
        self.progress = Progress(self.directory.groups, idle_timeout)
        self.held = Held(self.directory, max_held)
        self.parked = Parked()
        self._max_held, self._limiter = max_held, limiter
        self._refused = self._waste_tidied = self._name_bytes_tidied = 0

    @property
    def is_full(self) -> bool:
        """Whether the next batch will be parked."""
        return len(self.held.table) >= self._max_held

    @property
    def is_crowded(self) -> bool:
        """Whether it is time to close ticks, so that no batch need be parked."""
        return len(self.held.table) >= self._max_held // 4

    def add(
        self, batch: int, readings: Packed, source: Source | None, now: int, latest: int = FOREVER
    ) -> Bools:
        """Take a batch. Returns which readings are refused, for being late or after `latest`."""
        waste = self.held.gaps // _GAPS_PER_NAME + 2 * (self.held.lone + self._refused)
        cost = self.directory.stream_count + len(self.held.table) // _ROWS_PER_NAME
        if waste - self._waste_tidied > max(_FEW_NAMES, cost):
            self._forget_streams()  # names of no use may have piled up
            self._waste_tidied = waste
        rows, refused = self._admit(readings, latest)
        self._refused += len(refused) - len(rows)
        self.progress.witness(rows, source, now)
        if self.is_full:
            self.parked.add(batch, rows)
        else:
            self.held.add(rows)
        self._keep_within_limits()
        return refused

    def complete(self, now: int) -> Ints | None:
        """The bounds to `close` by, if that would close anything."""
        bounds = self.progress.complete(now)
        return bounds if (self._earliest_open() < bounds).any() else None

    def everything(self) -> Ints:
        """The bounds to `close` by once the input has ended."""
        return np.full(len(self.directory.groups), FOREVER)

    def close(self, bounds: Ints, fetch: Fetch) -> Generator[tuple[str, Slice]]:
        """The slices before each group's bound. The caller may stop early, by closing the generator."""
        while True:
            parked = self.parked.earliest(len(bounds))
            loaded = np.minimum(bounds, parked - parked % self.directory.groups.rows["tick"])
            if (self.held.earliest < loaded).any():
                if self._limiter and self._limiter.shed_streams(self.held, self.directory):
                    self._forget_streams()
                yield from self.held.close(loaded)
            wanted = self.parked.take(bounds, self._max_held // 2)
            if not wanted:
                return
            for groups, (readings, latest) in zip(wanted.values(), fetch(list(wanted)), strict=True):
                if len(readings.groups) > len(groups):
                    numbers = [self.directory.get(name, -1) for name in readings.groups]
                    readings, _ = readings.of_groups(np.isin(numbers, groups))
                self.held.add(self._admit(readings, latest)[0])
            self._keep_within_limits()

    def release_silent(self, duration: int) -> list[str]:
        """Free the groups that have been silent for this long and have no tick left to close."""
        silent = self.directory.in_use(self.progress.silent(duration, self._earliest_open()))
        if not silent:
            return []
        bounds = np.full(len(self.directory.groups), NEVER)
        bounds[silent] = FOREVER
        self.held.lone += len(self.held.take(bounds))
        self.parked.take(bounds, FOREVER)
        for number in silent:
            self.directory.release(number)
            self.progress.forget(number)
        self._forget_streams()
        return [self.directory.names[number] for number in silent]

    def save(self) -> AlignerState:
        directory = self.directory
        closed, (reached, seen) = directory.groups.rows["closed"].tolist(), self.progress.save()
        groups = {name: GroupTimes(n, closed[n], reached[n], seen[n]) for name, n in directory.items()}
        held, parked = directory.to_packed(self.held.table.rows), self.parked.table.rows.tobytes()
        return AlignerState(dict(self.progress.positions), groups, dict(directory.released), held, parked)

    def load(self, state: AlignerState, closed_since: dict[str, int], now: int) -> None:
        """`closed_since` has the end of each group's last tick, where that closed after `state` was saved."""
        directory = self.directory
        directory.released = state.released
        for name, closed in (
            {name: times.closed for name, times in state.groups.items()} | closed_since
        ).items():
            number = directory[name]
            directory.groups.rows[number]["closed"] = closed
        rows, _ = self._admit(state.held, FOREVER)
        self.progress.witness(rows, None, now)
        self.held.add(rows)
        self.progress.positions.update(state.positions)
        for name, number in directory.items():
            _, _, reached, seen = state.groups.get(name) or GroupTimes(number, NEVER, NEVER, now)
            self.progress.load(number, reached, now if name in closed_since else seen)
        parked = np.frombuffer(state.parked, PARKED).copy()
        names = {times.number: name for name, times in state.groups.items()}
        parked["group"] = [directory[names[number]] for number in parked["group"].tolist()]
        self.parked.table.replace(parked)

    def _admit(self, readings: Packed, latest: int) -> tuple[AnyArray, Bools]:
        rows = self.directory.to_rows(readings)
        return admit(rows, self.directory.groups.rows, latest)

    def _keep_within_limits(self) -> None:
        if self._limiter:
            self._limiter.shed_ticks(self.held, self.directory)
            if self.directory.name_bytes > max(2 * MAX_SLICE_BYTES, 2 * self._name_bytes_tidied):
                self._limiter.shed_streams(self.held, self.directory)
                self._forget_streams()

    def _earliest_open(self) -> Ints:
        return np.minimum(self.held.earliest, self.parked.earliest(len(self.directory.groups)))

    def _forget_streams(self) -> None:
        """Keep only the names of the streams that have a reading in memory."""
        self.directory.keep_streams_of(self.held.table.rows)
        self.progress.forget_streams()
        self._name_bytes_tidied = self.directory.name_bytes
