"""Input messages to readings. A message that cannot be read costs only itself."""

import json
from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from comove.arrays import Floats, Indices, Ints
from comove.errors import InputError
from comove.pipeline.readings import DEFAULT_GROUP, MAX_NAME_LENGTH, Readings
from comove.pipeline.times import epoch_unit, to_nanoseconds

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_LENGTH)]


class Message(msgspec.Struct, gc=False):
    """One reading (`stream` and `value`), or several at one time (`values`)."""

    group: Name = DEFAULT_GROUP
    stream: Name | None = None
    ts: int | float | str | None = None
    value: float | msgspec.UnsetType | None = msgspec.UNSET
    values: dict[Name, float | None] | None = None


class Decoded(NamedTuple):
    readings: Readings  # `streams` has one entry for each reading
    message: Indices  # the position in the batch of each reading's message
    unreadable: dict[int, str]  # position in the batch -> what is wrong there


_parse = msgspec.json.Decoder(Message, strict=False).decode
_NOTHING = Message(ts=0, values={})


def decode(payloads: Sequence[bytes | None], record_time: Callable[[int], int | None]) -> Decoded:
    """Decode a batch. `record_time(i)` is asked for the nanoseconds of a message that has no `ts`."""
    unreadable: dict[int, str] = {}
    messages = _parse_all(payloads, unreadable)
    streams, values, counts = _flatten(messages, unreadable)
    ts = _times([message.ts for message in messages], record_time, unreadable)
    groups, group_of = _number([message.group for message in messages])

    position = np.repeat(np.arange(len(messages), dtype=np.int32), counts)
    keep = np.isfinite(values)
    if unreadable:
        keep &= ~np.isin(position, list(unreadable))
    if not keep.all():
        streams, values, position = list(compress(streams, keep.tolist())), values[keep], position[keep]
    stream = np.arange(len(streams), dtype=np.int32)
    readings = Readings(groups, streams, group_of[position], stream, ts[position], values)
    return Decoded(readings, position, unreadable)


def _parse_all(payloads: Sequence[bytes | None], unreadable: dict[int, str]) -> list[Message]:
    messages: list[Message] = []
    rest = iter(payloads)
    while len(messages) < len(payloads):
        try:
            messages.extend(map(_parse, rest))  # type: ignore[arg-type]
        except (ValueError, TypeError, RecursionError) as error:
            at = len(messages)
            if payloads[at] is None:  # a tombstone
                messages.append(_NOTHING)
            elif message := _parse_with_nan(payloads[at] or b""):
                messages.append(message)
            else:
                messages.append(_NOTHING)
                unreadable[at] = str(error)
    return messages


def _parse_with_nan(payload: bytes) -> Message | None:
    """Python's `json.dumps` writes NaN and Infinity bare. That is no JSON, but it is a missing value."""
    if b"NaN" not in payload and b"Infinity" not in payload:
        return None
    try:
        return _parse(msgspec.json.encode(json.loads(payload)))
    except (ValueError, RecursionError):
        return None


def _flatten(messages: list[Message], unreadable: dict[int, str]) -> tuple[list[str], Floats, Ints | int]:
    """The stream and value of every reading, and how many readings each message has."""
    streams: list[Any] = [m.stream for m in messages]
    if all(streams) and not any([m.values for m in messages]):  # noqa: C419 (a list is quicker)
        with suppress(TypeError):  # some value is null or absent
            return streams, np.frombuffer(array("d", [m.value for m in messages])), 1  # type: ignore[type-var]

    streams = []
    values: list[float | None] = []
    counts = np.ones(len(messages), np.int64)
    for at, message in enumerate(messages):
        if message.values is not None and message.stream is None:
            streams += message.values
            values += message.values.values()
            counts[at] = len(message.values)
        elif message.values is None and message.stream and message.value is not msgspec.UNSET:
            streams.append(message.stream)
            values.append(message.value)
        else:
            counts[at] = 0
            unreadable[at] = "expected either `stream` and `value`, or `values`"
    return streams, np.fromiter(values, np.float64, len(values)), counts


def _times(
    stamps: list[int | float | str | None],
    record_time: Callable[[int], int | None],
    unreadable: dict[int, str],
) -> Ints:
    with suppress(TypeError, OverflowError):  # unless all are whole numbers of 64 bits
        whole = np.frombuffer(array("q", stamps), np.int64)  # type: ignore[type-var]
        if stamps and (unit := epoch_unit(whole)):
            return whole * unit

    known: dict[int | float | str, int] = {}
    times = []
    for at, stamp in enumerate(stamps):
        try:
            if stamp is None:
                if (ts := record_time(at)) is None:
                    raise InputError("there is no `ts`")
            elif (ts := known.get(stamp)) is None:
                ts = known[stamp] = to_nanoseconds(stamp)
        except InputError as error:
            unreadable.setdefault(at, str(error))
            ts = 0
        times.append(ts)
    return np.array(times, np.int64)


def _number(names: list[str]) -> tuple[list[str], Indices]:
    """The distinct names, and the position of each name among them."""
    if names and names.count(names[0]) == len(names):
        return names[:1], np.zeros(len(names), np.int32)
    position = {name: i for i, name in enumerate(dict.fromkeys(names))}
    return list(position), np.fromiter(map(position.__getitem__, names), np.int32, len(names))
