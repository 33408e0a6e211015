"""A shard's state in Kafka.

Every commit ends with a checkpoint, which says how far the routed partition has been read. Now and then it
also holds a snapshot of the shard. What happened since that is in the slices topic (the ticks that closed)
and the routed topic (the readings that are still open), and is replayed from there. The little that is
kept of an evicted group is in no snapshot: it is written once, under a key of its own.
"""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, suppress
from typing import NamedTuple

from msgspec import Struct, structs

from comove.clusters.slices import SliceHeader
from comove.errors import StateError
from comove.kafka.client.errors import OffsetOutOfRange, lost_state
from comove.kafka.client.protocols import BEGINNING, Record, offset_of
from comove.kafka.client.reader import RangeReader, chunks_in, latest_values
from comove.kafka.clock import Clock
from comove.kafka.runtime.context import Context, TaskClients
from comove.kafka.runtime.end_offsets import check_topic_ids
from comove.kafka.runtime.turns import TURNS
from comove.kafka.topics import Topics, check_partitions
from comove.kafka.worker import metrics
from comove.kafka.worker.continuity import FormerInput, check_is_new, follow_topics
from comove.pipeline.changelog import SliceReader, SliceRecord, StoredSlices, decode_header
from comove.pipeline.encoded import EncodedReadings
from comove.pipeline.repartition import RoutedBatch
from comove.pipeline.serde import from_bytes, to_bytes, to_pieces
from comove.pipeline.shard import EvictedGroup, Shard, Snapshot

HEAD_KEY = b"head"  # of the checkpoint; the chunks of the snapshot have numbers for keys
_EVICTED = b"evicted/"  # and the group's name

# A snapshot is taken after this much processor time, which a restore would have to spend again, or at this
# age, as routed batches are kept until a snapshot no longer needs them. The first of each holds if it is
# affordable.
_WORK_S, _MOST_WORK_S = 0.4, 5.0
_AGE_S, _MOST_AGE_S = 60.0, 1800.0
_WORK_PER_SNAPSHOT = 10  # times a snapshot's own cost, where that is more
# It is affordable if it is small, or if the input since the last one was several times its size.
_SMALL_BYTES = 2**14
_BYTES_PER_READING = 3


class Checkpoint(Struct):
    partitions: int
    topic_ids: dict[str, str]
    position: int = 0  # the routed offset to take next
    chunks: int = 0  # of the snapshot
    snapshot_at: int = 0  # a checkpoints offset at or before the snapshot
    slices_from: int = 0  # a slices offset at or before the first that the snapshot lacks
    needed_from: int = 0  # the first routed offset that a restore may read
    former_inputs: dict[str, FormerInput] = {}
    has_evicted: bool = False  # whether the topic has records of evicted groups

    def snapshot_in(self, latest: Mapping[bytes, bytes]) -> bytes:
        """The stored snapshot, or nothing if a chunk is not among these values."""
        chunks = chunks_in(latest, _chunk_key)[: self.chunks]
        return b"".join(chunks) if len(chunks) == self.chunks else b""


class CheckpointStore:
    def __init__(self, context: Context, clients: TaskClients) -> None:
        self.checkpoint = Checkpoint(context.config.partitions, context.end_offsets.topic_ids)
        self._context = context
        self._topics, self._admin, self._clock = context.topics, context.admin, context.clock
        self._shard, self._reader, self._transaction = clients.shard, clients.reader, clients.transaction

    def restore(self, shard: Shard) -> None:
        """Bring an empty shard to the state of the last commit."""
        stored = self._read_checkpoint(self._hint()) or self._read_checkpoint(BEGINNING)
        if stored is None:
            check_is_new(self._context, self._shard)
            return
        checkpoint, snapshot = stored
        check_partitions("the stored state", checkpoint.partitions, self.checkpoint.partitions)
        ids = self.checkpoint.topic_ids
        check_topic_ids({topic: known for topic, known in checkpoint.topic_ids.items() if topic in ids}, ids)

        evicted = self._read_evicted() if checkpoint.has_evicted else {}
        slices = (
            (record.key() or b"", record.value())
            for record in self._scan(self._topics.slices, checkpoint.slices_from)
        )
        shard.load(snapshot, evicted, slices, self._clock.time_ns())
        if shard.position < checkpoint.position:
            with closing(self._scan(self._topics.routed, shard.position)) as records:
                for record in records:
                    shard.process(
                        offset_of(record),
                        from_bytes(record.value() or b"", RoutedBatch),
                        self._clock.time_ns(),
                    )
                    if shard.position >= checkpoint.position:
                        break
        former = follow_topics(
            self._context, self._shard, shard, checkpoint.topic_ids, checkpoint.former_inputs
        )
        self.checkpoint = structs.replace(checkpoint, topic_ids=ids, former_inputs=former)

    def stored_slices(self, groups: set[str]) -> Iterator[StoredSlices]:
        """Read the whole slices topic for the records that have slices of these groups."""
        reader = SliceReader()
        for record in self._scan(self._topics.slices, BEGINNING):
            value = record.value()
            if value and (reader.unfinished or not groups.isdisjoint(from_bytes(value, SliceRecord).groups)):
                yield reader.read(record.key(), value)

    def spilled(self, offsets: list[int]) -> Iterator[tuple[EncodedReadings, int]]:
        for record in self._reader.pick(self._topics.routed, self._shard, offsets):
            batch = None if record is None else from_bytes(record.value() or b"", RoutedBatch)
            if not batch or not batch.readings:
                raise self._lost(self._topics.routed)
            yield batch.readings, batch.latest

    def write_snapshot(self, shard: Shard) -> int:
        """Also delete the slices that it makes needless. Returns its size."""
        topics, checkpoint = self._topics, self.checkpoint
        for key, value in shard.groups.prune():
            self._transaction.send(topics.slices, key, value)
        for name, group in shard.take_evictions().items():
            self._transaction.send(topics.checkpoints, _EVICTED + name.encode(), to_bytes(group))
            checkpoint.has_evicted = True
        size = 0

        def pieces() -> Iterator[bytes | memoryview]:
            nonlocal size
            for piece in TURNS.each(to_pieces(shard.save(lazily=True))):
                size += len(piece)
                yield piece

        self._transaction.flush()
        partitions = [(topics.checkpoints, self._shard), (topics.slices, self._shard)]
        checkpoint.snapshot_at, checkpoint.slices_from = map(
            self._admin.end_offsets(partitions).__getitem__, partitions
        )
        checkpoint.chunks = self._transaction.send_chunks(
            topics.checkpoints, _chunk_key, pieces(), checkpoint.chunks
        )
        checkpoint.needed_from = min([shard.position, *shard.aligner.spilled.first_batch()])
        metrics.STATE_BYTES.labels(self._shard).set(size)
        return size

    def write_checkpoint(self, shard: Shard) -> None:
        self.checkpoint.position = shard.position
        self._transaction.send(self._topics.checkpoints, HEAD_KEY, to_bytes(self.checkpoint))

    def _hint(self) -> int:
        """Where the last snapshot begins, or an earlier one did. It rides on the group's committed offset."""
        committed = self._reader.group_offset((self._topics.routed, self._shard))
        return int(committed.metadata) if committed and committed.metadata.isdigit() else BEGINNING

    def _read_checkpoint(self, start: int) -> tuple[Checkpoint, Snapshot] | None:
        latest: dict[bytes, bytes] = {}
        with suppress(StateError):
            latest = latest_values(self._scan(self._topics.checkpoints, start))
        if not (encoded := latest.get(HEAD_KEY)):
            return None
        checkpoint = from_bytes(encoded, Checkpoint)
        snapshot = checkpoint.snapshot_in(latest)
        latest.clear()  # as it may be large
        return (checkpoint, from_bytes(snapshot, Snapshot)) if snapshot else None

    def _read_evicted(self) -> dict[str, EvictedGroup]:
        return {
            key.removeprefix(_EVICTED).decode(): from_bytes(record.value() or b"", EvictedGroup)
            for record in self._scan(self._topics.checkpoints, BEGINNING)
            if (key := record.key() or b"").startswith(_EVICTED)
        }

    def _scan(self, topic: str, start: int) -> Generator[Record]:
        (end,) = self._admin.end_offsets([(topic, self._shard)]).values()
        try:
            if end and start != end:
                yield from self._reader.scan(topic, self._shard, start, end)
        except OffsetOutOfRange:
            raise self._lost(topic) from None

    def _lost(self, topic: str) -> StateError:
        return lost_state(f"{topic}/{self._shard}")


class SnapshotSchedule:
    """Says when a commit must also hold a snapshot. The first must, to store the settings now in use."""

    def __init__(self, shard: Shard, clock: Clock) -> None:
        self.is_forced = True
        self._shard, self._clock = shard, clock
        # Of the last one: its size and cost, and the shard's readings, processor time and clock after it.
        self._bytes = self._readings = 0
        self._cost_s = self._work_s = self._taken_at = 0.0

    @property
    def is_affordable(self) -> bool:
        return self._bytes <= _SMALL_BYTES + _BYTES_PER_READING * (self._shard.readings - self._readings)

    @property
    def is_due(self) -> bool:
        work_s, age_s = (_WORK_S, _AGE_S) if self.is_affordable else (_MOST_WORK_S, _MOST_AGE_S)
        return (
            self.is_forced
            or self._clock.thread_time() - self._work_s >= max(work_s, _WORK_PER_SNAPSHOT * self._cost_s)
            or self._clock.monotonic() - self._taken_at >= age_s
        )

    def take(self, write: Callable[[Shard], int]) -> None:
        """`write` stores a snapshot, and returns its size."""
        began = self._clock.thread_time()
        self._bytes, self._readings, self.is_forced = write(self._shard), self._shard.readings, False
        self._work_s, self._taken_at = self._clock.thread_time(), self._clock.monotonic()
        self._cost_s = self._work_s - began


class GroupSummary(NamedTuple):
    """A group as of its latest slice."""

    ticks: int
    ts: int
    header: SliceHeader


def stored_groups(reader: RangeReader, topics: Topics, shard: int) -> tuple[dict[str, GroupSummary], int]:
    """A shard's groups at its last snapshot, and the offset of the slices that have closed since.

    This is for readers other than the shard's owner. The slices topic would have to be read whole to tell it.
    """
    topic = topics.checkpoints
    ends = reader.ends_by_topic([topic], shard)

    def records_from(start: int) -> dict[bytes, bytes]:
        return latest_values(reader.read(shard, {topic: start}, ends))

    head_at = reader.rewind(topic, shard, ends[topic], lambda record: record.key() == HEAD_KEY, 1)
    if not (encoded := records_from(head_at).get(HEAD_KEY)):
        return {}, BEGINNING
    checkpoint = from_bytes(encoded, Checkpoint)
    snapshot = from_bytes(checkpoint.snapshot_in(records_from(checkpoint.snapshot_at)), Snapshot)
    return {
        name: GroupSummary(group.tracker.ticks, group.tracker.ts, decode_header(name, group.header))
        for name, group in snapshot.groups.groups.items()
        if group.tracker.ticks
    }, checkpoint.slices_from


def _chunk_key(number: int) -> bytes:
    return b"%d" % number
