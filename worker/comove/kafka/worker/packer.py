"""Input records to packs.

Small records decode quickest a few at a time, as their Python objects then fit the processor's cache. All
that follows is quickest with large packs. So stretches wait here, as arrays, until they make a pack.
"""

import time
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from confluent_kafka import Message

from comove.kafka.reader import offset_of
from comove.kafka.topics import shard_of
from comove.kafka.worker import metrics
from comove.kafka.worker.majority import Majority, such_as
from comove.payloads.batches import decode_all, size_of
from comove.payloads.guess import FILTER_ADVICE, advice
from comove.payloads.records import Decoder
from comove.pipeline.progress import Source
from comove.pipeline.readings import Decoded
from comove.pipeline.route import Pack, Stretch, route
from comove.settings import Settings

_FIRST_RECORDS, _MOST_RECORDS = 100, 2_000  # of a stretch
_STRETCH_BYTES = 2**20  # of input
_PACK_BYTES = 2**20


class Packer:
    def __init__(self, settings: Settings, decode: Decoder) -> None:
        self.most = _FIRST_RECORDS  # records in a stretch, going by the size of the last ones
        self.waiting: dict[Source, list[Stretch]] = {}
        self.shard_of = lru_cache(100_000)(lambda group: shard_of(group, settings.partitions))
        self._settings, self._decode = settings, decode
        self._bytes = 0  # added since nothing waited
        self._unreadable, self._filtered = Majority("unreadable"), Majority("filtered", share=1, least=10_000)

    def stretches(self, records: list[Message]) -> Iterator[Stretch]:
        payloads = list(map(Message.value, records))
        size = size_of(payloads)
        self.most = min(_MOST_RECORDS, 1 + _STRETCH_BYTES * len(records) // (size + 1))
        offsets = np.arange(len(records)) + offset_of(records[0])
        if offsets[-1] != offset_of(records[-1]):  # compaction and transactions leave gaps
            offsets = np.array(list(map(offset_of, records)))
        for part, decoded in decode_all(self._decode, payloads, records, size, 2 * _STRETCH_BYTES):
            self._count(decoded, records[part])
            yield Stretch.of(decoded, offsets[part])

    def add(self, source: Source, stretch: Stretch) -> bool:
        """Returns whether enough waits."""
        self._bytes = stretch.size + (self._bytes if self.waiting else 0)
        self.waiting.setdefault(source, []).append(stretch)
        return self._bytes >= _PACK_BYTES

    def packs(self) -> Iterator[tuple[Source, int, dict[int, Pack]]]:
        """For each source that waits, the offset that it has reached and its packs by shard."""
        latest = time.time_ns() + self._settings.align.max_ahead
        while self.waiting:
            source, stretches = self.waiting.popitem()
            yield source, stretches[-1].position, route(source, stretches, latest, self.shard_of)

    def _count(self, decoded: Decoded, records: list[Message]) -> None:
        metrics.INPUT_RECORDS.inc(len(records))
        for reason, count in ("tombstone", decoded.tombstones), ("filtered", decoded.filtered):
            if count:
                metrics.SKIPPED_RECORDS.labels(reason).inc(count)
        messages = len(records) - decoded.tombstones
        if self._unreadable.is_news(len(decoded.unreadable), messages):
            at, problem = next(iter(decoded.unreadable.items()))
            example = records[at].value()
            way_out = advice(example or b"", records[at].key(), self._settings.input)
            self._unreadable.say(such_as("goes to dead letters as unreadable", example, problem), way_out)
        if self._filtered.is_news(decoded.filtered, messages):
            example = next(filter(None, map(Message.value, records)), None)
            self._filtered.say(
                such_as("is skipped", example, "it has nothing that is asked for"), FILTER_ADVICE
            )
