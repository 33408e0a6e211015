"""Streams as numbers, for kernels."""

import struct
from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from comove.arrays import Columns, Ints
from comove.clusters.deltas import Stream


class StreamNumbers(dict[Stream, int]):
    """Gives each stream the next number when it is first looked up."""

    def __init__(self) -> None:
        self.names: list[Stream] = []

    def __missing__(self, stream: Stream) -> int:
        self[stream] = number = len(self.names)
        self.names.append(stream)
        return number

    def pack(self, streams: Sequence[Stream]) -> bytes:
        """Most of what families cost is here. `itemgetter` is quickest, but gives no tuple for one key."""
        numbers = itemgetter(*streams)(self) if len(streams) > 1 else [self[stream] for stream in streams]
        return struct.pack(f"{len(streams)}I", *numbers)

    def of(self, streams: Sequence[Stream]) -> Columns:
        return np.frombuffer(self.pack(streams), np.uint32)


def unpack(packed: list[bytes]) -> tuple[Columns, Ints]:
    """The numbers of several sets of streams, end to end, and the bounds between the sets."""
    members = np.frombuffer(bytearray().join(packed), np.uint32)
    return members, np.cumsum([0, *map(len, packed)]) // members.itemsize
