"""Streams as numbers, for kernels."""

from array import array
from collections.abc import Iterable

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

    def pack(self, streams: Iterable[Stream]) -> bytes:
        return array("I", [*map(self.__getitem__, streams)]).tobytes()

    def of(self, streams: Iterable[Stream]) -> Columns:
        return np.frombuffer(self.pack(streams), np.uint32)


def unpack(packed: list[bytes]) -> tuple[Columns, Ints]:
    """The numbers of several sets of streams, end to end, and the bounds between the sets."""
    members = np.frombuffer(bytearray().join(packed), np.uint32)
    return members, np.cumsum([0, *map(len, packed)]) // members.itemsize
