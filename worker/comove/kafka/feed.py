"""Sending readings to the input topic."""

from collections.abc import Iterable, Iterator

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message

from comove.errors import SettingsError
from comove.kafka.broker import Broker
from comove.kafka.clients import Clients, send
from comove.kafka.topics import Topics
from comove.payloads.native import encode
from comove.pipeline.readings import Reading as Reading
from comove.pipeline.readings import Readings
from comove.settings import Settings

_CHUNK = 100_000


def feed(settings: Settings, readings: Iterable[Reading]) -> int:
    """Send one message a reading, keyed by stream, to the first input topic. Returns how many."""
    if not settings.input.is_native:
        raise SettingsError(
            "`comove feed` writes comove's own messages, which a worker with these [input] settings would "
            "not read; feed a topic of its own, with only input.topics set"
        )
    clients, topic = Clients(settings.kafka), settings.input.topics[0]
    Broker(clients, Topics(settings.name).route_group).create({topic: {}}, settings.partitions)

    def check(error: KafkaError | None, _: Message) -> None:
        if error:
            raise KafkaException(error)

    own = {"message.max.bytes": 1_000_000, "linger.ms": 5, "delivery.report.only.error": True}
    producer, count = clients.producer(own | {"on_delivery": check}), 0
    for group, stream, ts, value in readings:
        send(producer, topic, encode(group, stream, ts, value), stream.encode())
        count += 1
    while producer.flush(0.5):
        pass
    return count


def in_time_order(batches: Iterable[Readings]) -> Iterator[Reading]:
    series: dict[tuple[str, str], int] = {}
    columns = [(np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0))]
    for batch in batches:
        names = zip(map(batch.groups.__getitem__, batch.group_of.tolist()), batch.streams, strict=True)
        numbers = np.array([series.setdefault(name, len(series)) for name in names], np.int32)
        columns.append((numbers[batch.stream], batch.ts, batch.value))
    number, ts, value = map(np.concatenate, zip(*columns, strict=True))
    order, known = np.argsort(ts, kind="stable"), list(series)
    for rows in np.array_split(order, len(order) // _CHUNK + 1):
        for n, at, reading in zip(
            number[rows].tolist(), ts[rows].tolist(), value[rows].tolist(), strict=True
        ):
            yield (*known[n], at, reading)
