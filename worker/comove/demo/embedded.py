"""librdkafka's mock cluster. It speaks Kafka's protocol on loopback, and keeps only the latest records."""

from confluent_kafka import Producer

PARTITIONS = 4  # of every topic that it creates


class EmbeddedBroker:
    """It lives as long as this object."""

    def __init__(self) -> None:
        self._host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (broker,) = self._host.list_topics(timeout=10).brokers.values()
        self.address = f"{broker.host}:{broker.port}"

    def create(self, topic: str) -> None:
        self._host.list_topics(topic, timeout=10)
