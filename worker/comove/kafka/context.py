"""What the parts of one worker share."""

from dataclasses import dataclass

from comove.kafka.broker import Broker
from comove.kafka.clients import Clients
from comove.kafka.surveyor import Surveyor
from comove.kafka.topics import Topics
from comove.pipeline.rules import Rulebook
from comove.settings import Settings


@dataclass(frozen=True)
class Context:
    settings: Settings
    rulebook: Rulebook
    topics: Topics
    clients: Clients
    broker: Broker
    surveyor: Surveyor
