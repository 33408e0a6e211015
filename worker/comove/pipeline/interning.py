"""Numbers for byte strings, found in a kernel, so that names are looked up without a Python string for each.

Names cross Kafka "joined": end to end in one run of bytes, each followed by 0xFF, which UTF-8 never uses.
"""

import secrets
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from comove.arrays import AnyArray, Bits, Bools, Indices, Ints
from comove.growable import GrowableArray
from comove.jit import kernel, subkernel

WORD = 8  # bytes that the kernels compare, hash or copy at once
PADDING = bytes(WORD)

_END = 0xFF
_ENTRY = np.dtype(
    [
        ("hash", np.uint32),
        ("scope", np.int32),
        ("first_word", np.uint32),  # where its text begins among the interner's words
        ("length", np.int32),  # in bytes
    ]
)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ALL_BITS = np.uint64(2**64 - 1)


class Spans(NamedTuple):
    """Byte strings that lie in one buffer and do not overlap: string `i` is `text[starts[i]:ends[i]]`."""

    text: bytes  # ends with PADDING, so that a whole word can be read at any position
    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, parts: Sequence[Any]) -> Self:
        """From `bytes`, or anything else that has the buffer protocol."""
        lengths = lengths_of(parts)
        ends = lengths.cumsum()
        return cls(b"".join([*parts, PADDING]), ends - lengths, ends)

    @classmethod
    def of_joined(cls, joined: bytes, end: int = _END) -> Self:
        """From strings that are each followed by the byte `end`."""
        ends = np.flatnonzero(np.frombuffer(joined, np.uint8) == end)
        starts = np.zeros_like(ends)
        starts[1:] = ends[:-1] + 1
        return cls(joined + PADDING, starts, ends)

    def pick(self, positions: AnyArray | slice) -> list[bytes]:
        bounds = zip(self.starts[positions].tolist(), self.ends[positions].tolist(), strict=True)
        return [self.text[start:end] for start, end in bounds]


def lengths_of(parts: Sequence[Any]) -> Ints:
    return np.frombuffer(struct.pack(f"{len(parts)}q", *map(len, parts)), np.int64)


def join_names(names: Sequence[str]) -> bytes:
    joined = "\0".join(names).encode() + b"\0"
    if joined.count(0) == len(names):
        return joined.replace(b"\0", b"\xff")
    return b"".join([name.encode() + b"\xff" for name in names])


def split_names(joined: bytes) -> list[str]:
    return joined.decode(errors="surrogateescape").split("\udcff")[:-1]


def pick_names(joined: bytes, wanted: Bools) -> bytes:
    text, starts, ends = Spans.of_joined(joined)
    return _join(text, starts[wanted], (ends - starts)[wanted])


def name_lengths(joined: bytes) -> Ints:
    """The bytes that each name takes, with its end."""
    return np.diff(np.flatnonzero(np.frombuffer(joined, np.uint8) == _END), prepend=-1)


class BytesInterner:
    """Gives each distinct pair of a scope and a byte string an entry, numbered from 0 as they come.

    Strings are compared in full, so a collision of hashes costs only time.
    """

    def __init__(self) -> None:
        self._secret = np.uint64(secrets.randbits(64) | 1)  # so that nobody can choose strings that collide
        self._slots = np.zeros(64, np.int32)
        self._entries, self._words = GrowableArray(_ENTRY), GrowableArray(np.uint64)

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes + self._entries.rows.nbytes + self._words.rows.nbytes

    @property
    def scopes(self) -> Indices:
        """The scope of each entry."""
        return self._entries.rows["scope"]

    def scopes_of(self, entries: Indices) -> Indices:
        return _scopes_of(self._entries.rows, entries)

    def length_of(self, entries: Indices) -> int:
        """The bytes of these entries' strings, together."""
        return _length_of(self._entries.rows, entries)

    def intern(self, strings: Spans, scopes: Indices) -> Indices:
        """The entry of each string in its scope."""
        text, starts, ends = strings
        known, words = len(self._entries), len(self._words)
        if len(self._slots) < 2 * (known + len(starts)):
            self._slots = _rehash(self._entries.rows, (2 * (known + len(starts))).bit_length())
        self._entries.resize(known + len(starts))
        self._words.resize(words + len(text) // WORD + len(starts))
        table = self._slots, self._entries.rows, self._words.rows
        found, known, words = _intern(
            _words_of(text), starts, ends, scopes, self._secret, *table, known, words
        )
        self._entries.resize(known)
        self._words.resize(words)
        return found

    def joined(self, entries: AnyArray) -> bytes:
        """The strings of these entries."""
        return _join(self._words.rows, *_spans_of(self._entries.rows, entries.astype(np.int32, copy=False)))


class NameInterner:
    """Numbers the names of each scope from 0, as they come."""

    def __init__(self) -> None:
        self._interner = BytesInterner()
        self._numbers = GrowableArray(np.int32)  # of each entry, within its scope
        self._counts = np.zeros(0, np.int32)  # of the names in each scope

    def __len__(self) -> int:
        return len(self._interner)

    def look_up(self, joined: bytes, scopes: Indices) -> tuple[Indices, bytes, Indices]:
        """Each name's number in its scope, and the names that are new, with their scopes."""
        interner, known = self._interner, len(self)
        entries = interner.intern(Spans.of_joined(joined), scopes)
        if len(self) == known:
            return self._numbers.rows.take(entries), b"", scopes[:0]
        new_scopes = interner.scopes[known:].copy()
        if (missing := new_scopes.max() + 1 - len(self._counts)) > 0:
            self._counts = np.append(self._counts, np.zeros(missing, np.int32))
        _count_off(new_scopes, self._counts, self._numbers.grow(len(new_scopes)))
        return self._numbers.rows.take(entries), interner.joined(np.arange(known, len(self))), new_scopes

    def names_of(self, scopes: AnyArray, numbers: AnyArray) -> tuple[Indices, bytes, Indices]:
        """The reverse: each number's place among the names that are meant, and those, with their scopes."""
        interner, first = self._interner, self._counts.cumsum() - self._counts
        entry_at = np.empty(len(self), np.int32)
        entry_at[first[interner.scopes] + self._numbers.rows] = np.arange(len(self))
        meant, is_meant = entry_at[first[scopes] + numbers], np.zeros(len(self), np.bool_)
        is_meant[meant] = True
        places = is_meant.cumsum(dtype=np.int32) - 1
        return places[meant], interner.joined(np.flatnonzero(is_meant)), interner.scopes[is_meant]


def _words_of(buffer: Any, writeable: bool = False) -> Bits:
    """A view in which element `i` is the word that begins at byte `i`, with that byte as its lowest."""
    view: Bits = np.ndarray(
        max(2, memoryview(buffer).nbytes - WORD + 1), "<u8", _at_least_two(buffer), 0, (1,)
    )
    view.flags.writeable = writeable
    return view


def _at_least_two(buffer: Any) -> Any:
    """Numba takes a view of one word for contiguous, and would compile each kernel again for it."""
    return buffer if memoryview(buffer).nbytes > WORD else bytearray(buffer).ljust(2 * WORD, b"\0")


def _join(buffer: Any, starts: Ints, lengths: Ints) -> bytes:
    joined = np.empty(int(lengths.sum()) + len(lengths) + WORD, np.uint8)
    _copy_strings(_words_of(buffer), starts, lengths, _words_of(joined, writeable=True))
    return joined[:-WORD].tobytes()


@kernel
def _intern(
    text: Bits,
    starts: Ints,
    ends: Ints,
    scopes: Indices,
    secret: np.uint64,
    slots: Indices,
    entries: AnyArray,
    words: Bits,
    entry_count: int,
    word_count: int,
) -> tuple[Indices, int, int]:
    """Each string's entry, and the new values of the two counts.

    `text` has a word for each byte position. `slots` is an open-addressing hash table: a slot holds an
    entry's position plus one, or 0. The first `entry_count` of `entries` and `word_count` of `words` are in
    use, and both have room for every string. An entry's last word is filled up with zeros.
    """
    found, number = np.empty(len(starts), np.int32), entry_count
    for i in range(len(starts)):
        start, length, scope = starts[i], ends[i] - starts[i], scopes[i]
        number += 1  # strings mostly come again in the order in which they first came
        if number >= entry_count or not _is_entry(text, start, length, scope, entries, number, words):
            hashed = _hash(text, start, length, scope, secret)
            slot = hashed & (len(slots) - 1)
            while slots[slot]:
                number = slots[slot] - 1
                if entries[number]["hash"] == hashed and _is_entry(
                    text, start, length, scope, entries, number, words
                ):
                    break
                slot = (slot + 1) & (len(slots) - 1)
            if not slots[slot]:
                number, entry = entry_count, entries[entry_count]
                entry["hash"], entry["scope"] = hashed, scope
                entry["first_word"], entry["length"] = word_count, length
                for at in range(0, length, WORD):
                    words[word_count] = _word(text, start + at, length - at)
                    word_count += 1
                entry_count += 1
                slots[slot] = entry_count
        found[i] = number
    return found, entry_count, word_count


@subkernel
def _word(text: Bits, at: int, length: int) -> np.uint64:
    """The word at a byte position, with zeros after its first `length` bytes. That is at least one."""
    word: np.uint64 = text[np.uint64(at)] & (_ALL_BITS >> np.uint64(8 * max(0, WORD - length)))
    return word


@subkernel
def _is_entry(
    text: Bits, start: int, length: int, scope: int, entries: AnyArray, number: int, words: Bits
) -> bool:
    entry = entries[np.uint64(number)]
    if entry["scope"] != scope or entry["length"] != length:
        return False
    at, word = 0, np.uint64(entry["first_word"])
    while at < length and _word(text, start + at, length - at) == words[word]:
        at, word = at + WORD, word + np.uint64(1)
    return at >= length


@subkernel
def _hash(text: Bits, start: int, length: int, scope: int, secret: np.uint64) -> int:
    """32 bits."""
    mixed = (secret + np.uint64(scope) + (np.uint64(length) << np.uint64(32))) * _GOLDEN
    for at in range(0, length, WORD):
        mixed = (mixed ^ (mixed >> np.uint64(32)) ^ _word(text, start + at, length - at)) * secret
        mixed = (mixed ^ (mixed >> np.uint64(29))) * _GOLDEN
    return int(np.int64(mixed >> np.uint64(32)))


@kernel
def _scopes_of(entries: AnyArray, chosen: Indices) -> Indices:
    scopes = np.empty(len(chosen), np.int32)
    for i in range(len(chosen)):
        scopes[i] = entries[np.uint32(chosen[i])]["scope"]
    return scopes


@kernel
def _length_of(entries: AnyArray, chosen: Indices) -> int:
    total = 0
    for number in chosen:
        total += entries[np.uint32(number)]["length"]
    return total


@kernel
def _spans_of(entries: AnyArray, chosen: Indices) -> tuple[Ints, Ints]:
    """Where each one's string begins among the bytes of the words, and its length."""
    starts, lengths = np.empty(len(chosen), np.int64), np.empty(len(chosen), np.int64)
    for i in range(len(chosen)):
        entry = entries[np.uint32(chosen[i])]
        starts[i], lengths[i] = WORD * entry["first_word"], entry["length"]
    return starts, lengths


@kernel
def _rehash(entries: AnyArray, bits: int) -> Indices:
    slots = np.zeros(1 << bits, np.int32)
    for position in range(len(entries)):
        slot = entries[position]["hash"] & (len(slots) - 1)
        while slots[slot]:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = position + 1
    return slots


@kernel
def _copy_strings(text: Bits, starts: Ints, lengths: Ints, joined: Bits) -> None:
    """Both buffers have a word for each byte position. What a word writes too far is overwritten next."""
    end = 0
    for i in range(len(starts)):
        for at in range(0, lengths[i], WORD):
            joined[np.uint64(end + at)] = text[np.uint64(starts[i] + at)]
        end += lengths[i] + 1
        joined[np.uint64(end - 1)] = _END


@kernel
def _count_off(scopes: Indices, counts: Indices, numbers: Indices) -> None:
    """Give each new name the next number of its scope."""
    for i in range(len(scopes)):
        numbers[i] = counts[scopes[i]]
        counts[scopes[i]] += 1
