"""Which shards this worker owns. A consumer group hands them out, and each runs in a thread of its own.

So a slow group or a long restore never keeps the worker from answering its consumer groups.
"""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from threading import Event, Thread
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, KafkaException, TopicPartition

from comove.errors import StateError
from comove.kafka.context import Context
from comove.kafka.errors import Stopped, raise_if_lasting
from comove.kafka.reader import Reader
from comove.kafka.store import Head
from comove.kafka.tenure import Tenure
from comove.kafka.transaction import Transaction
from comove.logs import log, warn_rarely
from comove.web import metrics

# In seconds.
_HANDOVER = 3.0  # for a last commit; after that the next owner's fence takes care of it
_RETRY_PAUSE = 1.0  # lets a worker that was fenced learn that the shard is no longer its own
_POLL_EVERY = 0.05
_REPORT_EVERY = 1.0

Spawn = Callable[[Callable[[], None]], Thread]


class Owner:
    """Keeps one shard going. After any failure it starts again from the last commit."""

    def __init__(self, context: Context, number: int, spawn: Spawn) -> None:
        self.stop = Event()
        self.tenure: Tenure | None = None
        self._context, self._number = context, number
        self.thread = spawn(self._run)

    def _run(self) -> None:
        doubted = False
        while not self.stop.is_set():
            try:
                self._serve()
            except Stopped:
                break
            except KafkaException as error:
                raise_if_lasting(error.args[0])
                metrics.FAILED_TRANSACTIONS.inc()
                log.warning(
                    "shard %d starts again from its last commit: %s", self._number, error.args[0].str()
                )
            except StateError:
                if doubted:
                    raise
                doubted = True  # to a worker that has been fenced, its successor's state may look broken
            self.stop.wait(_RETRY_PAUSE)
        metrics.ShardMetrics(self._number).remove()

    def _serve(self) -> None:
        context, group = self._context, self._context.topics.track_group
        transaction = Transaction(context.clients, context.settings.name, self._number, self.stop)
        reader, packs = Reader(context.clients, group, self.stop), context.clients.consumer(group)
        try:
            self.tenure = tenure = Tenure(context, self._number, transaction, reader, packs)
            while not self.stop.is_set():
                tenure.step()
            tenure.finish()
        finally:
            self.tenure = None
            transaction.abandon()
            reader.consumer.close()
            packs.close()


class Owners:
    def __init__(self, context: Context, spawn: Spawn) -> None:
        self._context, self._spawn = context, spawn
        self._owners: dict[int, Owner] = {}
        self._reported: dict[int, Head] = {}
        self._joined, self._poll_at, self._report_at = False, 0.0, 0.0
        self._consumer = context.clients.consumer(context.topics.track_group)
        self._consumer.subscribe([context.topics.routed], on_assign=self._assign, on_revoke=self._revoke)

    @property
    def problem(self) -> str | None:
        if not self._joined:
            return "joining the consumer group"
        restoring = [number for number, owner in list(self._owners.items()) if not owner.tenure]
        return f"restoring the shards {restoring}" if restoring else None

    def step(self) -> None:
        if time.monotonic() >= self._poll_at:
            event = self._consumer.poll(0)
            if event is not None and (error := event.error()):
                raise_if_lasting(error)
            self._poll_at = time.monotonic() + _POLL_EVERY
        if time.monotonic() >= self._report_at:
            self._report()
            self._report_at = time.monotonic() + _REPORT_EVERY

    def close(self) -> None:
        self._release(list(self._owners))
        self._consumer.close()

    def _assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.incremental_assign([TopicPartition(p.topic, p.partition, OFFSET_END) for p in partitions])
        consumer.pause(partitions)  # each owner reads its own
        for number in (p.partition for p in partitions if p.partition < self._context.settings.partitions):
            self._owners[number] = Owner(self._context, number, self._spawn)
        self._joined = True
        if partitions:
            self._changed()

    def _revoke(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._release(partition.partition for partition in partitions)

    def _release(self, numbers: Iterable[int]) -> None:
        leaving = [self._owners.pop(number) for number in numbers if number in self._owners]
        for owner in leaving:
            owner.stop.set()
        until = time.monotonic() + _HANDOVER
        for owner in leaving:
            owner.thread.join(max(0, until - time.monotonic()))
        if leaving:
            self._changed()

    def _changed(self) -> None:
        metrics.REBALANCES.inc()
        metrics.SHARDS.set(len(self._owners))
        log.info("owning the shards %s", sorted(self._owners))

    def _report(self) -> None:
        """Commit the shards' positions for lag monitors, and delete the packs that no restore needs."""
        routed = self._context.topics.routed
        heads = {n: tenure.committed for n, owner in self._owners.items() if (tenure := owner.tenure)}
        moved = {n: head for n, head in heads.items() if head != self._reported.get(n)}
        if offsets := [
            TopicPartition(routed, n, head.position, str(head.snapshot_at)) for n, head in moved.items()
        ]:
            with suppress(KafkaException):
                self._consumer.commit(offsets=offsets)
        known = {n: head.needed_from for n, head in self._reported.items()}
        spent = [
            TopicPartition(routed, n, h.needed_from)
            for n, h in moved.items()
            if h.needed_from > known.get(n, 0)
        ]
        if spent and not self._context.broker.is_embedded:
            for future in self._context.broker.admin.delete_records(spent).values():
                future.add_done_callback(_check_purge)
        self._reported = heads


def _check_purge(future: Future[Any]) -> None:
    if error := future.exception():
        warn_rarely("purge", "the routed topic grows until its old records can be deleted: %s", error)
