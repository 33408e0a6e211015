"""A shard's groups, from its last snapshot. The slices topic would have to be read whole to tell them."""

from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING
from msgspec import Struct

from comove.kafka.published.log import Log
from comove.kafka.reader import latest_values
from comove.kafka.topics import Topics
from comove.kafka.worker.store import HEAD_KEY, Head
from comove.pipeline.formats import from_bytes
from comove.pipeline.names import join_names


class Latest(NamedTuple):
    """A group, as of its latest slice."""

    ticks: int
    ts: int
    streams: bytes  # joined

    @property
    def size(self) -> int:
        return self.streams.count(0xFF)


class _Slice(Struct, array_like=True):
    ts: int
    streams: list[str] | None


class _Tracker(Struct):
    ticks: int
    recent: list[_Slice]


class _Group(Struct):
    tracker: _Tracker


class _Groups(Struct):
    groups: dict[str, _Group]


class _Snapshot(Struct):
    """The part of a `Snapshot` that is of use here. The rest is skipped, not decoded."""

    groups: _Groups


def last_snapshot(log: Log, topics: Topics, shard: int) -> tuple[dict[str, Latest], int]:
    """The groups then, and the offset of the slices that have closed since."""
    topic = topics.checkpoints
    ends = log.ends([topic], shard)

    def records_from(start: int) -> dict[bytes, bytes]:
        return latest_values(log.read(shard, {topic: start}, ends))

    if not (stored := records_from(log.rewind(topic, shard, ends[topic], HEAD_KEY.__eq__, 1)).get(HEAD_KEY)):
        return {}, OFFSET_BEGINNING
    head = from_bytes(stored, Head)
    groups = from_bytes(head.snapshot_in(records_from(head.snapshot_at)), _Snapshot).groups.groups
    return {name: _latest(g.tracker) for name, g in groups.items() if g.tracker.recent}, head.slices_from


def _latest(tracker: _Tracker) -> Latest:
    streams = next(saved.streams for saved in reversed(tracker.recent) if saved.streams is not None)
    return Latest(tracker.ticks, tracker.recent[-1].ts, join_names(streams))
