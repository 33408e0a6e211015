"""Input records to packs, in stretches of a size that suits."""

import time
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from confluent_kafka import Message

from comove.kafka.reader import offset_of
from comove.kafka.topics import shard_of
from comove.kafka.worker import metrics
from comove.kafka.worker.majority import Majority
from comove.payloads.batches import decode_all, size_of
from comove.payloads.guess import FILTER_ADVICE, advice
from comove.payloads.records import Decoder, Payloads
from comove.pipeline.progress import Source
from comove.pipeline.readings import Decoded
from comove.pipeline.route import Pack, route
from comove.settings import Settings

_BATCH = 8_000  # records; fewer make small packs where groups are many, and more no longer fit the cache
_FIRST_BATCH = 100
_PACK_BYTES = 2**20  # of input


class Packer:
    def __init__(self, settings: Settings, decode: Decoder) -> None:
        self.most = _FIRST_BATCH  # records in a batch, going by the size of the last ones
        self.shard_of = lru_cache(100_000)(lambda group: shard_of(group, settings.partitions))
        self._settings, self._decode = settings, decode
        self._unreadable, self._filtered = Majority("unreadable"), Majority("filtered", share=1, least=10_000)

    def packs(self, source: Source, records: list[Message]) -> Iterator[tuple[int, dict[int, Pack]]]:
        """For each stretch of the records, the offset after it and its packs by shard."""
        payloads = list(map(Message.value, records))
        size, latest = size_of(payloads), time.time_ns() + self._settings.align.max_ahead
        self.most = min(_BATCH, 1 + _PACK_BYTES * len(records) // (size + 1))
        offsets = np.arange(len(records)) + offset_of(records[0])
        if offsets[-1] != offset_of(records[-1]):  # compaction and transactions leave gaps
            offsets = np.array(list(map(offset_of, records)))
        for stretch, decoded in decode_all(self._decode, payloads, records, size, _PACK_BYTES):
            self._count(decoded, payloads[stretch])
            yield (
                int(offsets[stretch][-1]) + 1,
                route(source, decoded, offsets[stretch], latest, self.shard_of),
            )

    def _count(self, decoded: Decoded, payloads: Payloads) -> None:
        metrics.INPUT_RECORDS.inc(len(payloads))
        for reason, count in ("tombstone", decoded.tombstones), ("filtered", decoded.filtered):
            if count:
                metrics.SKIPPED_RECORDS.labels(reason).inc(count)
        messages = len(payloads) - decoded.tombstones
        if self._unreadable.is_news(len(decoded.unreadable), messages):
            at, problem = next(iter(decoded.unreadable.items()))
            way_out = advice(payloads[at] or b"", self._settings.input)
            self._unreadable.say("goes to dead letters as unreadable", way_out, payloads[at], problem)
        if self._filtered.is_news(decoded.filtered, messages):
            example = next(filter(None, payloads), None)
            self._filtered.say("is skipped", FILTER_ADVICE, example, "it has nothing that is asked for")
