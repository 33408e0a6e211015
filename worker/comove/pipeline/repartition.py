"""The first stage: the readings of an input partition are split by the shard that owns their group."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct, structs

from comove.arrays import Indices, Ints
from comove.errors import StateError
from comove.jit import kernel
from comove.partitions import Partition
from comove.pipeline.encoded import EncodedReadings
from comove.pipeline.readings import Decoded
from comove.pipeline.serde import to_bytes
from comove.pipeline.series import NumberedReadings, SeriesTable

_READING_BYTES = 28  # its series' number, time, value and offset


class Untimely(NamedTuple):
    """Input records with a reading that a shard refused. Each column is of little-endian 64-bit numbers."""

    late: bytes  # offsets
    lateness_ns: bytes  # of each of those
    future: bytes  # offsets


class RoutedBatch(Struct):
    """What consecutive records of one input partition hold for one shard.

    It also says that the shard has been sent all its records from before `position`. Batches are sent
    at least once, and the offsets let the shard drop repeats.
    """

    source: Partition
    position: int
    latest: int = 0  # a reading after this time is too far ahead of the clock
    readings: EncodedReadings | None = None
    offsets: bytes = b""  # of each reading's record, as little-endian 64-bit numbers
    unreadable: dict[int, str] = {}  # what is wrong, by offset
    oldest: int = 0  # where the partition now begins, if the router had no offset to resume from
    untimely: Untimely | None = (
        None  # such a batch has nothing else, and comes from a shard: see rejections.py
    )

    @property
    def reading_count(self) -> int:
        return len(self.offsets) // 8


class DecodedBatch(NamedTuple):
    """What consecutive records of one source partition hold. It has no Python object for each reading."""

    readings: NumberedReadings
    origins: Ints  # the offset of each reading's record
    unreadable: dict[int, str]
    position: int  # the offset after the last record

    @classmethod
    def of(cls, decoded: Decoded, offsets: Ints, table: SeriesTable | None = None) -> Self:
        """`table` numbers the series, unless the decoder has done so."""
        unreadable = {int(offsets[at]): problem for at, problem in decoded.unreadable.items()}
        readings = (table or SeriesTable()).number(decoded.found)
        return cls(readings, offsets.take(decoded.message), unreadable, int(offsets[-1]) + 1)

    @property
    def size(self) -> int:
        """About the bytes that it adds to routed batches, if no series in it is repeated."""
        names = self.readings.table.name_bytes(self.readings.series)
        return _READING_BYTES * len(self.origins) + names + sum(map(len, self.unreadable.values()))


def repartition(
    source: Partition, batches: list[DecodedBatch], latest: int, shard_of: Callable[[str], int]
) -> dict[int, RoutedBatch]:
    """The routed batches, by shard, for consecutive batches of one input partition."""
    whole, position = (
        NumberedReadings.concatenate([batch.readings for batch in batches]),
        batches[-1].position,
    )
    origins = np.concatenate([batch.origins for batch in batches], dtype="<i8")
    routed = {
        shard: RoutedBatch(source, position, latest, whole.take(rows).encode(), origins[rows].tobytes())
        for shard, rows in _rows_by_shard(whole, shard_of)
    }
    if unreadable := {at: problem for batch in batches for at, problem in batch.unreadable.items()}:
        routed.setdefault(shard_of(str(source)), RoutedBatch(source, position)).unreadable = unreadable
    return routed


def serialized(batch: RoutedBatch, max_bytes: int) -> Iterator[bytes]:
    """The batch as one record, or as several if it is larger than `max_bytes`.

    Even the readings of one input record may be cut apart. A part then ends with readings at its `position`.
    """
    if len(record := to_bytes(batch)) <= max_bytes:
        yield record
    else:
        for half in _halves(batch):
            yield from serialized(half, max_bytes)


def _rows_by_shard(
    readings: NumberedReadings, shard_of: Callable[[str], int]
) -> Iterator[tuple[int, Ints | slice]]:
    order, edges = _sort_by_shard(readings.table.shards_of(readings.series, shard_of))
    for shard, (lo, hi) in enumerate(pairwise(edges.tolist())):
        if lo < hi:
            yield shard, order[lo:hi] if hi - lo < len(order) else slice(None)


@kernel
def _sort_by_shard(shards: Indices) -> tuple[Ints, Ints]:
    """A stable order, and the edges in it of the shards from 0 to the highest."""
    edges = np.zeros(shards.max() + 3 if len(shards) else 2, np.int64)
    for shard in shards:
        edges[np.uint32(shard + 2)] += 1
    for shard in range(2, len(edges)):
        edges[shard] += edges[shard - 1]
    order = np.empty(len(shards), np.int64)
    for row in range(len(shards)):
        place = np.uint32(shards[row] + 1)
        order[np.uint64(edges[place])], edges[place] = row, edges[place] + 1
    return order, edges[:-1]


def _halves(batch: RoutedBatch) -> Iterator[RoutedBatch]:
    """Two batches that say the same as this one, each with half of its readings and unreadable records."""
    origins = np.frombuffer(batch.offsets, "<i8")
    offsets = np.concatenate([origins, np.fromiter(batch.unreadable, np.int64)])
    if len(offsets) < 2:
        raise StateError(
            "a single reading does not fit in a record; raise max.message.bytes on comove's topics"
        )
    order = offsets.argsort(kind="stable")  # a record's readings come before its complaint
    first, second = order[: len(order) // 2], order[len(order) // 2 :]
    readings = SeriesTable().number(batch.readings) if batch.readings else None
    for items, position in (first, int(offsets[second[0]])), (second, batch.position):
        rows, bad = items[items < len(origins)], offsets[items[items >= len(origins)]].tolist()
        yield structs.replace(
            batch,
            position=position,
            readings=readings.take(rows).encode() if readings and len(rows) else None,
            offsets=origins[rows].tobytes(),
            unreadable={at: batch.unreadable[at] for at in bad},
        )
