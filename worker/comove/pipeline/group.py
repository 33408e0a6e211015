"""One group's clusters and families, and what each event in its life gives."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Self, cast

import numpy as np
from msgspec import Struct

from comove.answers.families import Families
from comove.answers.messages import Family
from comove.answers.state import FamiliesState
from comove.clusters.deltas import Delta, Stream
from comove.clusters.prepare import ticks_remembered
from comove.clusters.rules import ClusterRules
from comove.clusters.state import Slice, TrackerState
from comove.clusters.tracker import Tracker
from comove.pipeline.names import join_names, split_names

_DOUBLE = np.dtype("<f8")
_SLOT_STEP = 512  # most changes of `window` then leave each slice's slot as it is


class SliceRecord(Struct):
    """A record of the slices topic."""

    group: str
    tick: int  # counts the group's ticks from 0
    ts: int
    streams: bytes  # joined
    values: bytes  # little-endian doubles, NaN where missing
    refused: str | None

    def load(self) -> Slice:
        values = np.frombuffer(self.values, _DOUBLE).astype(np.float64)
        return Slice(self.ts, _split(self.streams), values, self.refused)


class Outcome(Struct, gc=False):
    """What happened to a group at one moment."""

    tracker: Tracker
    deltas: list[Delta]
    families: list[Family]
    record: SliceRecord | None = None  # if it was a tick
    retired: bool = False


class GroupState(Struct):
    tracker: TrackerState
    families: FamiliesState


class Group:
    def __init__(self, tracker: Tracker, families: Families | None = None) -> None:
        self.tracker = tracker
        self.families = families or Families(tracker.group, tracker.rules)
        self._listed: Sequence[Stream] = ()
        self._joined = b""

    def push(self, new: Slice, settled: bool = False) -> Outcome:
        tracker = self.tracker
        deltas = tracker.push(new, settled)
        if new.streams is not self._listed:
            self._listed, self._joined = new.streams, join_names(cast(Sequence[str], new.streams))
        values = np.asarray(new.values, _DOUBLE).tobytes()
        record = SliceRecord(
            tracker.group, tracker.ticks - 1, new.ts, self._joined, values, tracker.latest.refused
        )
        return Outcome(tracker, deltas, self.families.update(new.ts, deltas), record)

    def retire(self) -> Outcome:
        dissolved = self.families.retire(self.tracker.latest.ts)
        return Outcome(self.tracker, self.tracker.retire("idle"), dissolved, retired=True)

    def rebuild(self, rules: ClusterRules, stored: Sequence[Slice]) -> Outcome:
        """Expire the answer, and announce the one that other rules give for the stored slices."""
        ts = self.tracker.latest.ts
        dissolved = self.families.retire(ts)
        self.tracker, deltas = self.tracker.rebuilt(rules, stored)
        self.families = Families(self.tracker.group, rules)
        return Outcome(self.tracker, deltas, dissolved + self.families.update(ts, deltas))

    def save(self) -> GroupState:
        return GroupState(self.tracker.save(), self.families.save())

    @classmethod
    def load(cls, name: str, rules: ClusterRules, state: GroupState) -> Self:
        return cls(Tracker.load(name, rules, state.tracker), Families.load(name, rules, state.families))


@lru_cache(4)
def _split(streams: bytes) -> tuple[str, ...]:
    """One slice after another mostly names the same streams, and a tracker is quick to see that."""
    return tuple(split_names(streams))


def slices_needed(rules: ClusterRules) -> int:
    """How many of the latest slices decide the answer."""
    return rules.window + ticks_remembered(rules)


@lru_cache
def slots(rules: ClusterRules) -> int:
    """How many of a group's slices the slices topic keeps."""
    return -(-slices_needed(rules) // _SLOT_STEP) * _SLOT_STEP
