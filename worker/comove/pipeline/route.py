"""The first stage: input messages become packs of readings, one for each shard that they belong to."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct

from comove.pipeline.decode import decode
from comove.pipeline.progress import Source
from comove.pipeline.readings import StoredReadings


class Pack(Struct):
    """What a stretch of one source partition holds for one shard.

    It also says that the shard has been sent all its records from before `position`. Packs are sent at
    least once, and the offsets let the shard drop repeats.
    """

    source: Source
    position: int
    latest: int = 0  # a reading after this time is too far ahead of the clock
    readings: StoredReadings | None = None
    offsets: bytes = b""  # of each reading's record, as little-endian 64-bit numbers
    unreadable: dict[int, str] = {}  # what is wrong, by offset
    oldest: int = 0  # where the partition now begins, if the router had no offset to resume from


def route(
    source: Source,
    payloads: Sequence[bytes | None],
    offsets: list[int],
    record_time: Callable[[int], int | None],
    latest: int,
    shard_of: Callable[[str], int],
) -> dict[int, Pack]:
    """The packs for consecutive records of one source partition, by shard."""
    readings, message, unreadable = decode(payloads, record_time)
    origins, position = np.array(offsets, "<i8")[message], offsets[-1] + 1
    homes = list(map(shard_of, readings.groups))
    packs = {}
    for shard in set(homes):
        own, own_origins = readings, origins
        if len(set(homes)) > 1:
            rows = np.flatnonzero(np.equal(homes, shard)[readings.group_of])
            own, own_origins = readings.select(rows), origins[rows]
        packs[shard] = Pack(source, position, latest, own.store(), own_origins.tobytes())
    if unreadable:
        pack = packs.setdefault(shard_of(str(source)), Pack(source, position))
        pack.unreadable = {offsets[at]: problem for at, problem in unreadable.items()}
    return packs
