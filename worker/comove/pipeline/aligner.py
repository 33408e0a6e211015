"""Readings in, in any order across partitions; each group's slices out, in order of time."""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from comove.arrays import AnyArray, Bools, Ints
from comove.clusters.slices import SliceBatch
from comove.config.groups import GroupConfigs
from comove.errors import StateError
from comove.partitions import Partition
from comove.pipeline.buffer import ReadingBuffer
from comove.pipeline.encoded import EncodedReadings
from comove.pipeline.group_index import DEFAULT_TICK_NS, MAX_SLICE_BYTES, READING, GroupIndex, configured_tick
from comove.pipeline.intervals import admit
from comove.pipeline.limits import Limiter
from comove.pipeline.spill import SPILLED, SpillIndex
from comove.pipeline.tick_choice import Basis, TickChoice, choose_ticks
from comove.pipeline.ticks import ClosedTicks
from comove.pipeline.waits import WAITS
from comove.pipeline.watermarks import Watermarks
from comove.times import FOREVER, NEVER, SECOND, format_duration

MAX_BUFFERED = 1_000_000  # readings in memory, of 24 bytes each; further batches are spilled
_TICKS_AT_ONCE = 16  # of each group, over which its share of a batch's cost is spread
_GAPS_PER_NAME = 8  # missing values in slices that pay for numbering one stream anew
_ROWS_PER_NAME = 16  # readings in memory that take as long to renumber as one stream
_FEW_NAMES = 1_000
_LOOK_AGAIN_NS = 60 * SECOND  # at a silent group that has yet to find its tick

# Gives the spilled batches with these rising numbers again, each with its `latest`.
Fetch = Callable[[list[int]], Iterable[tuple[EncodedReadings, int]]]


# What is stored of each group besides its `GroupTimes`.
_TIMING = np.dtype([("tick", "<i8"), ("basis", "u1"), ("has_ticked", "?"), ("regulars", "<i8")])


class GroupTimes(NamedTuple):
    number: int
    closed: int
    edge: int  # the time that its streams had reached
    seen: int  # when a reading last came


class AlignerState(Struct):
    positions: dict[Partition, int]
    groups: dict[str, GroupTimes]
    released: dict[str, int]
    buffer: EncodedReadings = field(name="held")
    spilled: bytes = field(name="parked")  # rows of SPILLED
    # A row of _TIMING and of WAITS for each of `groups`. Format version 1 has none.
    timing: bytes = b""
    waits: bytes = b""
    repeats: dict[int, int] = {}  # of the spilled batches

    def ticks(self, stored_configs: GroupConfigs) -> dict[str, TickChoice]:
        """Each group's tick. `stored_configs` were in force at the snapshot."""
        if self.timing:
            rows = np.frombuffer(self.timing, _TIMING)[["tick", "basis"]].tolist()
            choices = [TickChoice(tick_ns, Basis(basis)) for tick_ns, basis in rows]
        else:
            choices = [configured_tick(stored_configs[name]) for name in self.groups]
        return dict(zip(self.groups, choices, strict=True))


def check_tick(group: str, stored_ns: int, configs: GroupConfigs) -> None:
    """A group that has closed ticks cannot change their length."""
    if (set_ns := configs[group].tick) not in (None, stored_ns):
        raise StateError(
            f"the group {group!r} was stored with tick = {format_duration(stored_ns)}, and its slices cannot "
            f"be cut again for {format_duration(set_ns or 0)}; set it back, or run `comove reset`"
        )


class Aligner:
    """It has no clock and does no I/O: callers say what time it is, and fetch what was spilled."""

    def __init__(
        self,
        group_configs: GroupConfigs,
        idle_timeout_ns: int | None = None,
        max_buffered: int = MAX_BUFFERED,
        limiter: Limiter | None = None,
        default_tick_ns: int = DEFAULT_TICK_NS,
    ) -> None:
        """Without a limiter, a tick that is too large is refused whole.

        `default_tick_ns` is for the groups that have no tick set and do not find their own.
        """
        self.needs_snapshot = False  # whether something was decided that a restore could not work out again
        self.group_index = GroupIndex(group_configs, default_tick_ns)
        self.watermarks = Watermarks(self.group_index.groups, idle_timeout_ns)
        self.buffer = ReadingBuffer(self.group_index, max_buffered)
        self.spilled = SpillIndex()
        self._group_configs, self._max_buffered, self._limiter = group_configs, max_buffered, limiter
        self._refused = self._waste_tidied = self._name_bytes_tidied = 0

    @property
    def is_full(self) -> bool:
        """Whether the next batch will be spilled."""
        return len(self.buffer.table) >= self._max_buffered

    @property
    def should_flush(self) -> bool:
        """Whether it is time to close ticks: enough wait to be worth it, or batches would soon be spilled."""
        enough = max(self._max_buffered // 10, _TICKS_AT_ONCE * self.group_index.stream_count)
        return len(self.buffer.table) >= min(enough, self._max_buffered // 4)

    def add(
        self,
        batch: int,
        readings: EncodedReadings,
        source: Partition | None = None,
        now_ns: int = 0,
        latest_ns: int = FOREVER,
        repeats: int = 0,
    ) -> Bools:
        """Take a batch. Returns which readings are refused, for being late or after `latest_ns`.

        `repeats` readings were left out at the batch's start, as they had come before. Input that has an end
        needs no watermarks, and so no `source`.
        """
        waste = self.buffer.gaps // _GAPS_PER_NAME + 2 * (self.buffer.lone + self._refused)
        cost = self.group_index.stream_count + len(self.buffer.table) // _ROWS_PER_NAME
        if waste - self._waste_tidied > max(_FEW_NAMES, cost):
            self._forget_streams()  # names of no use may have piled up
            self._waste_tidied = waste
        offered, groups = self.group_index.to_rows(readings), self.group_index.groups.rows
        rows, refused = admit(offered, groups, latest_ns)
        if len(rows) < len(offered):
            self._refused += len(offered) - len(rows)
            late = offered.compress(refused & (offered["ts"] <= latest_ns))
            self.needs_snapshot |= bool((late["ts"] >= groups["stored_closed"][late["group"]]).any())
        if source:
            self.watermarks.observe(offered, source, now_ns, latest_ns)
        if self.is_full:
            self.spilled.add(batch, rows, repeats)
        else:
            self.buffer.add(rows)
        self._keep_within_limits()
        return refused

    def complete(self) -> Ints | None:
        """The bounds to `close` by, if that would close anything."""
        bounds = self.watermarks.complete()
        return bounds if (self.earliest_open() < bounds).any() else None

    def earliest_open(self) -> Ints:
        """The time of each group's earliest reading that is buffered or spilled."""
        return np.minimum(self.buffer.earliest, self.spilled.earliest(len(self.group_index.groups)))

    def everything(self) -> Ints:
        """The bounds to `close` by once the input has ended."""
        return np.full(len(self.group_index.groups), FOREVER)

    def close(self, bounds: Ints, fetch: Fetch) -> Generator[ClosedTicks]:
        """Close the ticks before each group's bound, as many at once as memory holds.

        The caller may `put_back` some of what it was just given, and may stop at any point.
        """
        self._bounds = bounds = bounds.copy()
        while True:
            loaded = np.minimum(bounds, self.spilled.earliest(len(bounds)))
            self._choose_ticks(loaded)
            groups = self.group_index.groups.rows
            loaded = np.where(groups["basis"] == Basis.UNDECIDED, NEVER, loaded - loaded % groups["tick"])
            if (self.buffer.earliest < loaded).any():
                if self._limiter and self._limiter.shed_streams(self.buffer, self.group_index):
                    self._forget_streams()
                if ticks := self.buffer.close(loaded):
                    yield ticks
            repeats, wanted = self.spilled.repeats, self.spilled.take(bounds, self._max_buffered // 2)
            if not wanted:
                return
            for (batch, own), (readings, latest) in zip(wanted.items(), fetch(list(wanted)), strict=True):
                if batch in repeats:
                    readings = readings.after(repeats[batch])
                if len(readings.groups) > len(own):
                    numbers = [self.group_index.get(name, -1) for name in readings.groups]
                    readings, _ = readings.of_groups(np.isin(numbers, own))
                self._restore_rows(self.group_index.to_rows(readings), latest)
            self._keep_within_limits()

    def put_back(self, ticks: ClosedTicks, which: Bools) -> None:
        """Open some of the ticks again that `close` has just given: for each group, its last few or all.

        Those groups get no further ticks from that call of `close`.
        """
        if which.any():
            self.buffer.put_back(ticks, which)
            self._bounds[ticks.group[which]] = NEVER

    def batch_of(self, ticks: ClosedTicks) -> SliceBatch:
        """The slices of what `close` has just given, in the same order."""
        return ticks.to_batch(self.group_index, np.arange(len(ticks)))

    def batches(self, bounds: Ints, fetch: Fetch) -> Iterator[SliceBatch]:
        """Close ticks, and give their slices. Each batch is in order of time and then of group name."""
        for ticks in self.close(bounds, fetch):
            yield ticks.to_batch(self.group_index, ticks.by_time_and_name(self.group_index))

    def tick_choice(self, group: str) -> TickChoice:
        """The tick of a group that has closed one, and where it comes from."""
        row = self.group_index.groups.rows[self.group_index[group]]
        return TickChoice(int(row["tick"]), Basis(row["basis"]))

    def evict_silent(self, duration_ns: int) -> list[str]:
        """Free the groups that have been silent for this long and have no tick left to close."""
        group_index, is_silent = self.group_index, self.watermarks.silent(duration_ns)
        if is_silent.any():
            is_silent &= (self.earliest_open() == FOREVER) | (
                group_index.groups.rows["basis"] == Basis.UNDECIDED
            )
        if not (silent := group_index.in_use(np.flatnonzero(is_silent).tolist())):
            return []
        bounds = np.full(len(group_index.groups), NEVER)
        bounds[silent] = FOREVER
        self.buffer.drop(bounds)
        self.spilled.take(bounds, FOREVER)
        self.watermarks.forget(silent)
        for number in silent:
            group_index.release(number)
        self._forget_streams()
        self.needs_snapshot = True
        return [group_index.names[number] for number in silent]

    def save(self) -> AlignerState:
        """The state is to be stored with the next commit."""
        group_index, rows = self.group_index, self.group_index.groups.rows
        numbers = np.fromiter(group_index.values(), np.int64, len(group_index))
        edges, seen, regulars = self.watermarks.save(numbers)
        times = map(GroupTimes, numbers.tolist(), rows["closed"][numbers].tolist(), edges, seen)
        timing = np.empty(len(numbers), _TIMING)
        timing["regulars"] = regulars
        for column in "tick", "basis", "has_ticked":
            timing[column] = rows[column][numbers]
        rows["stored_closed"], self.needs_snapshot = rows["closed"], False
        return AlignerState(
            dict(self.watermarks.positions),
            dict(zip(group_index, times, strict=True)),
            dict(group_index.released),
            group_index.to_packed(self.buffer.table.rows),
            self.spilled.table.rows.tobytes(),
            timing.tobytes(),
            self.watermarks.waits[numbers].tobytes(),
            dict(self.spilled.repeats),
        )

    def load(
        self, state: AlignerState, last_ticks: dict[str, int], stored_configs: GroupConfigs, now_ns: int
    ) -> None:
        """Take up a snapshot in an empty aligner. `stored_configs` were in force when it was saved.

        `last_ticks` has the start of each group's last tick, where that closed after the snapshot.
        """
        group_index, ticks = self.group_index, state.ticks(stored_configs)
        group_index.released = state.released
        for name in state.groups | last_ticks:
            number, choice = group_index[name], ticks.get(name) or configured_tick(stored_configs[name])
            closed = last_ticks[name] + choice.tick_ns if name in last_ticks else state.groups[name].closed
            if closed != NEVER:
                check_tick(name, choice.tick_ns, self._group_configs)
                group_index.resume(number, choice, closed)

        stored, count = state.groups.items(), len(state.groups)  # these groups have the first numbers
        seen = [now_ns if name in last_ticks else times.seen for name, times in stored]
        regulars = np.zeros(count, np.int64)
        if state.timing:
            timing, rows = np.frombuffer(state.timing, _TIMING), group_index.groups.rows[:count]
            rows["has_ticked"] = timing["has_ticked"] | [name in last_ticks for name in state.groups]
            self.watermarks.waits[:count], regulars = np.frombuffer(state.waits, WAITS), timing["regulars"]
        self.watermarks.observe(self._restore_rows(group_index.to_rows(state.buffer)), None, now_ns)
        self.watermarks.load([times.edge for _, times in stored], seen, regulars, now_ns)
        self.watermarks.positions.update(state.positions)

        spilled = np.frombuffer(state.spilled, SPILLED).copy()
        numbers = {times.number: number for number, (_, times) in enumerate(stored)}
        spilled["group"] = [numbers[number] for number in spilled["group"].tolist()]
        self.spilled.table.replace(spilled)
        self.spilled.repeats = state.repeats

    def _restore_rows(self, rows: AnyArray, latest_ns: int = FOREVER) -> AnyArray:
        """Buffer readings that were added before, but for those that have been dealt with. Returns them."""
        rows = admit(rows, self.group_index.groups.rows, latest_ns)[0]
        self.buffer.add(rows)
        return rows

    def _choose_ticks(self, bounds: Ints) -> None:
        """Let the groups that have no tick yet look at their readings from before these bounds."""
        groups = self.group_index.groups.rows
        is_due = (groups["basis"] == Basis.UNDECIDED) & (self.buffer.earliest < bounds)
        if not is_due.any():
            return
        rows = self.buffer.take(np.where(is_due, bounds, NEVER))
        for number, choice in choose_ticks(rows, bounds, groups["streams"]).items():
            self.group_index.set_tick(number, choice)
            self.needs_snapshot = True
        is_undecided = groups["basis"] == Basis.UNDECIDED
        self.buffer.set_aside(rows.compress(is_undecided[rows["group"]]))
        chosen = rows.compress(~is_undecided[rows["group"]])
        self.buffer.lone += len(chosen) - len(self._restore_rows(chosen))
        np.minimum(
            self.buffer.earliest,
            bounds + _LOOK_AGAIN_NS,
            out=self.buffer.earliest,
            where=is_due & is_undecided,
        )

    def _keep_within_limits(self) -> None:
        if self._limiter:
            self._limiter.shed_ticks(self.buffer, self.group_index)
            if self.group_index.name_bytes > max(2 * MAX_SLICE_BYTES, 2 * self._name_bytes_tidied):
                self._limiter.shed_streams(self.buffer, self.group_index)
                self._forget_streams()

    def _forget_streams(self) -> None:
        """Keep only the names of the regular streams, and of those that have a reading in memory."""
        buffered, (group, stream) = self.buffer.table.rows, self.watermarks.regulars()
        kept = np.empty(len(buffered) + len(group), READING)
        kept["group"], old = np.append(buffered["group"], group), np.append(buffered["stream"], stream)
        kept["stream"] = old
        self.group_index.keep_streams_of(kept)
        self.watermarks.renumber(kept["group"], old, kept["stream"])
        buffered["stream"] = kept["stream"][: len(buffered)]
        self._name_bytes_tidied = self.group_index.name_bytes
