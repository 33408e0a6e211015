"""Readings as they cross Kafka and are stored."""

from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from comove.arrays import AnyArray, Floats, Indices, Ints
from comove.pipeline.names import join_names
from comove.pipeline.readings import Readings

_TYPES = ("<i4", "<i4", "<i8", "<f8")


class _Columns(NamedTuple):
    group_of: Indices
    stream: Indices
    ts: Ints
    value: Floats


class Packed(Struct, array_like=True):
    """The fields of `Readings`, with the stream names joined and each array as little-endian bytes."""

    groups: list[str]
    streams: bytes
    arrays: tuple[bytes, ...]

    @classmethod
    def of(cls, groups: list[str], streams: bytes, *columns: AnyArray) -> Self:
        return cls(
            groups, streams, tuple(np.asarray(c, t).tobytes() for c, t in zip(columns, _TYPES, strict=True))
        )

    @property
    def columns(self) -> _Columns:
        return _Columns(*map(np.frombuffer, self.arrays, _TYPES))

    def after(self, count: int) -> Self:
        """Without its first readings."""
        group_of, stream, ts, value = self.columns
        return self.of(self.groups, self.streams, group_of, stream[count:], ts[count:], value[count:])


def pack(readings: Readings) -> Packed:
    columns = readings.group_of, readings.stream, readings.ts, readings.value
    return Packed.of(readings.groups, join_names(readings.streams), *columns)
