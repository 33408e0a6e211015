"""The second stage: all the groups of one routed partition, from routed batches to deltas."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Self

import msgspec
import numpy as np
from msgspec import Struct, structs

from comove.arrays import Ints
from comove.config.groups import GroupConfig, GroupConfigs
from comove.config.schema import AlignConfig, ClusterConfig, LimitsConfig
from comove.pipeline.aligner import MAX_BUFFERED, Aligner, AlignerState, Fetch
from comove.pipeline.changelog import SliceReader
from comove.pipeline.encoded import EncodedReadings
from comove.pipeline.fairness import ClusterMemory, rations
from comove.pipeline.groups import Groups, GroupsState, ReadChangelog
from comove.pipeline.limits import Excess, Limiter
from comove.pipeline.output import Output
from comove.pipeline.readings import Decoded, Readings
from comove.pipeline.rejections import Ledger, LedgerPage, RefusedReadings, Rejection
from comove.pipeline.repartition import DecodedBatch, RoutedBatch, repartition
from comove.pipeline.stepping import Wanted
from comove.pipeline.version_1 import GroupsState1
from comove.pipeline.watermarks import EndOffsets
from comove.times import FOREVER, MILLISECOND, NEVER, SECOND

# Batches that are still closed once time is up, as a cheap group's readings may be spilled behind a backlog.
_EXTRA_BATCHES = 2


class Snapshot(Struct):
    position: int
    aligner: AlignerState
    groups: GroupsState
    ledger: list[LedgerPage] = []

    @classmethod
    def from_version_1(cls, stored: memoryview) -> Self:
        old = msgspec.msgpack.decode(stored, type=_Snapshot1)
        return cls(old.position, old.aligner, old.groups.migrated())


class _Snapshot1(Struct):
    position: int
    aligner: AlignerState
    groups: GroupsState1


class EvictedGroup(Struct):
    """All that is kept of a group once it has been evicted, in case it reports again."""

    seq: int  # of its next delta
    closed_ns: int  # the end of its last tick


class Shard:
    def __init__(
        self,
        group_configs: GroupConfigs,
        align: AlignConfig,
        limits: LimitsConfig,
        refuse: Callable[[Excess], None],
        max_buffered: int = MAX_BUFFERED,
        *,
        memory: ClusterMemory | None = None,
        max_record_bytes: int = 2**26,
    ) -> None:
        """`refuse` gets what is past the limits. A restore from an earlier snapshot would give that again."""
        self.position = 0  # the offset of the next routed batch
        self.readings = 0  # that were accepted
        self.refused = 0  # readings that were late or too far ahead
        self.density = 1.0  # readings in a record of the input, going by the last batch
        self.has_ticks_left = False  # that the last `close` had no time for
        self.groups = Groups(group_configs, Wanted(clusters=True), memory, max_record_bytes)
        self._limiter = Limiter(limits, self.groups.previous_streams, refuse)
        self.aligner = Aligner(group_configs, align.idle_timeout, max_buffered, self._limiter)
        self.ledger = Ledger()
        self._align, self._group_configs = align, group_configs
        self._evictions: set[str] = set()  # that have not been stored

    @property
    def has_costly_groups(self) -> bool:
        return len(rations(self.groups.status()["peak_cost"])[0]) > 0

    def process(
        self, offset: int, batch: RoutedBatch, now: int
    ) -> tuple[list[Rejection], RefusedReadings | None]:
        """Take a routed batch. Returns the dead letters to write, and what to give notice of."""
        self.position = offset + 1
        watermarks = self.aligner.watermarks
        known = watermarks.positions.get(batch.source, 0)
        rejections = self.ledger.rejections(batch, watermarks.positions.get(batch.source))
        if batch.untimely:
            return rejections, None
        if batch.position < known:  # at `known` itself, it may hold the first part of a large record
            return [], None
        refused = self._take_readings(offset, batch, batch.readings, known, now) if batch.readings else None
        watermarks.advance(batch.source, batch.position)
        return rejections, refused

    def forget_input(self, topic: str) -> None:
        """Take the topic's records from any offset again, as it may have been deleted and created anew."""
        positions = self.aligner.watermarks.positions
        for source in [source for source in positions if source[0] == topic]:
            del positions[source]
        self.ledger.forget(topic)

    def close(
        self, bounds: Ints, fetch: Fetch, time_used: Callable[[], float] = lambda: 0
    ) -> Iterator[Output]:
        """Track the ticks before `bounds`, until `time_used` passes 1. Take all of the output."""
        extra_batches = _EXTRA_BATCHES
        for doublings in itertools.count():
            rationed, self.has_ticks_left = self._rationed(bounds, doublings), False
            for ticks in self.aligner.close(rationed, fetch):
                batch = self.aligner.batch_of(ticks)
                is_left = yield from self.groups.track_fairly(batch, lambda: time_used() > 1)
                self.aligner.put_back(ticks, is_left)
                self.has_ticks_left |= bool(is_left.any())
                if time_used() > 1 and (extra_batches := extra_batches - 1) < 0:
                    self.has_ticks_left = True
                    return
            if (rationed == bounds).all():
                return
            if time_used() > 1:
                self.has_ticks_left = True
                return

    def evict_silent(self) -> Iterator[Output]:
        silent = self.aligner.evict_silent(self._align.group_ttl)
        self._evictions.update(silent)
        return self.groups.evict(silent)

    def take_evictions(self) -> dict[str, EvictedGroup]:
        """The groups evicted since the last call. Store them beside the snapshot, which leaves them out."""
        seqs, closed, names = self.groups.evicted, self.aligner.group_index.released, sorted(self._evictions)
        self._evictions.clear()
        return {
            name: EvictedGroup(seqs.get(name, 0), closed.get(name, NEVER))
            for name in names
            if name in seqs or name in closed
        }

    def save(self, lazily: bool = False) -> Snapshot:
        """If `lazily`, the result is only for `to_pieces`."""
        aligner = structs.replace(self.aligner.save(), released={})
        return Snapshot(self.position, aligner, self.groups.save(lazily), self.ledger.save())

    def load(
        self,
        snapshot: Snapshot,
        evicted: dict[str, EvictedGroup],
        slices: Iterable[tuple[bytes, bytes | None]],
        now: int,
    ) -> None:
        """Take up a snapshot, and track again the records of the slices topic that came after it.

        The batches from `snapshot.position` on must then be processed again. They repeat no output.
        """
        state, reader, last_ticks = snapshot.aligner, SliceReader(), dict[str, int]()
        self._evictions = (
            state.released.keys() | snapshot.groups.evicted.keys()
        )  # a snapshot of format 1 has them
        state.released |= {
            name: group.closed_ns for name, group in evicted.items() if group.closed_ns != NEVER
        }
        self.groups.load(snapshot.groups, {name: group.seq for name, group in evicted.items()})
        for key, value in slices:
            if (stored := reader.read(key, value)).batch:
                last_ticks |= self.groups.replay(key, stored)
        last_ticks = {name: ts_ms * MILLISECOND for name, ts_ms in last_ticks.items()}
        self.aligner.load(state, last_ticks, snapshot.groups.group_configs, now)
        self.ledger = Ledger.load(snapshot.ledger)
        self.position = snapshot.position

    def resume(self, read: ReadChangelog) -> Iterator[Output]:
        """After a restore, change from the stored settings to the present ones."""
        yield self.groups.announce_evicted(sorted(self._evictions))
        yield from self.groups.reconfigure(self._group_configs, read)

    def _rationed(self, bounds: Ints, doublings: int) -> Ints:
        """Lower the bounds of costly groups, so that their backlog stays where it is until its turn comes."""
        costly, ticks = rations(self.groups.status()["peak_cost"])
        if not len(costly):
            return bounds
        names, group_index = list(self.groups.by_name), self.aligner.group_index
        numbers = np.array([group_index[names[at]] for at in costly.tolist()])
        earliest, rationed = self.aligner.earliest_open()[numbers], bounds.copy()
        span_ns = ticks * 2.0**doublings * group_index.groups.rows["tick"][numbers]
        is_held = span_ns < bounds[numbers].astype(float) - earliest
        rationed[numbers[is_held]] = earliest[is_held] + span_ns[is_held].astype(np.int64)
        return rationed

    def _take_readings(
        self, offset: int, batch: RoutedBatch, readings: EncodedReadings, known: int, now: int
    ) -> RefusedReadings | None:
        origins = np.frombuffer(batch.offsets, "<i8")
        if repeats := int(origins.searchsorted(known)):
            readings, origins = readings.after(repeats), origins[repeats:]
        self.density = max(1.0, len(origins) / max(1, batch.position - known))
        readings, admitted = self._limiter.admit(readings, self.aligner.group_index)
        origins = origins[admitted]
        refused = self.aligner.add(offset, readings, batch.source, now, batch.latest, repeats)
        count = int(np.count_nonzero(refused))
        self.readings, self.refused = self.readings + len(refused) - count, self.refused + count
        if not count:
            return None
        (group_of, stream, ts, _), group_index = readings.columns, self.aligner.group_index
        closed = group_index.groups.rows["closed"][list(map(group_index.__getitem__, readings.groups))]
        late, future = np.flatnonzero(refused & (ts <= batch.latest)), ts > batch.latest
        return RefusedReadings(
            batch.source, origins[late], closed[group_of[stream[late]]] - ts[late], origins[future]
        )


def warm_up() -> None:
    """Compile or load the kernels before real work waits for them, by running a few ticks."""
    ticks = np.arange(6).repeat(2)
    stream, values = np.arange(12, dtype=np.int32), 1.0 + ticks // 4 * (np.arange(12) % 2)
    readings = Readings([""], ["a", "b"] * 6, np.zeros_like(stream), stream, ticks * SECOND, values)
    decoded = DecodedBatch.of(Decoded(readings, stream, {}), np.arange(12))
    (batch,) = repartition(("", 0), [decoded], FOREVER, lambda _: 0).values()
    configs = GroupConfigs(GroupConfig(1, 0, ClusterConfig(alpha=0, min_streams=2, min_ticks=1)))
    shard = Shard(configs, AlignConfig(), LimitsConfig(), lambda _: None, max_buffered=1)
    shard.process(0, batch, 0)
    shard.aligner.watermarks.observe_end_offsets(EndOffsets(0, {batch.source: 0}, 0), 0)
    shard.aligner.watermarks.observe_end_offsets(EndOffsets(0, {batch.source: 0}, 0), 0)
    shard.aligner.complete()
    for _ in shard.close(shard.aligner.everything(), lambda _: ()):
        pass
    shard.groups.growing_clusters()
    shard.groups.prune()
    Groups(configs).load(shard.groups.save(), {})
