"""Making a deployment's topics ready, and discarding them."""

from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import ConfigResource, ResourceType

from comove.errors import SettingsError, StateError
from comove.kafka.broker import Broker
from comove.kafka.clients import TIMEOUT, Clients
from comove.kafka.topics import Topics
from comove.settings import Settings

_FROM_THE_END = ("latest", "largest", "end")
_KEEPS_STATE = ("message.timestamp.type", "cleanup.policy", "retention.ms", "retention.bytes")


def prepare_topics(settings: Settings, broker: Broker) -> None:
    """Create the topics that are missing, and refuse any that would lose state."""
    topics = Topics(settings.name)
    check_input(settings)
    broker.create(topics.all, settings.partitions)
    partitions = broker.sources(topics.all)
    for topic in topics.all:
        check_partitions(topic, sum(name == topic for name, _ in partitions), settings.partitions)
    broker.ends(partitions)  # fails until every partition has a leader
    if not broker.is_embedded:
        check_cleanup(topics.all, broker)


def prepare_input(settings: Settings, clients: Clients, broker: Broker) -> None:
    sources = broker.sources(settings.input.topics)
    if settings.kafka.get("auto.offset.reset") in _FROM_THE_END:
        _skip_history(Topics(settings.name), clients, broker, sources)


def check_input(settings: Settings) -> None:
    if own := Topics(settings.name).all.keys() & settings.input.topics:
        raise SettingsError(f"input.topics names {min(own)}, which comove itself writes to")


def check_partitions(topic: str, count: int, expected: int) -> None:
    if count != expected:
        raise StateError(
            f"{topic} has {count} partitions, but the setting `partitions` is {expected}. Groups cannot move "
            "between partitions: set it to the number that the state was stored with, or run `comove reset`"
        )


def reset(settings: Settings, offsets_only: bool) -> list[str]:
    """Delete the consumer groups and all topics. Returns the names of those."""
    topics, admin = Topics(settings.name), Clients(settings.kafka).admin()
    groups = [topics.route_group] + ([] if offsets_only else [topics.track_group, topics.outliers_group])
    deleted = _deleted(admin.delete_consumer_groups(groups, request_timeout=2 * TIMEOUT).items())
    if not offsets_only:
        deleted += _deleted(admin.delete_topics(list(topics.all), request_timeout=6 * TIMEOUT).items())
    return deleted


def _deleted(futures: Iterable[tuple[str, Future[Any]]]) -> list[str]:
    deleted = []
    for name, future in futures:
        try:
            future.result()
            deleted.append(name)
        except KafkaException as error:
            if (code := error.args[0].code()) == KafkaError.NON_EMPTY_GROUP:
                raise StateError(
                    f"{name} still has members: stop every worker and sidecar, wait 10 s and try again"
                ) from None
            if code not in (KafkaError.GROUP_ID_NOT_FOUND, KafkaError.UNKNOWN_TOPIC_OR_PART):
                raise
    return deleted


def check_cleanup(topics: dict[str, dict[str, str]], broker: Broker) -> None:
    """A topic that someone else created may delete or compact what we still need."""
    if not (resources := [ConfigResource(ResourceType.TOPIC, topic) for topic in topics]):
        return
    for resource, future in broker.admin.describe_configs(resources, request_timeout=TIMEOUT).items():
        found, wanted = future.result(), topics[resource.name]
        for key in _KEEPS_STATE:
            if key in wanted and key in found and found[key].value != wanted[key]:
                raise StateError(
                    f"{resource.name} has {key}={found[key].value}, which would lose records; "
                    f"set it to {wanted[key]}"
                )


def _skip_history(topics: Topics, clients: Clients, broker: Broker, sources: list[tuple[str, int]]) -> None:
    """On the very first start, begin at the input's end. Later, nothing is ever skipped."""
    if any(broker.ends(broker.sources([topics.routed])).values()):
        return
    consumer = clients.consumer(topics.route_group)
    try:
        if all(
            p.offset < 0 for p in consumer.committed([TopicPartition(*s) for s in sources], timeout=TIMEOUT)
        ):
            ends = [TopicPartition(*source, end) for source, end in broker.ends(sources).items()]
            consumer.commit(offsets=ends, asynchronous=False)
    finally:
        consumer.close()
