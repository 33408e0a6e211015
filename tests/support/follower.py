"""A `read_committed` consumer that tells a topic with nothing more from one that is slow to arrive."""

from contextlib import suppress

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from support.waiting import wait_until

_PROPERTIES = {
    "group.id": "test",
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "earliest",
}


class Follower:
    def __init__(self, client, topic, partitions):
        self._consumer, self._topic = Consumer(client | _PROPERTIES), topic
        self._records, self._read_to = [], dict.fromkeys(partitions, 0)
        wait_until(self._ends)  # which finds the leaders sooner than `assign` would
        self._consumer.assign(self._places(OFFSET_BEGINNING))

    def catch_up(self):
        """Every record that was committed before this call, and perhaps later ones."""
        ends = wait_until(self._ends)

        def has_read_to_the_ends():
            for event in self._consumer.consume(10_000, 0.05):
                if not event.error():
                    self._records.append(event)
                    self._read_to[event.partition()] = event.offset() + 1
                elif event.error().code() == KafkaError._PARTITION_EOF:
                    self._read_to[event.partition()] = event.offset()
            return all(self._read_to[end.partition] >= end.offset for end in ends)

        wait_until(has_read_to_the_ends, every=0)
        return self._records

    def close(self):
        self._consumer.close()

    def _places(self, offset):
        return [TopicPartition(self._topic, partition, offset) for partition in self._read_to]

    def _ends(self):
        """None while a partition has no leader."""
        with suppress(KafkaException):
            ends = self._consumer.offsets_for_times(self._places(OFFSET_END), timeout=5)
            return None if any(end.error or end.offset < 0 for end in ends) else ends
