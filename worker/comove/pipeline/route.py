"""The first stage: input messages become packs of readings, one for each shard that they belong to."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from comove.arrays import Ints
from comove.pipeline.packed import Packed, pack
from comove.pipeline.progress import Source
from comove.pipeline.readings import Decoded


class Pack(Struct):
    """What a stretch of one source partition holds for one shard.

    It also says that the shard has been sent all its records from before `position`. Packs are sent at
    least once, and the offsets let the shard drop repeats.
    """

    source: Source
    position: int
    latest: int = 0  # a reading after this time is too far ahead of the clock
    readings: Packed | None = None
    offsets: bytes = b""  # of each reading's record, as little-endian 64-bit numbers
    unreadable: dict[int, str] = {}  # what is wrong, by offset
    oldest: int = 0  # where the partition now begins, if the router had no offset to resume from


def route(
    source: Source, decoded: Decoded, offsets: Ints, latest: int, shard_of: Callable[[str], int]
) -> dict[int, Pack]:
    """The packs for consecutive records of one source partition, by shard."""
    readings, unreadable = decoded.readings, decoded.unreadable
    origins, position = offsets[decoded.message].astype("<i8", copy=False), int(offsets[-1]) + 1
    whole, homes = pack(readings), list(map(shard_of, readings.groups))
    if len(set(homes)) == 1:
        packs = {homes[0]: Pack(source, position, latest, whole, origins.tobytes())}
    else:
        packs, home_of = {}, np.array(homes)
        for shard in set(homes):
            part, own = whole.of_groups(home_of == shard)
            packs[shard] = Pack(source, position, latest, part, origins[own].tobytes())
    if unreadable:
        reporting = packs.setdefault(shard_of(str(source)), Pack(source, position))
        reporting.unreadable = {int(offsets[at]): problem for at, problem in unreadable.items()}
    return packs
