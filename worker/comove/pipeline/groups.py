"""A tracker for each group: how it starts, is stored, follows changed settings and is retired."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from comove.clusters.deltas import Delta, Stream
from comove.clusters.prepare import ticks_remembered
from comove.clusters.rules import ClusterRules
from comove.clusters.state import Slice, TrackerState
from comove.clusters.tracker import Tracker
from comove.durations import MILLISECOND, format_duration
from comove.errors import StateError
from comove.pipeline.rules import Rulebook

_SLOT_STEP = 512  # most changes of `window` then leave each slice's slot as it is


class SliceRecord(Struct):
    """A record of the slices topic."""

    group: str
    tick: int  # counts the group's ticks from 0
    ts: int
    streams: tuple[Stream, ...]
    values: bytes  # little-endian doubles, NaN where missing
    refused: str | None

    def load(self) -> Slice:
        return Slice(
            self.ts, self.streams, np.frombuffer(self.values, "<f8").astype(np.float64), self.refused
        )


class Outcome(NamedTuple):
    """What happened to a group at one moment."""

    tracker: Tracker
    deltas: list[Delta]
    slice: Slice | None = None  # if it was a tick
    retired: bool = False

    def record(self) -> SliceRecord:
        assert self.slice
        ts, streams, values, refused = self.slice
        stored = values.astype("<f8", copy=False).tobytes()
        return SliceRecord(self.tracker.group, self.tracker.ticks - 1, ts, tuple(streams), stored, refused)


class GroupsState(Struct):
    rulebook: Rulebook
    trackers: dict[str, TrackerState]
    retired: dict[str, int]


def slots(rules: ClusterRules) -> int:
    """How many of a group's slices the slices topic keeps."""
    return -(-(rules.window + ticks_remembered(rules)) // _SLOT_STEP) * _SLOT_STEP


class Groups:
    def __init__(self, rulebook: Rulebook) -> None:
        self.trackers: dict[str, Tracker] = {}
        self.rulebook = rulebook  # what the trackers follow: after `load`, the stored one
        self._retired: dict[str, int] = {}  # the next `seq` of each

    def push(self, group: str, new: Slice) -> Outcome:
        tracker = self.trackers.get(group) or self._start(group)
        return Outcome(tracker, tracker.push(new), tracker.latest)

    def retire(self, groups: Iterable[str]) -> list[Outcome]:
        trackers = [self.trackers.pop(group) for group in groups if group in self.trackers]
        outcomes = [Outcome(tracker, tracker.retire("idle"), retired=True) for tracker in trackers]
        self._retired.update((tracker.group, tracker.seq) for tracker in trackers)
        return outcomes

    def save(self) -> GroupsState:
        trackers = {group: tracker.save() for group, tracker in self.trackers.items()}
        return GroupsState(self.rulebook, trackers, dict(self._retired))

    def load(self, state: GroupsState) -> None:
        self.rulebook, self._retired = state.rulebook, state.retired
        for group, saved in state.trackers.items():
            self.trackers[group] = Tracker.load(group, self.rulebook[group].cluster, saved)

    def redo(self, record: SliceRecord) -> int:
        """Track a stored slice again, and return the end of its tick."""
        tracker = self.trackers.get(record.group) or self._start(record.group)
        if record.tick != tracker.ticks:
            raise StateError(
                f"the slices topic has lost tick {tracker.ticks} of the group {record.group!r}: it must be "
                "compacted, with no retention limit; `comove reset` starts afresh"
            )
        tracker.push(record.load(), settled=True)
        return record.ts * MILLISECOND + self.rulebook[record.group].tick

    def follow(
        self, rulebook: Rulebook, stored: Callable[[set[str]], Iterable[SliceRecord]]
    ) -> list[Outcome]:
        """Change to other rules. `stored` gives the slices that are kept of some groups, oldest first."""
        for group in [*self.trackers, *self._retired]:
            if (before := self.rulebook[group].tick) != (after := rulebook[group].tick):
                raise StateError(
                    f"the group {group!r} was stored with tick = {format_duration(before)}, and its slices "
                    f"cannot be cut again for {format_duration(after)}; set it back, or run `comove reset`"
                )
        self.rulebook = rulebook
        changed = {
            group for group, tracker in self.trackers.items() if tracker.rules != rulebook[group].cluster
        }
        rebuilt = {
            group
            for group in changed
            if not _same_answer(self.trackers[group].rules, rulebook[group].cluster)
        }
        for group in changed - rebuilt:
            self.trackers[group] = Tracker.load(group, rulebook[group].cluster, self.trackers[group].save())

        windows: dict[str, dict[int, SliceRecord]] = {group: {} for group in rebuilt}
        for record in stored(rebuilt) if rebuilt else ():
            rules = rulebook[record.group].cluster
            if record.tick >= self.trackers[record.group].ticks - rules.window - ticks_remembered(rules):
                windows[record.group][record.tick] = record
        outcomes = []
        for group in sorted(rebuilt):
            window = _unbroken(windows.pop(group), self.trackers[group].ticks)
            self.trackers[group], deltas = self.trackers[group].rebuilt(rulebook[group].cluster, window)
            outcomes.append(Outcome(self.trackers[group], deltas))
        return outcomes

    def _start(self, group: str) -> Tracker:
        tracker = Tracker.of(group, self.rulebook[group].cluster, self._retired.pop(group, 0))
        self.trackers[group] = tracker
        return tracker


def _same_answer(a: ClusterRules, b: ClusterRules) -> bool:
    """Whether only the limits differ."""
    return (
        structs.replace(a, max_clusters=b.max_clusters, max_members=b.max_members, max_work=b.max_work) == b
    )


def _unbroken(records: dict[int, SliceRecord], ticks: int) -> list[Slice]:
    """The latest slices, as far back as none is missing."""
    first = ticks
    while first - 1 in records and (first == ticks or records[first - 1].ts < records[first].ts):
        first -= 1
    return [records[tick].load() for tick in range(first, ticks)]
