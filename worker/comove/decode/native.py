"""comove's own JSON messages: reading them, and writing them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from math import nan
from typing import Annotated, Any

import msgspec
import numpy as np
import orjson

from comove.arrays import Floats, Indices, Ints
from comove.decode.coerce import (
    Fault,
    as_array,
    is_uniform,
    shown,
    to_readings,
    to_text,
    to_times,
    to_value,
    types_of,
)
from comove.decode.paths import OBJECTS
from comove.decode.records import (
    MAX_PARTS,
    PARSE_ERRORS,
    Payloads,
    Records,
    flattened,
    json_lines,
    parse_all,
    parse_json,
    record_time,
    unreadable,
)
from comove.errors import InputError
from comove.interner import Interner
from comove.pipeline.readings import DEFAULT_GROUP, MAX_NAME_LENGTH, Decoded, Readings, check_batch_size
from comove.times import to_stamp

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Keyed = tuple[str, bytes]  # a record's key, which is the name of its first stream, and its value

_MOST_VALUES = 100  # in one message, so that it fits in a record however long the names are
_FEWEST_MESSAGES = 24  # for one time, so that the readings spread over most partitions
_CHUNK = 100_000  # readings that are Python objects at one time


class Message(msgspec.Struct, gc=False):
    """One reading (`stream` and `value`), or several at one time (`values`)."""

    group: Name = DEFAULT_GROUP
    stream: Name | None = None
    ts: int | float | str | None = None
    value: float | msgspec.UnsetType | None = msgspec.UNSET
    values: dict[Name, float | None] | None = None


_parse = msgspec.json.Decoder(Message | list[Message] | float, strict=False).decode


def decode(payloads: Payloads, records: Records = ()) -> Decoded:
    """A payload is a message, an array of them, JSON Lines, or a bare number that the record's key names."""
    problems: dict[int, str] = {}
    tombstones: list[int] = []
    untimed: list[int] = []

    def recover(at: int, _: Exception) -> list[Message] | float:
        if (payload := payloads[at]) is None:
            tombstones.append(at)
            return []
        return _parse_slowly(payload, partial(problems.setdefault, at))

    def no_time(number: int, problem: str) -> None:
        problems.setdefault(int(origin[number]), problem)
        untimed.append(number)

    messages: list[Any] = parse_all(payloads, _parse, recover)
    try:
        of_group, origin = [message.group for message in messages], np.arange(len(messages), dtype=np.int32)
    except AttributeError:  # not every payload is one message
        messages, origin = flattened(_named_by_keys(messages, records, problems))
        check_batch_size(len(messages))
        of_group = [message.group for message in messages]
    streams, values, counts = _flatten(
        messages, lambda number, why: problems.setdefault(int(origin[number]), why)
    )
    ts_ns = to_times(
        [message.ts for message in messages], lambda number: record_time(records, origin[number]), no_time
    )

    number = np.repeat(np.arange(len(messages), dtype=np.int32), counts)
    keep = np.isfinite(values)
    if untimed:
        keep &= ~np.isin(number, untimed)
    groups, group_of = (of_group[:1], np.zeros_like(number)) if is_uniform(of_group) else (of_group, number)
    readings = to_readings(groups, group_of, streams, ts_ns[number], values, keep)
    return Decoded(readings, origin[number[keep]], problems, len(tombstones))


def with_bare_numbers(documents: list[Any], payloads: Payloads, records: Records) -> list[Any]:
    """With a document like a message of ours for each payload that is a number, if its record has a key."""
    if records and not all(issubclass(kind, (*OBJECTS, list)) for kind in types_of(documents)):
        for at, (document, payload, record) in enumerate(zip(documents, payloads, records, strict=True)):
            if (
                not isinstance(document, (*OBJECTS, list))
                and (key := record.key())
                and (value := _bare_number(payload or b"")) is not None
            ):
                documents[at] = {"stream": key, "value": value}
    return documents


def _bare_number(payload: bytes) -> float | None:
    """It may be in quotes, and in spellings that JSON forbids, such as .5, +20 or NaN."""
    try:
        return nan if (text := payload.strip(b' \t\r\n"')) == b"null" else float(text)
    except ValueError:
        return None


def _named_by_keys(parsed: list[Any], records: Records, problems: dict[int, str]) -> list[Any]:
    """With a message for each bare number."""
    for at, each in enumerate(parsed):
        if type(each) is float:
            name = to_text(records[at].key()) if records else ""
            if 0 < len(name) <= MAX_NAME_LENGTH:
                parsed[at] = Message(stream=name, value=each)
            else:
                parsed[at] = []
                problems[at] = (
                    f"a bare number needs a key of 1 to {MAX_NAME_LENGTH} characters to name its stream"
                )
    return parsed


def _parse_slowly(payload: bytes, complain: Callable[[str], object]) -> list[Message] | float:
    """A second try, in which one bad line, element or entry of `values` spoils no other."""
    if (number := _bare_number(payload)) is not None:
        return number
    messages: list[Message] = []
    for text in json_lines(payload) or [payload]:
        try:
            with suppress(*PARSE_ERRORS):
                parsed = _parse(text)
                messages += parsed if type(parsed) is list else [parsed]
                continue
            if type(document := parse_json(text)) is list and len(document) > MAX_PARTS:
                raise InputError(f"it has over {MAX_PARTS:,} elements, and not all are good messages")
        except PARSE_ERRORS as error:
            complain(str(unreadable(error)))
            continue
        for each in document if type(document) is list else [document]:
            try:
                messages.append(_to_message(each, complain))
            except PARSE_ERRORS as error:
                complain(str(unreadable(error)))
    return messages


def _to_message(document: Any, complain: Callable[[str], object]) -> Message:
    """It knows more spellings of a missing value than the parser does."""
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


def _flatten(messages: list[Message], fault: Fault) -> tuple[list[str], Floats, Ints | int]:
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
            fault(at, "expected either `stream` and `value`, or `values`")
    plain = as_array(values, "d")
    return streams, np.array(values, np.float64) if plain is None else plain, counts


def encode(group: str, stream: str, ts_ns: int, value: float) -> bytes:
    return orjson.dumps({"group": group, "stream": stream, "ts": to_stamp(ts_ns), "value": value})


def in_time_order(batches: Iterable[Readings]) -> Iterator[Keyed]:
    """Messages for all the readings. Where a group has many at one time, a message holds several."""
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


def _of_moment(group: str, ts_ns: int, streams: list[str], values: list[float]) -> Iterator[Keyed]:
    size = min(_MOST_VALUES, len(streams) // _FEWEST_MESSAGES)
    if size < 2 or len(set(streams)) < len(streams):
        for stream, value in zip(streams, values, strict=True):
            yield stream, encode(group, stream, ts_ns, value)
    else:
        for at in range(0, len(streams), size):
            several = dict(zip(streams[at : at + size], values[at : at + size], strict=True))
            yield streams[at], orjson.dumps({"group": group, "ts": to_stamp(ts_ns), "values": several})


def _gather(
    batches: Iterable[Readings],
) -> tuple[list[str], list[str], tuple[Indices, Indices, Ints, Floats]]:
    """The names of the groups and of the streams, and columns that refer to those."""
    groups, streams = Interner[str](), Interner[str]()
    columns = [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0))]
    for batch in batches:
        group, stream = groups.intern(batch.groups), streams.intern(batch.streams)
        columns.append((group[batch.group_of[batch.stream]], stream[batch.stream], batch.ts, batch.value))
    group, stream, ts, value = map(np.concatenate, zip(*columns, strict=True))
    return groups.names, streams.names, (group, stream, ts, value)
