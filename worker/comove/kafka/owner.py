"""Keeping one shard going in a thread of its own, so that nothing it does holds up a consumer group."""

import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing
from threading import Event, Thread
from typing import NamedTuple, Protocol

from confluent_kafka import KafkaException

from comove.errors import StateError
from comove.kafka import metrics
from comove.kafka.context import Context, Seat
from comove.kafka.errors import raise_if_lasting
from comove.kafka.hanging import finish_hanging
from comove.kafka.pulse import pulse
from comove.kafka.reader import Reader
from comove.kafka.transaction import Transaction
from comove.logs import current_shard, log

# In seconds.
_RETRY_PAUSE = 1.0  # lets a process that was fenced learn that the shard is no longer its own
_DOUBT_FOR = 120.0

Spawn = Callable[[Callable[[], None]], Thread]


class Mark(NamedTuple):
    """Where a shard stands as of its last commit."""

    position: int
    hint: str = ""  # for its next restore
    spent_before: int = 0  # records of its partition that may be deleted


class Tenure(Protocol):
    """A shard's work, from its restore until it is handed on or a transaction fails."""

    committed: Mark

    def step(self) -> None: ...

    def finish(self) -> None:
        """Commit what has been done."""

    def close(self) -> None: ...


class Duty(NamedTuple):
    topic: str  # whose partitions are the shards
    group: str  # that hands them out
    writes: Collection[str]  # the topics that its transactions write to
    restore: Callable[[Seat], Tenure]


class Owner:
    """After any failure it starts again from the last commit."""

    def __init__(self, context: Context, duty: Duty, number: int, spawn: Spawn) -> None:
        self.stop = Event()
        self.tenure: Tenure | None = None
        self._context, self._duty, self._number = context, duty, number
        self.thread = spawn(self._run)

    def _run(self) -> None:
        current_shard.set(self._number)
        doubt_until = 0.0
        while not self.stop.is_set():
            try:
                self._serve()
            except KafkaException as error:
                raise_if_lasting(cause := error.args[0])
                metrics.FAILED_TRANSACTIONS.inc()
                text = "shard %d starts again from its last commit: %s"
                log.warning(text, self._number, cause.str(), extra={"error": cause.name()})
            except StateError:  # to a process that has been fenced, its successor's state may look broken
                if time.monotonic() < doubt_until:
                    raise
                doubt_until = time.monotonic() + _DOUBT_FOR
            self.stop.wait(_RETRY_PAUSE)

    def _serve(self) -> None:
        clients, duty, began = self._context.clients, self._duty, time.monotonic()
        with ExitStack() as stack:
            transaction = Transaction(clients, duty.group, duty.topic, self._number, self.stop)
            stack.callback(transaction.close)
            reader = stack.enter_context(closing(Reader(clients, duty.group, self.stop)))
            seat = Seat(
                self._number, transaction, reader, stack.enter_context(closing(clients.consumer(duty.group)))
            )
            finish_hanging(self._context, seat, duty.writes, self.stop)
            tenure = stack.enter_context(closing(duty.restore(seat)))
            metrics.RESTORE_SECONDS.observe(time.monotonic() - began)
            beat = stack.enter_context(pulse(f"shard {self._number}"))  # a restore may rightly take long
            self.tenure = tenure
            try:
                while not self.stop.is_set():
                    tenure.step()
                    beat()
                tenure.finish()
            finally:
                self.tenure = None
