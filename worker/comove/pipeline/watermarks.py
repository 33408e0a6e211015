"""Each group's watermark: the time before which its readings are taken to be complete.

`assess.py` finds a candidate from the streams that have been heard. The watermark follows it as far as every
input partition is known to hold nothing earlier that is unread. A partition shows that in one of two ways.

    By its front   The group's streams on it have moved on, by more than readings are out of order.
    By a barrier   Note the candidate, let some time go by, note the input's end offsets, and wait until the
                   partition has been read that far. This also settles a partition that has nothing to say.
"""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from comove.arrays import AnyArray, Bools, Ints
from comove.growable import GrowableArray
from comove.jit import kernel
from comove.partitions import Partition
from comove.pipeline.assess import AFTER_BATCH, AT_POLL, BEFORE_CLOSING, assess
from comove.pipeline.streams import LANE, PROGRESS, RESTORED, STREAM, Moment, make_room, observe
from comove.pipeline.waits import FIRST_WAIT_NS, LEAST_IDLE_TIMEOUT_NS, WAITS
from comove.times import FOREVER, NEVER, SECOND

_MAX_BARRIERS = 32  # waiting at once; in a long backlog the newest replaces the one before
_CAUGHT_UP_NS = 3 * SECOND  # a worker that has read all that was sent this long ago is caught up
_RECENT_STEPS = 4  # a stream keeps its number for this many of its steps after its last tick


class EndOffsets(NamedTuple):
    """The input's end offsets, asked for at the time `at` or later."""

    at: int
    ends: dict[Partition, int]
    steady_since: int  # when the brokers last came back: producers could deliver nothing before then


class _Note(NamedTuple):
    """The groups' candidates at one time. NEVER stands for a group that an array does not concern."""

    at_ns: int
    candidates: Ints  # of all groups; they hold once the idle timeout has gone by
    keyed: Ints  # of prompt groups whose streams each keep to one partition; they hold at once
    spread: Ints  # of the other groups with a learned grace; they hold at once as far as a lane's front


class _Barrier(NamedTuple):
    end_offsets: EndOffsets
    ripe: _Note | None  # the last note that was the idle timeout old at the time of `end_offsets`
    fresh: _Note | None  # the last note of all at that time
    unreached: set[Partition]


class Watermarks:
    def __init__(self, groups: GrowableArray, idle_timeout_ns: int | None) -> None:
        """`groups` is the group index's table. Without `idle_timeout_ns`, each group learns its own."""
        self.positions: dict[Partition, int] = {}  # the next offset of each
        self._groups, self._idle_timeout_ns = groups, idle_timeout_ns
        self._progress, self._waits = GrowableArray(PROGRESS), GrowableArray(WAITS)
        self._streams, self._streams_used = np.zeros(0, STREAM), 0
        self._lane_of: dict[Partition | None, int] = {None: RESTORED}
        self._lanes = np.zeros((0, 1), LANE)  # (groups, partitions), with spare rows
        self._expected: list[Partition] = []
        self._expected_lanes = np.empty(0, np.int64)
        self._notes: deque[_Note] = deque()
        self._barriers: list[_Barrier] = []
        self._observed_at: Moment | None = None  # the last batch's, until it has been assessed for closing
        self._settled_ns = self._steady_since_ns = self._polled_ns = 0

    @property
    def waits(self) -> AnyArray:
        """A row of WAITS for each group."""
        self._fit()
        return self._waits.rows

    def observe(
        self, rows: AnyArray, source: Partition | None, now_ns: int, latest_ns: int = FOREVER
    ) -> None:
        """Take note of readings from a partition, or from a snapshot. Those after `latest_ns` are refused."""
        lane, moment = self._lane(source), self._moment(now_ns)
        tables = self._tables()
        observe(rows, lane, latest_ns, moment, *tables)
        assess(0, AFTER_BATCH, moment, *tables)
        self._observed_at = moment

    def advance(self, source: Partition, position: int) -> None:
        """Every record of `source` before `position` has been observed."""
        self.positions[source] = position
        self._pass_barriers([source])

    def expect(self, sources: Iterable[Partition]) -> None:
        """These are all the input's partitions."""
        if (listed := list(sources)) != self._expected:
            self._expected, self._expected_lanes = listed, np.array(list(map(self._lane, listed)), np.int64)

    def observe_end_offsets(self, end_offsets: EndOffsets, now_ns: int) -> None:
        """Set a barrier, and look at every group again, since time has passed."""
        self.expect(end_offsets.ends)
        self._steady_since_ns = end_offsets.steady_since
        ripe, ripe_by_ns = None, end_offsets.at - (self._idle_timeout_ns or LEAST_IDLE_TIMEOUT_NS)
        fresh = next((note for note in reversed(self._notes) if note.at_ns <= end_offsets.at), None)
        while self._notes and max(self._notes[0].at_ns, end_offsets.steady_since) <= ripe_by_ns:
            ripe = self._notes.popleft()
        del self._barriers[_MAX_BARRIERS - 1 :]
        self._barriers.append(_Barrier(end_offsets, ripe, fresh, set(end_offsets.ends)))
        self._pass_barriers(end_offsets.ends)

        watched_ns, self._polled_ns = min(now_ns - self._polled_ns, _CAUGHT_UP_NS), now_ns
        if len(self._groups):
            assess(max(0, watched_ns), AT_POLL, self._moment(now_ns), *self._tables())
            self._observed_at = None
            self._take_note(now_ns)

    def complete(self) -> Ints:
        """For each group, the end of the last tick that may close."""
        if self._observed_at:
            assess(0, BEFORE_CLOSING, self._observed_at, *self._tables())
            self._observed_at = None
        self._fit()
        tables = self._groups.rows, self._progress.rows, self._waits.rows, self._lanes
        return _watermarks(self._expected_lanes, *tables)

    def held_up(self, earliest_open: Ints) -> dict[Partition, float]:
        """For each partition, the longest stretch of a group's time that stays open on its account."""
        self._fit()
        progress, lanes = self._progress.rows, self._lanes[: len(self._groups)]
        since, held_up = np.maximum(earliest_open, progress["flush"]), {}
        for source, lane in zip(self._expected, self._expected_lanes, strict=True):
            shown = np.maximum(np.maximum(lanes["front"][:, lane], lanes["released"][:, lane]), since)
            held_up[source] = float(np.subtract(progress["edge"], shown, dtype=float).max(initial=0))
        return held_up

    def silent(self, duration_ns: int) -> Bools:
        """The groups for which nothing has been sent for this long."""
        self._fit()
        is_silent: Bools = self._progress.rows["seen"] <= self._settled_ns - duration_ns
        return is_silent

    def forget(self, groups: list[int]) -> None:
        """These numbers will go to other groups. The streams must be renumbered next."""
        self._fit()
        self._streams["is_member"][self._places()[np.isin(self._numbers()[0], groups)]] = False
        self._reset(groups)
        for note in *self._notes, *(note for b in self._barriers for note in (b.ripe, b.fresh) if note):
            noted = [group for group in groups if group < len(note.candidates)]
            note.candidates[noted] = note.keyed[noted] = note.spread[noted] = NEVER

    def regulars(self) -> tuple[Ints, Ints]:
        """The groups and numbers of the streams that are worth remembering without an open reading."""
        (group, number), places, streams = self._numbers(), self._places(), self._streams
        is_regular = (streams["is_member"] & (streams["step"] > 0))[places]
        group, number, places = group[is_regular], number[is_regular], places[is_regular]
        recent_ns = streams["ts"][places] + _RECENT_STEPS * streams["step"][places]
        is_recent = recent_ns >= self._groups.rows["closed"][group]
        return group[is_recent], number[is_recent]

    def renumber(self, group: AnyArray, old: AnyArray, new: AnyArray) -> None:
        """The group index has numbered these streams anew, and forgotten the others."""
        progress, before = self._progress.rows, self._streams
        old_places = progress["first"][group] + old
        self._streams, self._streams_used, progress["room"] = np.zeros(0, STREAM), 0, 0
        self._tables()
        origin = np.full(self._streams_used, -1)
        origin[progress["first"][group] + new] = old_places
        self._streams[: len(origin)] = before.take(origin)

    def save(self, groups: Ints) -> tuple[list[int], list[int], Ints]:
        """For each of these groups its edge, when it was last seen, and how many regular streams it has."""
        self._fit()
        rows = self._progress.rows[groups]
        return (
            np.maximum(rows["edge"], rows["restored_edge"]).tolist(),
            rows["seen"].tolist(),
            rows["regulars"],
        )

    def load(self, edges: list[int], seen: list[int], regulars: Ints, now_ns: int) -> None:
        """What `save` gave, for the first groups. Streams are not stored, so they get time to be heard."""
        self._fit()
        rows, waits = self._progress.rows, self._waits.rows
        rows["seen"], stored = now_ns, rows[: len(edges)]
        stored["restored_edge"], stored["seen"], stored["regulars"] = edges, seen, regulars
        if self._idle_timeout_ns:
            waits["idle_timeout"] = self._idle_timeout_ns
        rows["hold_until"], rows["rushed_at"] = now_ns + waits["idle_timeout"], now_ns - LEAST_IDLE_TIMEOUT_NS

    def _moment(self, now_ns: int) -> Moment:
        is_caught_up = now_ns - self._settled_ns <= _CAUGHT_UP_NS
        return Moment(
            now_ns, self._settled_ns, self._steady_since_ns, is_caught_up, not self._idle_timeout_ns
        )

    def _take_note(self, now_ns: int) -> None:
        rows = self._progress.rows
        is_keyed = rows["is_prompt"] & ~rows["is_spread"]
        candidates = rows["candidate"].copy()
        spread = np.where(self._groups.rows["learns_grace"], candidates, NEVER)
        self._notes.append(_Note(now_ns, candidates, np.where(is_keyed, candidates, NEVER), spread))

    def _pass_barriers(self, sources: Iterable[Partition]) -> None:
        for source in sources:
            for end_offsets, ripe, fresh, unreached in self._barriers:
                if source in unreached and self.positions.get(source, 0) >= end_offsets.ends[source]:
                    unreached.remove(source)
                    lane = self._lane(source)
                    if ripe:
                        _release(self._lanes, lane, ripe.candidates, ripe.candidates)
                    if fresh:
                        # A prompt group's time has moved on with the clock since the note.
                        since_ns = min(end_offsets.at - fresh.at_ns, SECOND)
                        _release(self._lanes, lane, fresh.keyed + since_ns, fresh.spread)
        passed = [place for place, barrier in enumerate(self._barriers) if not barrier.unreached]
        if passed:
            self._settled_ns = self._barriers[passed[-1]].end_offsets.at
            del self._barriers[: passed[-1] + 1]

    def _lane(self, source: Partition | None) -> int:
        if source not in self._lane_of:
            self._lane_of[source] = len(self._lane_of)
            self._lanes = np.hstack([self._lanes, _new_lanes(len(self._lanes), 1)])
        return self._lane_of[source]

    def _tables(self) -> tuple[AnyArray, AnyArray, AnyArray, AnyArray, AnyArray]:
        """What the kernels work on, with rows for every group and stream of the group index."""
        self._fit()
        groups, progress = self._groups.rows, self._progress.rows
        self._streams, self._streams_used = make_room(groups, progress, self._streams, self._streams_used)
        return groups, progress, self._waits.rows, self._streams, self._lanes

    def _fit(self) -> None:
        known, count = len(self._progress), len(self._groups)
        if known < count:
            self._progress.resize(count)
            self._waits.resize(count)
            if len(self._lanes) < count:
                self._lanes = np.vstack([self._lanes, _new_lanes(count, self._lanes.shape[1])])
            self._reset(list(range(known, count)))

    def _reset(self, groups: list[int]) -> None:
        progress, waits = self._progress.rows, self._waits.rows
        progress[groups], waits[groups], self._lanes[groups] = 0, 0, _new_lanes(1, 1)
        for time in "edge", "restored_edge", "candidate", "flush":
            progress[time][groups] = NEVER
        waits["idle_timeout"][groups] = self._idle_timeout_ns or FIRST_WAIT_NS

    def _numbers(self) -> tuple[Ints, Ints]:
        """The group and the number of every stream."""
        counts = self._tables()[0]["streams"]
        group = np.arange(len(counts)).repeat(counts)
        return group, np.arange(len(group)) - (counts.cumsum() - counts)[group]

    def _places(self) -> Ints:
        """Their rows in the table of streams."""
        group, number = self._numbers()
        places: Ints = self._progress.rows["first"][group] + number
        return places


def _new_lanes(groups: int, partitions: int) -> AnyArray:
    return np.full((groups, partitions), np.array((0, NEVER, NEVER), LANE))


@kernel
def _release(lanes: AnyArray, lane: int, outright: Ints, up_to_front: Ints) -> None:
    """A partition has passed a barrier."""
    for number in range(len(outright)):
        own = lanes[number, lane]
        own["released"] = max(own["released"], outright[number], min(up_to_front[number], own["front"]))


@kernel
def _watermarks(
    expected: Ints, groups: AnyArray, progress: AnyArray, waits: AnyArray, lanes: AnyArray
) -> Ints:
    """`expected` has the lanes of the input's partitions."""
    watermarks = np.empty(len(groups), np.int64)
    for number in range(len(groups)):
        group, state = groups[number], progress[number]
        # A backlog does not show how late senders are, so a learned grace is not relied on there.
        disorder = max(waits[number]["grace"], FIRST_WAIT_NS * group["learns_grace"])
        complete = state["candidate"] if len(expected) else NEVER
        for lane in expected:
            complete = min(
                complete, max(lanes[number, lane]["front"] - disorder, lanes[number, lane]["released"])
            )
        complete = max(complete, state["flush"])
        watermarks[number] = complete - complete % group["tick"]
    return watermarks
