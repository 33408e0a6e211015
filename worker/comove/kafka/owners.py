"""Which shards this process owns. A consumer group hands them out."""

import time
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, KafkaException, TopicPartition

from comove.kafka import metrics
from comove.kafka.broker import Partition
from comove.kafka.context import Context
from comove.kafka.errors import raise_if_lasting
from comove.kafka.owner import Duty, Mark, Owner, Spawn
from comove.logs import log, warn_rarely

# In seconds.
_HANDOVER = 3.0  # for a last commit; after that the next owner's fence takes care of it
_POLL_EVERY = 0.05
_REPORT_EVERY = 1.0


class Owners:
    def __init__(self, context: Context, duty: Duty, spawn: Spawn, patience: float) -> None:
        """`patience` is how many seconds a step may wait."""
        self._context, self._duty, self._spawn, self._patience = context, duty, spawn, patience
        self._owners: dict[int, Owner] = {}
        self._reported: dict[int, Mark] = {}
        self._joined, self._poll_at, self._report_at = False, 0.0, 0.0
        self._consumer = context.clients.consumer(duty.group)
        self._consumer.subscribe(
            [duty.topic], on_assign=self._assign, on_revoke=self._revoke, on_lost=self._lose
        )

    @property
    def positions(self) -> dict[Partition, int]:
        return {(self._duty.topic, number): mark.position for number, mark in self._reported.items()}

    @property
    def problem(self) -> str | None:
        if not self._joined:
            return "joining the consumer group"
        restoring = [number for number, owner in list(self._owners.items()) if not owner.tenure]
        return f"restoring the shards {restoring}" if restoring else None

    def step(self) -> None:
        if time.monotonic() >= self._poll_at:
            event = self._consumer.poll(self._patience)
            if event is not None and (error := event.error()):
                raise_if_lasting(error)
            self._poll_at = time.monotonic() + _POLL_EVERY - self._patience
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
            self._owners[number] = Owner(self._context, self._duty, number, self._spawn)
        self._joined = True
        if partitions:
            self._changed()

    def _revoke(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._release(partition.partition for partition in partitions)

    def _lose(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._joined = False
        self._revoke(consumer, partitions)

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
        shards = sorted(self._owners)
        log.info("owning the shards %s", shards, extra={"topic": self._duty.topic, "shards": shards})

    def _report(self) -> None:
        """Commit the shards' positions for lag monitors, and delete the records that no restore needs."""
        marks = {n: tenure.committed for n, owner in self._owners.items() if (tenure := owner.tenure)}
        offsets, spent = [], []
        for number, mark in marks.items():
            before = self._reported.get(number, Mark(-1))
            if mark != before:
                offsets.append(TopicPartition(self._duty.topic, number, mark.position, mark.hint))
            if mark.spent_before > before.spent_before:
                spent.append(TopicPartition(self._duty.topic, number, mark.spent_before))
        if offsets:
            with suppress(KafkaException):
                self._consumer.commit(offsets=offsets)
        if spent and not self._context.broker.is_embedded:
            for future in self._context.broker.admin.delete_records(spent).values():
                future.add_done_callback(_check_purge)
        self._reported = marks


def _check_purge(future: Future[Any]) -> None:
    if error := future.exception():
        warn_rarely("purge", "the routed topic grows until its old records can be deleted: %s", error)
