"""The first stage on Kafka: consume the input, and repartition its readings by group into the routed topic.

It needs no transaction. Input offsets are committed only once their batches are stored, and a shard drops
what it has already seen.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from threading import Event

import numpy as np

from comove.config.groups import GroupConfigs
from comove.config.load import Config
from comove.decode.formats import decode_all, size_of
from comove.decode.records import Decoder
from comove.decode.suggest import FILTER_ADVICE, advice
from comove.errors import StateError
from comove.kafka.client.errors import (
    KafkaError,
    OffsetOutOfRange,
    RegistryUnavailable,
    raise_if_fatal,
    retry,
)
from comove.kafka.client.protocols import GroupOffset, Offsets, Record, batches_within, offset_of
from comove.kafka.runtime.context import Context
from comove.kafka.runtime.turns import TURN_S, TURNS
from comove.kafka.topics import shard_of
from comove.kafka.worker import metrics
from comove.kafka.worker.misconfiguration import MisconfigurationWarning, such_as
from comove.logs import log, warn_rarely
from comove.partitions import Partition
from comove.pipeline.readings import Decoded
from comove.pipeline.repartition import DecodedBatch, RoutedBatch, repartition, serialized
from comove.pipeline.series import SeriesTable
from comove.times import SECOND

_FIRST_RECORDS, _MOST_RECORDS = 100, 2_000  # that are decoded at once
_DECODE_BYTES = 2**20  # of input that is decoded at once
_ROUTED_BYTES = 4 * 2**20  # of decoded readings, after which they are sent
_TABLE_BYTES = 32 * 2**20  # of series' names, after which they are numbered anew

_LINGER_S = 0.004  # for which a poll may fill
_LONGEST_PAUSE_S = 0.5  # while readings trickle in; see `Pacer`
_SMALL_BATCHES_PER_S = 120
_FULL_BATCH = 200  # readings, which cost about as much to route as their batch itself does
_IDLE_WAIT_S = 0.1
_REPORT_EVERY_S = 0.1  # between telling shards of progress that had nothing for them
_COMMIT_EVERY_S = 1.0
_RETRY_PAUSE_S = 0.5


class Router:
    def __init__(self, context: Context, batcher: "Batcher", stop: Event) -> None:
        config, clients = context.config, context.clients
        self.problem: str | None = "joining the consumer group"
        self.positions: Offsets = {}  # of the partitions that are ours
        self._config, self._admin, self._stop = config, context.admin, stop
        self._clock, self._max_record_bytes = context.clock, context.max_record_bytes
        self._topics, self._batcher = context.topics, batcher
        self._unreported: dict[Partition, set[int]] = {}  # the shards that do not know its position
        self._polled: dict[Partition, list[Record]] = {}  # records that have yet to be decoded
        self._ends: Offsets = {}  # of the partitions that this step has read to their end
        self._committed: Offsets = {}
        self._report_at = self._commit_at = 0.0
        self._pacer = Pacer(config.group_configs())
        # A batch that is skipped would be lost, so the producer never gives up and never leaves a gap.
        patient = {"message.timeout.ms": 0, "enable.gapless.guarantee": True}
        self._producer = clients.producer(patient | batches_within(self._max_record_bytes))
        self._consumer = clients.consumer(self._topics.route_group)
        self._consumer.subscribe(config.input.topics, self._assign, self._revoke, self._lose)

    def step(self) -> None:
        taken = self._gather(most := self._batcher.most, 0)
        if taken < most and (taken or self._gather(1, _IDLE_WAIT_S)):
            if pause_s := self._pacer.pause_s(self._clock.monotonic()):
                self._clock.wait(self._stop, pause_s)
            taken += self._gather(most, _LINGER_S)
        with TURNS:
            if not self._take_a_turn(is_full=taken >= most):
                self._send_batches()
            while self._ends:
                self._advance(*self._ends.popitem(), {})
            if self._clock.monotonic() >= self._report_at:
                self._report()
        if self._clock.monotonic() >= self._commit_at:
            self._commit(0.1)

    def close(self) -> None:
        self._consumer.close()

    def _take_a_turn(self, is_full: bool) -> bool:
        """Take what was polled, and poll on while the polls are full. Returns False if the input ran dry."""
        until_s = self._clock.monotonic() + TURN_S
        while True:
            while self._polled:
                self._take(*self._polled.popitem())
            if self._ends or not is_full:
                return False
            if self._clock.monotonic() >= until_s:
                return True
            is_full = self._gather(most := self._batcher.most, 0) >= most

    def _gather(self, most: int, timeout_s: float) -> int:
        """Poll, and return how many records and partition ends came."""
        try:
            records, ends, errors = self._consumer.poll(most, timeout_s)
        except OffsetOutOfRange as gone:
            raise StateError(
                f"the next offset to read is no longer in {gone}: retention has deleted "
                "records that were never read. To accept the gap and keep the state, stop every worker "
                "and run `comove reset --offsets-only`"
            ) from None
        for error in errors:
            raise_if_fatal(error)
            log.warning("reading the input: %s", error)
        topics = self._config.input.topics
        for topic, of_topic in groupby(records, Record.topic) if topics[1:] else [(topics[0], records)]:
            for partition, run in groupby(of_topic, Record.partition):
                self._polled.setdefault((topic or "", partition or 0), []).extend(run)
        self._ends |= ends
        return len(records) + len(ends)

    def _take(self, source: Partition, records: list[Record]) -> None:
        if source not in self.positions:
            return
        try:
            for decoded in self._batcher.decode(records):
                if self._batcher.add(source, decoded):
                    self._send_batches()
            self.problem = None
        except RegistryUnavailable as error:
            self._read_again(source, str(error))

    def _read_again(self, source: Partition, problem: str) -> None:
        warn_rarely("registry", "%s; the input waits", problem)
        self.problem = problem
        self._send_batches()
        self._ends.pop(source, None)
        self._consumer.seek(source, self.positions[source])
        self._clock.wait(self._stop, _RETRY_PAUSE_S)

    def _send_batches(self) -> None:
        for source, position, batches in self._batcher.route(self._clock.time_ns()):
            self._advance(source, position, batches)
            self._pacer.count(batches.values())

    def _advance(self, source: Partition, position: int, batches: dict[int, RoutedBatch]) -> None:
        for shard, batch in batches.items():
            self._send(shard, batch)
        if position > self.positions.get(source, position):
            self.positions[source] = position
            self._unreported[source] = set(range(self._config.partitions)) - batches.keys()

    def _send(self, shard: int, batch: RoutedBatch) -> None:
        for record in serialized(batch, self._max_record_bytes):
            self._producer.send(self._topics.routed, None, record, shard)

    def _report(self) -> None:
        self._send_batches()
        while self._unreported:
            source, shards = self._unreported.popitem()
            for shard in shards:
                self._send(shard, RoutedBatch(source, self.positions[source]))
        self._report_at = self._clock.monotonic() + _REPORT_EVERY_S

    def _commit(self, timeout_s: float, wait: bool = False) -> None:
        """Commit the input offsets, if all that was read before them is stored within the timeout."""
        self._report()
        try:
            stored = self._producer.flush(timeout_s)
        except KafkaError as error:
            raise_if_fatal(error)
            raise StateError(f"cannot write to {self._topics.routed}: {error}") from None
        if stored and self.positions and self.positions != self._committed:
            try:
                self._consumer.commit(
                    {source: GroupOffset(at) for source, at in self.positions.items()}, wait
                )
                self._committed = dict(self.positions)
            except KafkaError as error:
                log.info("input offsets were not committed, so some records will be read again: %s", error)
        self._commit_at = self._clock.monotonic() + _COMMIT_EVERY_S

    def _assign(self, partitions: list[Partition]) -> Offsets:
        """A partition without a committed offset is read from its start."""
        committed = retry(lambda: self._consumer.committed(partitions), self._stop, self._clock)
        starts = {source: offset for source, (offset, _) in committed.items()}
        if new := [source for source in partitions if source not in starts]:
            starts |= retry(lambda: self._admin.start_offsets(new), self._stop, self._clock)
        for source, start in starts.items():
            if source in new or not start:  # so that one shard can tell, then or later, of deleted records
                self._send(self._batcher.shard_of(str(source)), RoutedBatch(source, start, oldest=start))
            self.positions[source] = 0
            self._advance(source, start, {})
        self.problem = None
        return starts

    def _revoke(self, partitions: list[Partition]) -> None:
        self._commit(2.0, wait=True)
        self._lose(partitions)

    def _lose(self, partitions: list[Partition]) -> None:
        """This may come in the middle of a step. The next owner reads again what we had polled."""
        for known in self.positions, self._unreported, self._polled, self._ends, self._batcher.waiting:
            for partition in partitions:
                known.pop(partition, None)


class Pacer:
    """Says how long to wait for more records.

    A burst is routed at once. But many agents, each at its own phase, make a steady trickle, and a batch for
    each shard from each of their flushes would cost far more than the readings do. So small batches draw on
    a token bucket, and once that is empty the router waits for it, up to a quarter of the shortest tick set.
    """

    def __init__(self, configs: GroupConfigs) -> None:
        ticks_ns = [config.tick for config in (configs.default, *configs.overrides.values()) if config.tick]
        self._longest_s = min([_LONGEST_PAUSE_S, *(tick_ns / SECOND / 4 for tick_ns in ticks_ns)])
        self._tokens, self._filled_at = float(_SMALL_BATCHES_PER_S), 0.0

    def count(self, batches: Iterable[RoutedBatch]) -> None:
        self._tokens -= sum(1 - batch.reading_count / _FULL_BATCH for batch in batches)

    def pause_s(self, now_s: float) -> float:
        tokens = self._tokens + _SMALL_BATCHES_PER_S * (now_s - self._filled_at)
        most_owed = _SMALL_BATCHES_PER_S * self._longest_s
        self._tokens, self._filled_at = min(max(tokens, -most_owed), _SMALL_BATCHES_PER_S), now_s
        return max(0.0, -self._tokens / _SMALL_BATCHES_PER_S)


class Batcher:
    """Turns input records into routed batches.

    Small records decode quickest a few at a time, as their Python objects then fit the processor's cache. All
    that follows is quickest in large batches. So decoded batches wait here until there are enough.
    """

    def __init__(self, config: Config, decode: Decoder) -> None:
        self.most = _FIRST_RECORDS  # records to decode at once, going by the size of the last ones
        self.waiting: dict[Partition, list[DecodedBatch]] = {}
        self.shard_of = lru_cache(100_000)(lambda group: shard_of(group, config.partitions))
        self._config, self._decode = config, decode
        self._table = SeriesTable()  # for the formats that do not number their series themselves
        self._bytes = 0  # added since nothing waited
        self._unreadable, self._filtered = (
            MisconfigurationWarning("unreadable"),
            MisconfigurationWarning("filtered", share=1, least=10_000),
        )

    def decode(self, records: list[Record]) -> Iterator[DecodedBatch]:
        payloads = list(map(Record.value, records))
        size = size_of(payloads)
        self.most = min(_MOST_RECORDS, 1 + _DECODE_BYTES * len(records) // (size + 1))
        offsets = np.arange(len(records)) + offset_of(records[0])
        if offsets[-1] != offset_of(records[-1]):  # compaction and transactions leave gaps
            offsets = np.array(list(map(offset_of, records)))
        for part, decoded in decode_all(self._decode, payloads, records, size, 2 * _DECODE_BYTES):
            self._count(decoded, records[part])
            if self._table.nbytes > _TABLE_BYTES and not self.waiting:
                self._table = SeriesTable()
            yield DecodedBatch.of(decoded, offsets[part], self._table)

    def add(self, source: Partition, batch: DecodedBatch) -> bool:
        """Returns whether enough waits."""
        self._bytes = batch.size + (self._bytes if self.waiting else 0)
        self.waiting.setdefault(source, []).append(batch)
        return self._bytes >= _ROUTED_BYTES

    def route(self, now_ns: int) -> Iterator[tuple[Partition, int, dict[int, RoutedBatch]]]:
        """For each source that waits, the offset that it has reached and its routed batches by shard."""
        latest = now_ns + self._config.align.max_ahead
        while self.waiting:
            source, waiting = self.waiting.popitem()
            yield source, waiting[-1].position, repartition(source, waiting, latest, self.shard_of)

    def _count(self, decoded: Decoded, records: list[Record]) -> None:
        metrics.INPUT_RECORDS.inc(len(records))
        for reason, count in ("tombstone", decoded.tombstones), ("filtered", decoded.filtered):
            if count:
                metrics.SKIPPED_RECORDS.labels(reason).inc(count)
        messages = len(records) - decoded.tombstones
        if self._unreadable.is_news(len(decoded.unreadable), messages):
            at, problem = next(iter(decoded.unreadable.items()))
            example = records[at].value()
            way_out = advice(example or b"", records[at].key(), self._config.input)
            self._unreadable.say(such_as("goes to dead letters as unreadable", example, problem), way_out)
        if self._filtered.is_news(decoded.filtered, messages):
            example = next(filter(None, map(Record.value, records)), None)
            self._filtered.say(
                such_as("is skipped", example, "it has nothing that is asked for"), FILTER_ADVICE
            )
