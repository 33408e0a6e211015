"""The router's work on the records themselves: decoding them, and batching their readings by shard."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from comove.config.load import Config
from comove.decode.formats import decode_all, size_of
from comove.decode.records import Decoder
from comove.decode.suggest import FILTER_ADVICE, advice
from comove.kafka.client.protocols import Record, offset_of
from comove.kafka.topics import shard_of
from comove.kafka.worker import metrics
from comove.kafka.worker.misconfiguration import MisconfigurationWarning, such_as
from comove.partitions import Partition
from comove.pipeline.readings import Decoded
from comove.pipeline.repartition import DecodedBatch, RoutedBatch, repartition
from comove.pipeline.series import SeriesTable

_FIRST_RECORDS, _MOST_RECORDS = 100, 2_000  # that are decoded at once
_DECODE_BYTES = 2**20  # of input that is decoded at once
_ROUTED_BYTES = 4 * 2**20  # of decoded readings, after which they are sent
_TABLE_BYTES = 32 * 2**20  # of series' names, after which they are numbered anew


class Batcher:
    """Turns input records into routed batches.

    Small records decode quickest a few at a time, as their Python objects then fit the processor's cache. All
    that follows is quickest in large batches. So decoded batches wait here until there are enough.
    """

    def __init__(self, config: Config, decode: Decoder) -> None:
        self.most = _FIRST_RECORDS  # records to decode at once, going by the size of the last ones
        self.waiting: dict[Partition, list[DecodedBatch]] = {}
        self.shard_of = lru_cache(100_000)(lambda group: shard_of(group, config.partitions))
        self._config, self._decode = config, decode
        self._table = SeriesTable()  # for the formats that do not number their series themselves
        self._bytes = 0  # added since nothing waited
        self._unreadable, self._filtered = (
            MisconfigurationWarning("unreadable"),
            MisconfigurationWarning("filtered", share=1, least=10_000),
        )

    def decode(self, records: list[Record]) -> Iterator[DecodedBatch]:
        payloads = list(map(Record.value, records))
        size = size_of(payloads)
        self.most = min(_MOST_RECORDS, 1 + _DECODE_BYTES * len(records) // (size + 1))
        offsets = np.arange(len(records)) + offset_of(records[0])
        if offsets[-1] != offset_of(records[-1]):  # compaction and transactions leave gaps
            offsets = np.array(list(map(offset_of, records)))
        for part, decoded in decode_all(self._decode, payloads, records, size, 2 * _DECODE_BYTES):
            self._count(decoded, records[part])
            if self._table.nbytes > _TABLE_BYTES and not self.waiting:
                self._table = SeriesTable()
            yield DecodedBatch.of(decoded, offsets[part], self._table)

    def add(self, source: Partition, batch: DecodedBatch) -> bool:
        """Returns whether enough waits."""
        self._bytes = batch.size + (self._bytes if self.waiting else 0)
        self.waiting.setdefault(source, []).append(batch)
        return self._bytes >= _ROUTED_BYTES

    def route(self, now_ns: int) -> Iterator[tuple[Partition, int, dict[int, RoutedBatch]]]:
        """For each source that waits, the offset that it has reached and its routed batches by shard."""
        latest = now_ns + self._config.align.max_ahead
        while self.waiting:
            source, waiting = self.waiting.popitem()
            yield source, waiting[-1].position, repartition(source, waiting, latest, self.shard_of)

    def _count(self, decoded: Decoded, records: list[Record]) -> None:
        metrics.INPUT_RECORDS.inc(len(records))
        for reason, count in ("tombstone", decoded.tombstones), ("filtered", decoded.filtered):
            if count:
                metrics.SKIPPED_RECORDS.labels(reason).inc(count)
        messages = len(records) - decoded.tombstones
        if self._unreadable.is_news(len(decoded.unreadable), messages):
            at, problem = next(iter(decoded.unreadable.items()))
            example = records[at].value()
            way_out = advice(example or b"", records[at].key(), self._config.input)
            self._unreadable.say(such_as("goes to dead letters as unreadable", example, problem), way_out)
        if self._filtered.is_news(decoded.filtered, messages):
            example = next(filter(None, map(Record.value, records)), None)
            self._filtered.say(
                such_as("is skipped", example, "it has nothing that is asked for"), FILTER_ADVICE
            )
