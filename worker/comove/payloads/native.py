"""comove's own messages to readings."""

from functools import partial
from typing import Annotated, Any

import msgspec
import numpy as np

from comove.arrays import Floats, Ints
from comove.errors import InputError
from comove.payloads.columns import as_array, distinct, shown, to_readings, to_times, to_value
from comove.payloads.parsing import parse_all, parse_json, unreadable
from comove.payloads.records import Payloads, Records, record_time
from comove.pipeline.readings import DEFAULT_GROUP, MAX_NAME_LENGTH, Decoded

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_LENGTH)]


class Message(msgspec.Struct, gc=False):
    """One reading (`stream` and `value`), or several at one time (`values`)."""

    group: Name = DEFAULT_GROUP
    stream: Name | None = None
    ts: int | float | str | None = None
    value: float | msgspec.UnsetType | None = msgspec.UNSET
    values: dict[Name, float | None] | None = None


_parse = msgspec.json.Decoder(Message, strict=False).decode
_NOTHING = Message(ts=0, values={})


def decode(payloads: Payloads, records: Records = ()) -> Decoded:
    problems: dict[int, str] = {}
    tombstones: list[int] = []
    untimed: list[int] = []

    def recover(at: int, _: Exception) -> Message:
        if (payload := payloads[at]) is None:
            tombstones.append(at)
            return _NOTHING
        try:
            return _parse_slowly(payload, partial(problems.setdefault, at))
        except (ValueError, RecursionError) as error:
            problems[at] = str(unreadable(error))
            return _NOTHING

    def no_time(at: int, problem: str) -> None:
        problems.setdefault(at, problem)
        untimed.append(at)

    messages = parse_all(payloads, _parse, recover)
    streams, values, counts = _flatten(messages, problems)
    ts = to_times([message.ts for message in messages], partial(record_time, records), no_time)
    groups, group_of = distinct([message.group for message in messages])

    position = np.repeat(np.arange(len(messages), dtype=np.int32), counts)
    keep = np.isfinite(values)
    if untimed:
        keep &= ~np.isin(position, untimed)
    readings = to_readings(groups, group_of[position], streams, ts[position], values, keep)
    return Decoded(readings, position[keep], problems, len(tombstones))


def _parse_slowly(payload: bytes, complain: partial[str]) -> Message:
    """It knows more ways to write a missing value, and leaves out the bad ones among `values`."""
    document = parse_json(payload)
    if isinstance(document, dict) and "value" in document:
        try:
            document["value"] = to_value(document["value"])
        except InputError as error:
            raise InputError(f"`value`: {error}") from None
    if isinstance(document, dict) and isinstance(written := document.get("values"), dict):
        document["values"] = values = {}
        for stream, value in written.items():
            try:
                if not 0 < len(stream) <= MAX_NAME_LENGTH:
                    raise InputError(f"a name has 1 to {MAX_NAME_LENGTH} characters")
                values[stream] = to_value(value)
            except InputError as error:
                complain(f"{shown(stream)} in `values`: {error}")
    return msgspec.convert(document, Message, strict=False)


def _flatten(messages: list[Message], problems: dict[int, str]) -> tuple[list[str], Floats, Ints | int]:
    """The stream and value of every reading, and how many readings each message has."""
    streams: list[Any] = [m.stream for m in messages]
    if all(streams) and not any([m.values for m in messages]):  # noqa: C419 (a list is quicker)
        plain = as_array([m.value for m in messages], "d")
        if plain is not None:  # no value is null or absent
            return streams, plain, 1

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
            problems[at] = "expected either `stream` and `value`, or `values`"
    plain = as_array(values, "d")
    return streams, np.array(values, np.float64) if plain is None else plain, counts
