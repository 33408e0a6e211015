"""A batch of readings, in columns."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from comove.arrays import Floats, Indices, Ints

DEFAULT_GROUP = "default"
MAX_NAME_LENGTH = 1024
_STORED_TYPES = ("<i4", "<i4", "<i8", "<f8")


@dataclass(frozen=True, slots=True)
class Readings:
    """Reading `i` belongs to `streams[stream[i]]`, of the group `groups[group_of[stream[i]]]`.

    `streams` may name a stream more than once. Every value is finite: a missing one is left out.
    """

    groups: list[str]
    streams: list[str]
    group_of: Indices
    stream: Indices
    ts: Ints  # epoch nanoseconds
    value: Floats

    def __len__(self) -> int:
        return len(self.ts)

    def select(self, rows: Ints) -> "Readings":
        """These rows, with one entry of `streams` for each, and only the groups that they use."""
        stream = self.stream[rows]
        used, group_of = np.unique(self.group_of[stream], return_inverse=True)
        groups = list(map(self.groups.__getitem__, used.tolist()))
        streams = list(map(self.streams.__getitem__, stream.tolist()))
        in_turn = np.arange(len(rows), dtype=np.int32)
        return Readings(groups, streams, group_of.astype(np.int32), in_turn, self.ts[rows], self.value[rows])

    def store(self) -> "StoredReadings":
        columns = zip((self.group_of, self.stream, self.ts, self.value), _STORED_TYPES, strict=True)
        return StoredReadings(self.groups, self.streams, [np.asarray(c, t).tobytes() for c, t in columns])


class StoredReadings(Struct, array_like=True):
    groups: list[str]
    streams: list[str]
    columns: list[bytes]

    def load(self) -> Readings:
        columns = zip(self.columns, _STORED_TYPES, strict=True)
        return Readings(self.groups, self.streams, *(np.frombuffer(c, kind) for c, kind in columns))
