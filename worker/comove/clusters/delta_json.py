"""Deltas and clusters as JSON, written straight from a `DeltaTable`. The text is what msgspec would give."""

from collections.abc import Sequence

import msgspec
import numpy as np

from comove.arrays import AnyArray, Bytes, Columns, Ints
from comove.clusters import delta_table as dt
from comove.clusters.deltas import REFUSALS, Stream, overflow_hint
from comove.jit import kernel, subkernel
from comove.jit_structs import CompiledStruct, with_room

_phrases: list[bytes] = []


def _phrase(*texts: str) -> int:
    """Add fixed pieces of text, and return the number of the first."""
    _phrases.extend(text.encode() for text in texts)
    return len(_phrases) - len(texts)


_TYPE = _phrase(*(f'{{"type":"{name}","group":' for name in dt.TYPES))
_END_REASON = _phrase(*(f',"reason":"{reason}","left":[' for reason in dt.END_REASONS))
_EXPIRY_REASON = _phrase(*(f',"reason":"{reason}"' for reason in dt.EXPIRY_REASONS))
_LIMIT = _phrase(*(f',"limit":"{limit}","hint":"{overflow_hint(str(limit))}"' for limit in REFUSALS))
_GROWING = _phrase(',"growing":false', ',"growing":true')
_GROUP, _SEQ, _TS, _ID, _START, _END, _TICKS, _SIZE, _STREAMS, _CLOSE = map(
    _phrase,
    (
        '{"group":',
        ',"seq":',
        ',"ts":',
        ',"id":"',
        '","start":',
        ',"end":',
        ',"ticks":',
        ',"size":',
        ',"streams":[',
        "}\n",
    ),
)
_PHRASES = np.frombuffer(b"".join(_phrases), np.uint8)
_PHRASE_BOUNDS = np.cumsum([0, *map(len, _phrases)])
_MOST_FIXED_BYTES = 512  # of one message, without its names
_ALWAYS_KEPT_BYTES, _MOST_KEPT_BYTES = 2**16, 2**23  # of a buffer, for the next lines

_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_COMMA, _BRACKET, _MINUS, _ZERO, _NEWLINE = b",]-0\n"


class JsonNames(CompiledStruct):
    """A group's names as JSON. Column c has `streams[bounds[c] : bounds[c + 1]]`, with a comma after."""

    group: Bytes
    streams: Bytes
    bounds: Ints


class Lines(CompiledStruct):
    """JSON objects, one a line. Kernels append to `text`."""

    text: Bytes
    length: int


def json_names(group: str, streams: Sequence[Stream]) -> JsonNames:
    lines = np.frombuffer(bytearray(_encoder.encode_lines(streams)), np.uint8)
    ends = np.flatnonzero(lines == _NEWLINE)
    lines[ends] = _COMMA
    text = np.frombuffer(bytearray(_encoder.encode(group)), np.uint8)
    return JsonNames(group=text, streams=lines, bounds=np.concatenate([[0], ends + 1]))


def new_lines() -> Lines:
    return Lines(text=np.empty(0, np.uint8), length=0)


_encoder = msgspec.json.Encoder()


@subkernel
def write_deltas(deltas: AnyArray, columns: Columns, ts: int, names: JsonNames, out: Lines) -> None:
    """Append a line for each DELTA."""
    group, streams, bounds = names.group, names.streams, names.bounds
    _reserve(out, _most_bytes(len(deltas), columns, group, bounds))
    text, at = out.text, out.length
    for i in range(len(deltas)):
        delta, kind = deltas[i], deltas[i]["type"]
        at = _copy(text, _put(text, at, _TYPE + kind), group, 0, len(group))
        at = _number(text, _put(text, at, _SEQ), delta["seq"])
        at = _number(text, _put(text, at, _TS), ts)
        if kind == dt.OVERFLOW:
            at = _put(text, at, _LIMIT + delta["reason"])
        else:
            at = _cluster_fields(text, at, delta)
        if kind == dt.BORN or kind == dt.ENDED:
            middle = delta["lo"] + delta["size"]
            at = _names(text, _put(text, at, _STREAMS), columns, delta["lo"], middle, streams, bounds)
            if kind == dt.ENDED:
                at = _put(text, at, _END_REASON + delta["reason"])
                at = _names(text, at, columns, middle, delta["hi"], streams, bounds)
        elif kind == dt.EXPIRED:
            at = _put(text, at, _EXPIRY_REASON + delta["reason"])
        at = _put(text, at, _CLOSE)
    out.length = at


@subkernel
def write_clusters(deltas: AnyArray, columns: Columns, growing: bool, names: JsonNames, out: Lines) -> None:
    """Append two lines for each cluster that ends or expires: its id, and its JSON unless it expired.

    With `growing`, every row stands for a growing cluster and has its streams.
    """
    group, streams, bounds = names.group, names.streams, names.bounds
    _reserve(out, _most_bytes(len(deltas), columns, group, bounds))
    text, at = out.text, out.length
    for i in range(len(deltas)):
        delta = deltas[i]
        if growing or delta["type"] == dt.ENDED or delta["type"] == dt.EXPIRED:
            at = _id(text, at, delta["id"]) + 1
            text[at - 1] = _NEWLINE
            if delta["type"] == dt.EXPIRED:
                text[at], at = _NEWLINE, at + 1
                continue
            at = _cluster_fields(text, _copy(text, _put(text, at, _GROUP), group, 0, len(group)), delta)
            at = _put(text, at, _STREAMS)
            at = _names(text, at, columns, delta["lo"], delta["lo"] + delta["size"], streams, bounds)
            at = _put(text, _put(text, at, _GROWING + growing), _CLOSE)
    out.length = at


@subkernel
def write_born_ids(deltas: AnyArray, out: Lines) -> None:
    """Append a line with the id of each cluster that is born."""
    _reserve(out, 17 * len(deltas))
    text = out.text
    for i in range(len(deltas)):
        if deltas[i]["type"] == dt.BORN:
            out.length = _id(text, out.length, deltas[i]["id"]) + 1
            text[out.length - 1] = _NEWLINE


def unload_lines(lines: Lines) -> bytes:
    """Take the text out."""
    return _unload(lines).tobytes()


@kernel
def _unload(lines: Lines) -> Bytes:
    text, lines.length = lines.text[: lines.length], 0
    if len(lines.text) > max(_ALWAYS_KEPT_BYTES, min(4 * len(text), _MOST_KEPT_BYTES)):
        lines.text = np.empty(0, np.uint8)
    return text


@subkernel
def _reserve(out: Lines, size: int) -> None:
    if out.length + size > len(out.text):
        _lengthen(out, size)


@kernel
def _lengthen(out: Lines, size: int) -> None:
    out.text = with_room(out.text, out.length, max(size, out.length))


@subkernel
def _most_bytes(messages: int, columns: Columns, group: Bytes, bounds: Ints) -> int:
    total = messages * (_MOST_FIXED_BYTES + len(group))
    for column in columns:
        total += bounds[column + np.uint32(1)] - bounds[column]
    return total


# Each of the following writes at `at`, and returns where it has ended.


@subkernel
def _cluster_fields(text: Bytes, at: int, delta: np.void) -> int:
    at = _id(text, _put(text, at, _ID), delta["id"])
    at = _number(text, _put(text, at, _START), delta["start"])
    at = _number(text, _put(text, at, _END), delta["end"])
    at = _number(text, _put(text, at, _TICKS), delta["ticks"])
    return _number(text, _put(text, at, _SIZE), delta["size"])


@subkernel
def _names(text: Bytes, at: int, columns: Columns, lo: int, hi: int, streams: Bytes, bounds: Ints) -> int:
    """The names of `columns[lo:hi]`, and a closing bracket."""
    for column in columns[lo:hi]:
        at = _copy(text, at, streams, bounds[column], bounds[column + np.uint32(1)])
    at -= hi > lo  # over the last comma
    text[np.uint64(at)] = _BRACKET
    return at + 1


@subkernel
def _put(text: Bytes, at: int, phrase: int) -> int:
    lo, hi = _PHRASE_BOUNDS[np.uint64(phrase)], _PHRASE_BOUNDS[np.uint64(phrase + 1)]
    for i in range(np.uint64(hi - lo)):
        text[np.uint64(at) + i] = _PHRASES[np.uint64(lo) + i]
    return int(at + hi - lo)


@subkernel
def _copy(text: Bytes, at: int, source: Bytes, lo: int, hi: int) -> int:
    for i in range(np.uint64(hi - lo)):
        text[np.uint64(at) + i] = source[np.uint64(lo) + i]
    return at + hi - lo


@subkernel
def _id(text: Bytes, at: int, key: np.uint64) -> int:
    for digit in range(16):
        text[np.uint64(at + digit)] = _HEX[key >> np.uint64(60 - 4 * digit) & np.uint64(15)]
    return at + 16


@subkernel
def _number(text: Bytes, at: int, number: int) -> int:
    text[np.uint64(at)] = _MINUS
    at += number < 0
    rest, digits, power = np.uint64(abs(number)), 1, np.uint64(10)
    while rest >= power:
        digits, power = digits + 1, power * np.uint64(10)
    for digit in range(digits - 1, -1, -1):
        text[np.uint64(at + digit)] = np.uint64(_ZERO) + rest % np.uint64(10)
        rest //= np.uint64(10)
    return at + digits
