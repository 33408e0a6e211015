"""The first stage on Kafka: consume the input, and produce packs to the routed topic.

It needs no transaction. Input offsets are committed only once their packs are stored, and a shard drops
what it has already seen.
"""

import time
from itertools import filterfalse, groupby
from threading import Event

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from comove.errors import StateError
from comove.kafka.clients import TIMEOUT, send
from comove.kafka.context import Context
from comove.kafka.errors import RegistryAway, persist, raise_if_lasting
from comove.kafka.reader import Gone, is_record, offset_of
from comove.kafka.worker.packer import Packer
from comove.logs import log, warn_rarely
from comove.pipeline.formats import to_bytes
from comove.pipeline.progress import Source
from comove.pipeline.route import Pack

_LINGER = 0.004  # seconds for which a batch may fill
_IDLE_WAIT = 0.1
_REPORT_EVERY = 0.1  # seconds between telling shards of progress that had nothing for them
_COMMIT_EVERY = 1.0
_RETRY_PAUSE = 0.5


class Router:
    def __init__(self, context: Context, packer: Packer, stop: Event) -> None:
        settings, clients = context.settings, context.clients
        self.problem: str | None = "joining the consumer group"
        self.positions: dict[Source, int] = {}  # of the partitions that are ours
        self._settings, self._broker, self._stop = settings, context.broker, stop
        self._topics, self._packer = context.topics, packer
        self._unreported: dict[Source, set[int]] = {}  # the shards that do not know its position
        self._batch: dict[Source, list[Message]] = {}
        self._committed: dict[Source, int] = {}
        self._report_at = self._commit_at = 0.0
        self._failure: KafkaError | None = None
        # A pack that is skipped would be lost, so the producer never gives up and never leaves a gap.
        patient = {"message.timeout.ms": 0, "enable.gapless.guarantee": True, "on_delivery": self._delivered}
        self._producer = clients.producer(patient | {"delivery.report.only.error": True})
        self._consumer = clients.consumer(self._topics.route_group)
        self._consumer.subscribe(
            list(settings.input.topics), on_assign=self._assign, on_revoke=self._revoke, on_lost=self._lose
        )

    def step(self) -> None:
        taken = self._gather(most := self._packer.most, 0)
        if taken < most and (taken or self._gather(1, _IDLE_WAIT)):
            taken += self._gather(most, _LINGER)
        while self._batch:
            self._take(*self._batch.popitem())
        if taken < most:  # the input has run dry
            self._send_packs()
        if time.monotonic() >= self._report_at:
            self._report()
        if time.monotonic() >= self._commit_at:
            self._commit(0.1)

    def close(self) -> None:
        self._consumer.close()

    def _gather(self, most: int, wait: float) -> int:
        events = self._consumer.consume(most, wait)
        topics = self._settings.input.topics
        for topic, of_topic in groupby(events, Message.topic) if topics[1:] else [(topics[0], events)]:
            for partition, run in groupby(of_topic, Message.partition):
                self._batch.setdefault((topic or "", partition or 0), []).extend(run)
        return len(events)

    def _take(self, source: Source, events: list[Message]) -> None:
        marks = list(filter(Message.error, events))
        records = list(filterfalse(Message.error, events)) if marks else events
        if records and source in self.positions:
            try:
                for stretch in self._packer.stretches(records):
                    if self._packer.add(source, stretch):
                        self._send_packs()
                self.problem = None
            except RegistryAway as error:
                self._read_again(source, str(error))
                return
        for event in marks:
            self._send_packs()
            try:
                is_record(event)
            except Gone:
                raise StateError(
                    f"the next offset to read is no longer in {source[0]}/{source[1]}: retention has deleted "
                    "records that were never read. To accept the gap and keep the state, stop every worker "
                    "and run `comove reset --offsets-only`"
                ) from None
            except KafkaException as error:
                raise_if_lasting(error.args[0])
                log.warning("reading the input: %s", error.args[0].str())
            else:  # the partition's end, which may lie past a transaction's marker
                self._advance(source, offset_of(event), {})

    def _read_again(self, source: Source, problem: str) -> None:
        warn_rarely("registry", "%s; the input waits", problem)
        self.problem = problem
        self._send_packs()
        self._consumer.seek(TopicPartition(*source, self.positions[source]))
        self._stop.wait(_RETRY_PAUSE)

    def _send_packs(self) -> None:
        for source, position, packs in self._packer.packs():
            self._advance(source, position, packs)

    def _advance(self, source: Source, position: int, packs: dict[int, Pack]) -> None:
        for shard, pack in packs.items():
            self._send(shard, pack)
        if position > self.positions.get(source, position):
            self.positions[source] = position
            self._unreported[source] = set(range(self._settings.partitions)) - packs.keys()

    def _send(self, shard: int, pack: Pack) -> None:
        send(self._producer, self._topics.routed, to_bytes(pack), partition=shard)

    def _report(self) -> None:
        self._send_packs()
        while self._unreported:
            source, shards = self._unreported.popitem()
            for shard in shards:
                self._send(shard, Pack(source, self.positions[source]))
        self._producer.poll(0)
        self._report_at = time.monotonic() + _REPORT_EVERY

    def _commit(self, patience: float, asynchronous: bool = True) -> None:
        self._report()
        stored = not self._producer.flush(patience)
        if self._failure:
            raise_if_lasting(self._failure)
            raise StateError(f"cannot write to {self._topics.routed}: {self._failure.str()}")
        if stored and self.positions and self.positions != self._committed:
            offsets = [TopicPartition(*source, position) for source, position in self.positions.items()]
            try:
                self._consumer.commit(offsets=offsets, asynchronous=asynchronous)  # type: ignore[call-overload]
                self._committed = dict(self.positions)
            except KafkaException as error:
                log.info("input offsets were not committed, so some records will be read again: %s", error)
        self._commit_at = time.monotonic() + _COMMIT_EVERY

    def _delivered(self, error: KafkaError | None, _: Message) -> None:
        self._failure = self._failure or error

    def _assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """A partition without a committed offset is read from its start."""
        partitions = persist(lambda: consumer.committed(partitions, timeout=TIMEOUT), self._stop)
        owned = {(partition.topic, partition.partition): partition for partition in partitions}
        if new := [source for source, partition in owned.items() if partition.offset < 0]:
            for source, oldest in persist(lambda: self._broker.starts(new), self._stop).items():
                owned[source].offset = oldest
                if oldest:
                    self._send(self._packer.shard_of(str(source)), Pack(source, oldest, oldest=oldest))
        for source, partition in owned.items():
            self.positions[source] = 0
            self._advance(source, partition.offset, {})
        consumer.incremental_assign(partitions)
        self.problem = None

    def _revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._commit(2.0, asynchronous=False)
        self._lose(consumer, partitions)

    def _lose(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        """This may come in the middle of a batch. The next owner reads what we had of that again."""
        for known in self.positions, self._unreported, self._batch, self._packer.waiting:
            for partition in partitions:
                known.pop((partition.topic, partition.partition), None)
