"""Sending readings to the input topic."""

from collections.abc import Iterable

from confluent_kafka import KafkaError, KafkaException, Message

from comove.errors import SettingsError
from comove.kafka.broker import Broker
from comove.kafka.clients import Clients, send
from comove.kafka.topics import Topics
from comove.payloads.writing import Keyed, encode
from comove.pipeline.readings import Reading
from comove.settings import Settings


def feed(settings: Settings, readings: Iterable[Reading]) -> int:
    """Send each reading as it comes."""
    return send_all(settings, ((reading[1], encode(*reading)) for reading in readings))


def send_all(settings: Settings, messages: Iterable[Keyed]) -> int:
    """To the first input topic. Returns how many."""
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
    for key, message in messages:
        send(producer, topic, message, key.encode())
        count += 1
    while producer.flush(0.5):
        pass
    return count
