"""The second stage: all the groups of one routed partition, from packs to deltas."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from comove.arrays import Ints
from comove.durations import MILLISECOND, SECOND
from comove.pipeline.aligner import MAX_HELD, Aligner, AlignerState, Fetch
from comove.pipeline.group import Outcome, SliceRecord
from comove.pipeline.groups import Groups, GroupsState
from comove.pipeline.limits import Excess, Limiter
from comove.pipeline.packed import Packed
from comove.pipeline.progress import Source
from comove.pipeline.route import Pack
from comove.pipeline.rules import AlignRules, Limits, Rulebook
from comove.pipeline.times import NEVER


class Rejection(NamedTuple):
    """An input record that is to become a dead letter."""

    source: Source
    offset: int
    reason: str
    detail: str
    lateness: int = 0


class Snapshot(Struct):
    position: int
    aligner: AlignerState
    groups: GroupsState


class Shard:
    def __init__(
        self,
        rulebook: Rulebook,
        align: AlignRules,
        limits: Limits,
        refuse: Callable[[Excess], None],
        max_held: int = MAX_HELD,
    ) -> None:
        """`refuse` gets what is past the limits. A restore from an earlier snapshot would give that again."""
        self.position = 0  # the offset of the next pack
        self.readings = 0  # that were accepted
        self.refused = 0  # readings that were late or too far ahead
        self.density = 1.0  # readings in a record of the input, going by the last pack
        self.groups = Groups(rulebook)
        self._limiter = Limiter(limits, self.groups.regulars, refuse)
        self.aligner = Aligner(rulebook, align.idle_timeout, max_held, self._limiter)
        self._align = align

    def take(self, offset: int, pack: Pack, now: int) -> list[Rejection]:
        self.position = offset + 1
        progress = self.aligner.progress
        known = progress.positions.get(pack.source, 0)
        if pack.position <= known:
            return []
        unreadable = pack.unreadable.items()
        rejections = [Rejection(pack.source, at, "unreadable", why) for at, why in unreadable if at >= known]
        if 0 < known < pack.oldest:
            detail = (
                f"the records from offset {known} to {pack.oldest - 1} were deleted before they were read"
            )
            rejections.append(Rejection(pack.source, known, "lost", detail))
        if pack.readings:
            rejections += self._take_readings(offset, pack, pack.readings, known, now)
        progress.advance(pack.source, pack.position)
        return rejections

    def close(self, bounds: Ints, fetch: Fetch) -> Generator[Outcome]:
        """Track each tick before `bounds`. The caller may stop early, by closing the generator."""
        with closing(self.aligner.close(bounds, fetch)) as slices:
            for group, new in slices:
                yield self.groups[group].push(new)

    def retire_silent(self) -> list[Outcome]:
        return self.groups.retire(self.aligner.release_silent(self._align.group_ttl))

    def save(self) -> Snapshot:
        return Snapshot(self.position, self.aligner.save(), self.groups.save())

    def load(self, snapshot: Snapshot, slices: Iterable[SliceRecord], now: int) -> None:
        """Take up a snapshot, and track again the slices that closed after it.

        The packs from `snapshot.position` on must then be taken again; what they had led to is not repeated.
        """
        state, closed_since = snapshot.aligner, {}
        closed = state.released | {group: times.closed for group, times in state.groups.items()}
        self.groups.load(snapshot.groups)
        for record in slices:
            if record.ts * MILLISECOND >= closed.get(record.group, NEVER):
                closed_since[record.group] = self.groups.redo(record)
        self.aligner.load(state, closed_since, now)
        self.position = snapshot.position

    def _take_readings(
        self, offset: int, pack: Pack, readings: Packed, known: int, now: int
    ) -> list[Rejection]:
        origins = np.frombuffer(pack.offsets, "<i8")
        if repeats := int(origins.searchsorted(known)):
            readings, origins = readings.after(repeats), origins[repeats:]
        self.density = max(1.0, len(origins) / (pack.position - known))
        readings, admitted = self._limiter.admit(readings, self.aligner.directory)
        origins = origins[admitted]
        refused = self.aligner.add(offset, readings, pack.source, now, pack.latest)
        count = int(np.count_nonzero(refused))
        self.readings, self.refused = self.readings + len(refused) - count, self.refused + count
        if not count:
            return []
        group_of, stream, times, _ = readings.columns
        rows = np.flatnonzero(refused)
        records, first = np.unique(origins[rows], return_index=True)
        rejections = []
        for record, row in zip(records.tolist(), rows[first].tolist(), strict=True):
            ts, group = int(times[row]), readings.groups[group_of[stream[row]]]
            if ts > pack.latest:
                detail = "its time is more than max_ahead past the worker's clock"
                rejections.append(Rejection(pack.source, record, "future", detail))
            else:
                lateness = self.aligner.directory.closed(group) - ts
                detail = f"its time is {lateness / SECOND:g}s before the end of the group's last tick"
                rejections.append(Rejection(pack.source, record, "late", detail, lateness))
        return rejections
