"""The first stage on Kafka: consume the input, and repartition its readings by group into the routed topic.

It needs no transaction. Input offsets are committed only once their batches are stored, and a shard drops
what it has already seen.
"""

from collections.abc import Iterable
from itertools import groupby
from threading import Event

from comove.config.groups import GroupConfigs
from comove.errors import StateError
from comove.kafka.client.errors import (
    KafkaError,
    OffsetOutOfRange,
    RegistryUnavailable,
    raise_if_fatal,
    retry,
)
from comove.kafka.client.protocols import GroupOffset, Offsets, Record, batches_within
from comove.kafka.runtime.context import Context
from comove.kafka.runtime.turns import TURN_S, TURNS
from comove.kafka.worker.batcher import Batcher
from comove.logs import log, warn_rarely
from comove.partitions import Partition
from comove.pipeline.repartition import RoutedBatch, serialized
from comove.times import SECOND

_LINGER_S = 0.004  # for which a poll may fill
_BURST_POLLS = 16  # so many polls' records are taken at once after a lull
_LONGEST_PAUSE_S = 0.5  # while readings trickle in; see `Pacer`
_SMALL_BATCHES_PER_S = 120
_FULL_BATCH = 200  # readings, which cost about as much to route as their batch itself does
_IDLE_WAIT_S = 0.1
_REPORT_EVERY_S = 0.1  # between telling shards of progress that had nothing for them
_COMMIT_EVERY_S = 1.0
_RETRY_PAUSE_S = 0.5


class Router:
    def __init__(self, context: Context, batcher: Batcher, stop: Event) -> None:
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
            taken += self._gather(most if pause_s else _BURST_POLLS * most, _LINGER_S)
            if taken > most and not pause_s:
                self._take_burst()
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

    def _take_burst(self) -> None:
        """Each partition's first records are routed first, as they may be all that a tick waits for.

        The turns are short, as a task may then have that tick to close.
        """
        begun, polls_left = set[Partition](), _BURST_POLLS
        while self._polled:
            most = self._batcher.most
            with TURNS:
                if new := [source for source in self._polled if source not in begun]:
                    for source in new:
                        self._take_first(source, 1 + most // (len(self.positions) or 1))
                    begun.update(new)
                    self._send_batches()
                else:
                    self._take_first(next(iter(self._polled)), most)
            room = _BURST_POLLS * self._batcher.most - sum(map(len, self._polled.values()))
            if polls_left and room > 0 and len(begun) < len(self.positions) and not self.problem:
                polls_left -= 1
                self._gather(room, 0)

    def _take_first(self, source: Partition, count: int) -> None:
        records = self._polled.pop(source)
        if len(records) > count:
            self._polled[source] = records[count:]
        self._take(source, records[:count])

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
        self._polled.pop(source, None)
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
