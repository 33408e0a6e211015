"""Trying what a deployment needs, without changing anything in it."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AclOperation

from comove.errors import ComoveError, SettingsError, StateError
from comove.kafka.broker import Broker
from comove.kafka.clients import TIMEOUT, Clients
from comove.kafka.decoding import input_decoder
from comove.kafka.errors import explained
from comove.kafka.review import review
from comove.kafka.setup import check_cleanup, check_input, check_partitions
from comove.kafka.topics import Topics
from comove.settings import Settings

_OWN = {AclOperation.READ, AclOperation.WRITE, AclOperation.DESCRIBE_CONFIGS}
_WAYS_IN = {
    KafkaError._AUTHENTICATION: 'check kafka."security.protocol", kafka."sasl.mechanism" and the credentials',
    KafkaError._SSL: 'check kafka."ssl.ca.location" and the host name in kafka."bootstrap.servers"',
}
_ELSE = 'check kafka."bootstrap.servers" and kafka."security.protocol"'


class Finding(NamedTuple):
    subject: str
    is_fine: bool
    text: str


class Check:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._topics = settings, Topics(settings.name)

    def findings(self) -> Iterator[Finding]:
        """A step is left out if one that it rests on has failed."""
        yield self._try("settings", self._rules)
        yield (form := self._try("format", self._format))
        yield (connection := self._try("connection", self._connection))
        if connection.is_fine:
            yield (readable := self._try("input", self._input))
            yield self._try("topics", self._own_topics)
            yield self._try("groups", self._groups)
            yield self._try("transactions", self._transactions)
            if form.is_fine and readable.is_fine:
                yield self._try("messages", lambda: review(self._settings))

    def _try(self, subject: str, step: Callable[[], str]) -> Finding:
        try:
            with explained(self._settings.kafka):
                return Finding(subject, True, step())
        except ComoveError as error:
            return Finding(subject, False, str(error))

    @cached_property
    def _clients(self) -> Clients:
        return Clients(self._settings.kafka)

    @cached_property
    def _broker(self) -> Broker:
        return Broker(self._clients, f"{self._settings.name}.check")

    def _rules(self) -> str:
        check_input(self._settings)
        rules = self._settings.rulebook().default.cluster
        return f"alpha {rules.alpha:g}, min_streams {rules.min_streams}, min_ticks {rules.min_ticks}"

    def _format(self) -> str:
        input_decoder(self._settings)
        return "comove's own JSON" if self._settings.input.is_native else self._settings.input.format

    def _connection(self) -> str:
        errors: list[KafkaError] = []
        admin, address = self._clients.admin(errors.append), self._settings.kafka["bootstrap.servers"]
        try:
            return f"{len(admin.list_topics(timeout=TIMEOUT).brokers)} broker(s) through {address}"
        except KafkaException as failure:
            admin.poll(0)
            errors.sort(key=lambda e: (e.code() not in _WAYS_IN, e.code() == KafkaError._ALL_BROKERS_DOWN))
            cause = [*errors, failure.args[0]][0]
            raise StateError(f"{cause.str()}; {_WAYS_IN.get(cause.code(), _ELSE)}") from None

    def _input(self) -> str:
        topics = self._settings.input.topics
        if missing := [topic for topic in topics if not self._broker.partitions(topic)]:
            raise SettingsError(f"there is no topic {missing[0]}; create it, or set input.topics")
        self._require({topic: {AclOperation.READ} for topic in topics})
        return f"{len(self._broker.sources(topics))} partition(s) of {', '.join(topics)}"

    def _own_topics(self) -> str:
        topics, partitions = self._topics, self._settings.partitions
        counts = {topic: count for topic in topics.all if (count := self._broker.partitions(topic))}
        self._broker.create(topics.all, partitions, only_try=True)
        self._require({t: _OWN | ({AclOperation.DELETE} if t == topics.routed else set()) for t in counts})
        for topic, count in counts.items():
            check_partitions(topic, count, partitions)
        check_cleanup({topic: topics.all[topic] for topic in counts}, self._broker)
        if missing := len(topics.all) - len(counts):
            return f"{missing} are missing, which the worker may create; then check their permissions"
        return f"all {len(counts)} exist, with {partitions} partition(s) each"

    def _groups(self) -> str:
        groups = self._topics.route_group, self._topics.track_group, self._topics.outliers_group
        for group in groups:
            consumer = self._clients.consumer(group)
            try:
                consumer.committed([TopicPartition(self._settings.input.topics[0], 0)], TIMEOUT)
            finally:
                consumer.close()
        return ", ".join(groups)

    def _transactions(self) -> str:
        """With an id of its own, which fences no worker."""
        producer = self._clients.producer({"transactional.id": f"{self._settings.name}.check"})
        producer.init_transactions(4 * TIMEOUT)
        return f"ids that start with {self._settings.name}."

    def _require(self, needed: dict[str, set[AclOperation]]) -> None:
        if not needed:
            return
        described = self._broker.admin.describe_topics(
            TopicCollection(list(needed)), include_authorized_operations=True, request_timeout=TIMEOUT
        )
        for topic, future in described.items():
            allowed = future.result().authorized_operations  # None from a broker that does not tell
            if allowed is not None and (lacking := needed[topic] - set(allowed)):
                names = ", ".join(sorted(operation.name.title().replace("_", "") for operation in lacking))
                raise StateError(f"this user lacks {names} on the topic {topic}; see docs/operations.md")
