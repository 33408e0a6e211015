"""The clients of a real cluster, with the user's properties between our defaults and what must not change."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import confluent_kafka as ck
from confluent_kafka.admin import AdminClient

from comove.config.sources import with_files_read
from comove.errors import ConfigError
from comove.kafka.client.admin import ClusterAdmin
from comove.kafka.client.confluent import ConfluentConsumer, ConfluentProducer, own_error
from comove.kafka.client.embedded import CLUSTER_ID_PREFIX, EmbeddedAdmin
from comove.kafka.client.msk_iam import with_msk_iam
from comove.kafka.client.protocols import MAX_RECORD_BYTES, REQUEST_TIMEOUT_S, Admin, Properties
from comove.kafka.clock import Clock
from comove.logs import warn_rarely

_Client = TypeVar("_Client")
_DEFAULTS = {"client.id": "comove", "log_level": 2}
_MOST_BACKOFF_MS = 1_000  # between attempts to reconnect, unless the user's least is longer
_CONSUMER_DEFAULTS = {
    "fetch.queue.backoff.ms": 5,  # the usual 1000 starves a consumer that keeps up
    "queued.max.messages.kbytes": 16_384,
    "queued.min.messages": 30_000,  # each takes some 500 bytes besides its own
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 1_000,
    "topic.metadata.refresh.interval.ms": 5_000,  # added partitions hold up ticks until they are read
}
_CONSUMER = {
    "allow.auto.create.topics": False,
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "group.protocol": "classic",
    "isolation.level": "read_committed",
    "partition.assignment.strategy": "cooperative-sticky",
}
_PRODUCER_DEFAULTS = {
    "compression.type": "lz4",
    "linger.ms": 1,
    "queue.buffering.max.kbytes": 2 * MAX_RECORD_BYTES // 1024,
    "retry.backoff.ms": 5,  # a transaction that follows another waits this long
}
_PRODUCER = {
    "acks": "all",
    "enable.idempotence": True,
    "message.max.bytes": MAX_RECORD_BYTES,
    "partitioner": "murmur2_random",  # as Java's clients do
}
_OURS = {"group.id", "transactional.id", "message.timeout.ms", "delivery.timeout.ms"}
_SYNONYMS = {"request.required.acks": "acks", "-1": "all", "1": "true", "0": "false"}
_LACKS_KERBEROS = "No provider for SASL mechanism GSSAPI"
_NO_KERBEROS = (
    'set "sasl.mechanism" to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM; its default, '
    "GSSAPI, needs a confluent-kafka built with Kerberos"
)


class ClusterClients:
    def __init__(self, properties: Properties) -> None:
        self.clock = Clock()
        given = with_files_read(properties, "kafka")
        _refuse_overrides(given)
        backoff_ms = str(given.get("reconnect.backoff.ms", ""))
        longest_ms = max(_MOST_BACKOFF_MS, int(backoff_ms) if backoff_ms.isdigit() else 0)
        self._properties = {"reconnect.backoff.max.ms": longest_ms} | with_msk_iam(given)

    def consumer(self, group: str, own: Mapping[str, Any] = {}) -> ConfluentConsumer:
        fixed = {**_CONSUMER, "auto.offset.reset": "error", "group.id": group, **own}
        return self._make(ConfluentConsumer, _CONSUMER_DEFAULTS, fixed)

    def producer(self, own: Mapping[str, Any] = {}) -> ConfluentProducer:
        return self._make(ConfluentProducer, _PRODUCER_DEFAULTS, {**_PRODUCER, **own})

    def admin(self, group: str) -> Admin:
        consumer = self.consumer(group, {"isolation.level": "read_uncommitted"})
        try:
            cluster_id = str(consumer.client.list_topics(timeout=REQUEST_TIMEOUT_S).cluster_id)
        except ck.KafkaException as failure:
            consumer.poll(1, 0)  # which logs why the connection failed
            consumer.close()
            raise own_error(failure.args[0]) from None
        kind = EmbeddedAdmin if cluster_id.startswith(CLUSTER_ID_PREFIX) else ClusterAdmin
        return kind(consumer, lambda: self._admin_client(_log_error))

    def broker_count(self) -> int:
        errors: list[ck.KafkaError] = []
        client = self._admin_client(errors.append)
        try:
            return len(client.list_topics(timeout=REQUEST_TIMEOUT_S).brokers)
        except ck.KafkaException as failure:
            client.poll(0)
            raise own_error(min(errors, key=_vagueness, default=failure.args[0])) from None

    def _admin_client(self, on_error: Callable[[ck.KafkaError], None]) -> AdminClient:
        return self._make(AdminClient, {}, {"allow.auto.create.topics": False, "error_cb": on_error})

    def _make(self, kind: Callable[[Any], _Client], defaults: Properties, fixed: Properties) -> _Client:
        try:
            return kind({**_DEFAULTS, **defaults, **self._properties, "error_cb": _log_error, **fixed})
        except ck.KafkaException as error:
            problem = error.args[0].str()
            raise ConfigError(
                f"in [kafka]: {_NO_KERBEROS if _LACKS_KERBEROS in problem else problem}"
            ) from None


def _refuse_overrides(properties: Properties) -> None:
    """The user may repeat what the guarantee depends on, in any of its spellings, but not change it."""

    def plain(word: object) -> str:
        return _SYNONYMS.get(str(word).lower(), str(word).lower())

    for key, value in properties.items():
        if key in _OURS or plain((_CONSUMER | _PRODUCER).get(plain(key), value)) != plain(value):
            raise ConfigError(f'kafka."{key}" cannot be set: comove\'s guarantee depends on it')


def _vagueness(error: ck.KafkaError) -> int:
    """A failed login or handshake says more than a failed connection, and that more than "all are down"."""
    return {"_AUTHENTICATION": 0, "_SSL": 0, "_ALL_BROKERS_DOWN": 2}.get(error.name(), 1)


def _log_error(error: ck.KafkaError) -> None:
    warn_rarely(error.name(), "Kafka: %s", error.str())
