"""The first stage: input messages become packs of readings, one for each shard that they belong to."""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np
from msgspec import Struct

from comove.arrays import Bools, Ints
from comove.pipeline.decode import decode
from comove.pipeline.names import pick_names
from comove.pipeline.packed import Packed, pack
from comove.pipeline.progress import Source

MAX_MESSAGE_BYTES = 8 * 2**20  # so that its pack fits in a record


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
    source: Source,
    payloads: Sequence[bytes | None],
    offsets: Ints,
    record_time: Callable[[int], int | None],
    latest: int,
    shard_of: Callable[[str], int],
) -> dict[int, Pack]:
    """The packs for consecutive records of one source partition, by shard."""
    readings, message, unreadable = decode(payloads, record_time)
    origins, position = offsets[message].astype("<i8", copy=False), int(offsets[-1]) + 1
    whole, homes = pack(readings), list(map(shard_of, readings.groups))
    if len(set(homes)) == 1:
        packs = {homes[0]: Pack(source, position, latest, whole, origins.tobytes())}
    else:
        packs, home_of = {}, np.array(homes)
        for shard in set(homes):
            own = (home_of == shard)[readings.group_of]
            packs[shard] = Pack(
                source, position, latest, _part(whole, home_of == shard, own), origins[own].tobytes()
            )
    if unreadable:
        reporting = packs.setdefault(shard_of(str(source)), Pack(source, position))
        reporting.unreadable = {int(offsets[at]): problem for at, problem in unreadable.items()}
    return packs


def refuse(source: Source, offset: int, shard_of: Callable[[str], int]) -> dict[int, Pack]:
    """The pack for one record that is too large."""
    problem = f"the message is larger than {MAX_MESSAGE_BYTES // 2**20} MiB"
    return {shard_of(str(source)): Pack(source, offset + 1, unreadable={offset: problem})}


def _part(whole: Packed, groups: Bools, readings: Bools) -> Packed:
    """Those groups, with those readings, of a batch that names a stream for each reading."""
    group_of, stream, ts, value = whole.columns
    names, ts = list(compress(whole.groups, groups.tolist())), ts[readings]
    group_of = (groups.cumsum() - 1)[group_of[readings]]
    return Packed.of(
        names, pick_names(whole.streams, readings), group_of, stream[: len(ts)], ts, value[readings]
    )
