"""Readings to comove's own messages."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import orjson

from comove.arrays import Floats, Indices, Ints
from comove.pipeline.readings import Readings
from comove.pipeline.times import to_stamp

Keyed = tuple[str, bytes]  # a message, after the name of its first stream

_MOST_VALUES = 100  # of a message, which then fits in a record whatever the names
_FEWEST_MESSAGES = 24  # of a moment, so that they reach most partitions
_CHUNK = 100_000  # readings that are Python objects at one time


def encode(group: str, stream: str, ts: int, value: float) -> bytes:
    return orjson.dumps({"group": group, "stream": stream, "ts": to_stamp(ts), "value": value})


def in_time_order(batches: Iterable[Readings]) -> Iterator[Keyed]:
    """Where a group has many readings at one time, a message holds several."""
    groups, streams, (group, stream, ts, value) = _gather(batches)
    order = np.lexsort((group, ts))
    for rows in np.array_split(order, len(order) // _CHUNK + 1):
        changes = np.flatnonzero((np.diff(ts[rows]) != 0) | (np.diff(group[rows]) != 0)) + 1
        firsts = np.append(0, changes)[: len(rows)]
        names, values = [streams[number] for number in stream[rows].tolist()], value[rows].tolist()
        bounds = pairwise([*firsts.tolist(), len(rows)])
        for number, at, (lo, hi) in zip(
            group[rows[firsts]].tolist(), ts[rows[firsts]].tolist(), bounds, strict=True
        ):
            yield from _of_moment(groups[number], at, names[lo:hi], values[lo:hi])


def _of_moment(group: str, ts: int, streams: list[str], values: list[float]) -> Iterator[Keyed]:
    size = min(_MOST_VALUES, len(streams) // _FEWEST_MESSAGES)
    if size < 2 or len(set(streams)) < len(streams):
        for stream, value in zip(streams, values, strict=True):
            yield stream, encode(group, stream, ts, value)
    else:
        for at in range(0, len(streams), size):
            several = dict(zip(streams[at : at + size], values[at : at + size], strict=True))
            yield streams[at], orjson.dumps({"group": group, "ts": to_stamp(ts), "values": several})


def _gather(
    batches: Iterable[Readings],
) -> tuple[list[str], list[str], tuple[Indices, Indices, Ints, Floats]]:
    """The names of the groups and of the streams, and columns that refer to those."""
    groups: dict[str, int] = {}
    streams: dict[str, int] = {}
    columns = [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0))]
    for batch in batches:
        group = np.array([groups.setdefault(name, len(groups)) for name in batch.groups], np.int32)
        stream = np.array([streams.setdefault(name, len(streams)) for name in batch.streams], np.int32)
        columns.append((group[batch.group_of[batch.stream]], stream[batch.stream], batch.ts, batch.value))
    group, stream, ts, value = map(np.concatenate, zip(*columns, strict=True))
    return list(groups), list(streams), (group, stream, ts, value)
