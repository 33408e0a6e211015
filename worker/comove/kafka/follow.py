"""Reading our public topics as they are written."""

from collections.abc import Iterator
from threading import Event

from confluent_kafka import Message

from comove.kafka.broker import Broker
from comove.kafka.clients import Clients
from comove.kafka.errors import persist, raise_if_lasting
from comove.kafka.reader import assign
from comove.settings import Settings


def follow(settings: Settings, topics: list[str], from_start: bool, stop: Event) -> Iterator[list[bytes]]:
    """Batches of committed messages, once the topics exist."""
    clients, group = Clients(settings.kafka), f"{settings.name}.tail"
    broker = Broker(clients, group)
    partitions = persist(lambda: broker.sources(topics), stop)
    consumer = clients.consumer(group, {"auto.offset.reset": "earliest", "enable.partition.eof": False})
    persist(lambda: assign(consumer, (broker.starts if from_start else broker.ends)(partitions)), stop)
    while not stop.is_set():
        events = consumer.consume(1_000, 0.1)
        for error in filter(None, map(Message.error, events)):
            raise_if_lasting(error)
        yield [value for event in events if not event.error() and (value := event.value())]
