"""What the parts of one process share, and what each shard has to itself."""

from dataclasses import dataclass

from confluent_kafka import Consumer

from comove.kafka.broker import Broker
from comove.kafka.clients import Clients
from comove.kafka.reader import Reader
from comove.kafka.surveyor import Surveyor
from comove.kafka.topics import Topics
from comove.kafka.transaction import Transaction
from comove.settings import Settings


@dataclass(frozen=True)
class Context:
    settings: Settings
    topics: Topics
    clients: Clients
    broker: Broker
    surveyor: Surveyor


@dataclass(frozen=True)
class Seat:
    """One shard's clients."""

    number: int
    transaction: Transaction
    reader: Reader  # for looking things up
    consumer: Consumer  # for following the shard's partition
