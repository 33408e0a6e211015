"""Reading a shard's topics up to their committed ends. Where `Reader` waits for Kafka, this gives up."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, KafkaException, Message, TopicPartition

from comove.kafka.broker import Broker, ask_offsets
from comove.kafka.clients import TIMEOUT, Clients
from comove.kafka.reader import is_record, offset_of

Offsets = Mapping[str, int]  # by topic
_FIRST_STRIDE = 32  # offsets


class Log:
    def __init__(self, clients: Clients, group: str) -> None:
        self._broker = Broker(clients, group)
        self._consumer = clients.consumer(group, {"fetch.wait.max.ms": 10, "auto.offset.reset": "earliest"})

    def ends(self, topics: list[str], shard: int) -> Offsets:
        found = ask_offsets(self._consumer, [(topic, shard) for topic in topics], OFFSET_END)
        return {topic: end for (topic, _), end in found.items()}

    def read(self, shard: int, starts: Offsets, ends: Offsets) -> Iterator[Message]:
        """The committed records from each topic's start, and before its end."""
        wanted = {topic: ends[topic] for topic, start in starts.items() if max(start, 0) < ends[topic]}
        if not wanted:
            return
        self._consumer.assign([TopicPartition(topic, shard, starts[topic]) for topic in wanted])
        try:
            for event in self._events():
                if (topic := event.topic() or "") not in wanted:
                    is_record(event)  # which raises an error of the client's own
                elif is_record(event) and offset_of(event) < wanted[topic]:
                    yield event
                elif offset_of(event) >= wanted[topic]:
                    del wanted[topic]
                    if not wanted:
                        return
        finally:
            self._consumer.unassign()

    def rewind(self, topic: str, shard: int, end: int, wanted: Callable[[bytes], bool], count: int) -> int:
        """The offset from which on there are `count` records with a wanted key, or all that there are."""
        (oldest,) = ask_offsets(self._consumer, [(topic, shard)], OFFSET_BEGINNING).values()
        stride, earliest = max(_FIRST_STRIDE, count), end
        while count and end > oldest:
            start = max(oldest, end - stride)
            records = self.read(shard, {topic: start}, {topic: end})
            found = deque((offset_of(r) for r in records if wanted(r.key() or b"")), count)
            earliest, count = found[0] if found else earliest, count - len(found)
            end, stride = start, 2 * stride
        return earliest

    def since(self, topic: str, shard: int, end: int, stamp: int) -> int:
        """An offset before which every record is older than the timestamp."""
        if self._broker.is_embedded:  # which keeps few records, and looks up no times
            return OFFSET_BEGINNING
        (found,) = self._consumer.offsets_for_times([TopicPartition(topic, shard, stamp)], timeout=TIMEOUT)
        if found.error:
            raise KafkaException(found.error)
        return end if found.offset < 0 else found.offset

    def close(self) -> None:
        self._consumer.close()
        self._broker.close()

    def _events(self) -> Iterator[Message]:
        heard = time.monotonic()
        while time.monotonic() < heard + 2 * TIMEOUT:
            if (event := self._consumer.poll(0.1)) is not None:  # one at a time, as a slice may be large
                yield event
                heard = time.monotonic()
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
