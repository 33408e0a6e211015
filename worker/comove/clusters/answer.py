"""A group's clusters with their ids, and the deltas that tell how they change."""

from hashlib import blake2b
from itertools import chain

from msgspec import Struct

from comove.clusters.candidates import NEW
from comove.clusters.deltas import (
    Born,
    Cluster,
    Delta,
    Ended,
    EndReason,
    Expanded,
    Expired,
    ExpiryReason,
    Overflow,
    Stream,
)
from comove.clusters.growth import Refused, Step
from comove.clusters.rules import ClusterRules

_ODD = 0x9E3779B97F4A7C15  # multiplying by an odd number maps 64-bit numbers one to one
_TOO_WIDE = "too many sets of streams are within alpha: lower alpha, or raise min_streams, min_ticks or {}"
_HINTS = {"slice_size": "the names and values of this tick do not fit in a record: split the group"}


class Entry(Struct, gc=False, array_like=True):
    """A cluster of the answer, as it is held and stored."""

    id: str
    streams: tuple[Stream, ...]
    start: int  # a time, as is `end`
    end: int
    ticks: int
    ending: EndReason = "parted"  # why it ended, once it has
    expiry: ExpiryReason = "subsumed"  # why it will expire


class Answer:
    """An ended cluster is filed under the tick at which it will expire, and costs nothing until then."""

    def __init__(self, group: str, rules: ClusterRules, seq: int) -> None:
        self.seq = seq
        self.growing: list[Entry] = []  # in the order of the rows of `Growth.sets`
        self.ended: dict[int, list[Entry]] = {}
        self.times: dict[int, int] = {}  # of the window's ticks
        self._group, self._rules = group, rules
        self._salt = int.from_bytes(blake2b(group.encode(), digest_size=8).digest())
        self._ended_count = self._ended_members = self._growing_members = 0

    def __len__(self) -> int:
        return len(self.growing) + self._ended_count

    def clusters(self, growing: bool) -> list[Cluster]:
        return [
            Cluster(self._group, c.id, c.start, c.end, c.ticks, len(c.streams), c.streams, growing)
            for c in (self.growing if growing else chain.from_iterable(self.ended.values()))
        ]

    def restore(self, growing: list[Entry], ended: dict[int, list[Entry]], times: dict[int, int]) -> None:
        self.growing, self.ended, self.times = growing, ended, times
        self._ended_count = sum(map(len, ended.values()))
        self._ended_members = sum(len(c.streams) for entries in ended.values() for c in entries)
        self._growing_members = sum(len(c.streams) for c in growing)

    def check_size(self, tick: int, step: Step) -> None:
        """Refuse a step that would make the answer pass its limits."""
        rules = self._rules
        count = self._ended_count + len(step.parents)
        members = self._ended_members + len(step.members)
        if (
            count + len(step.ended) <= rules.max_clusters
            and members + self._growing_members <= rules.max_members
        ):
            return
        due = self.ended.get(tick, [])
        stay = [self.growing[row] for row, cover, _, _ in step.ended if self._expiry(tick, cover)[0] > tick]
        if count + len(stay) - len(due) > rules.max_clusters:
            raise Refused("max_clusters")
        if members + sum(len(c.streams) for c in stay) - sum(len(c.streams) for c in due) > rules.max_members:
            raise Refused("max_members")

    def overflow(self, ts: int, limit: str) -> Overflow:
        self.seq += 1
        return Overflow(self._group, self.seq - 1, ts, limit, _HINTS.get(limit, _TOO_WIDE.format(limit)))

    def advance(self, tick: int, ts: int, step: Step) -> list[Delta]:
        """The tick's deltas: endings, then expiries, then growth and births by start and by streams."""
        self.times[tick] = ts
        self.times.pop(tick - self._rules.window, None)
        deltas: list[Delta] = []
        if step.ended:
            self._end(tick, ts, step, deltas)
        if due := self.ended.pop(tick, None):
            self._ended_count -= len(due)
            self._ended_members -= sum([len(c.streams) for c in due])
            self._expire(ts, due, deltas)
        if step.subsumed:
            self._expire(ts, [self.growing[row] for row in step.subsumed], deltas)
        self._grow(tick, ts, step, deltas)
        self.seq += len(deltas)
        return deltas

    def expire_all(self, ts: int, reason: ExpiryReason) -> list[Delta]:
        entries = [*chain.from_iterable(self.ended.values()), *self.growing]
        for entry in entries:
            entry.expiry = reason
        deltas: list[Delta] = []
        self._expire(ts, entries, deltas)
        self.seq += len(deltas)
        return deltas

    def announce(self, ts: int, seq: int) -> list[Delta]:
        """Give every cluster a new id, and tell of it as if it were born now, counting from `seq`."""
        deltas: list[Delta] = []
        for entries, ended in (chain.from_iterable(self.ended.values()), True), (self.growing, False):
            for c in entries:
                c.id = self._id(seq + len(deltas))
                fields = (ts, c.id, c.start, c.end, c.ticks, len(c.streams), c.streams)
                deltas.append(Born(self._group, seq + len(deltas), *fields))
                if ended:
                    deltas.append(Ended(self._group, seq + len(deltas), *fields, c.ending, ()))
        self.seq = seq + len(deltas)
        return deltas

    def _end(self, tick: int, ts: int, step: Step, deltas: list[Delta]) -> None:
        group, growing = self._group, self.growing
        for seq, (row, cover, reason, left) in enumerate(step.ended, self.seq + len(deltas)):
            c = growing[row]
            size = len(c.streams)
            deltas.append(Ended(group, seq, ts, c.id, c.start, c.end, c.ticks, size, c.streams, reason, left))
            c.ending = reason
            when, c.expiry = self._expiry(tick, cover)
            self.ended.setdefault(when, []).append(c)
            self._ended_members += size
        self._ended_count += len(step.ended)

    def _expiry(self, tick: int, cover: int) -> tuple[int, ExpiryReason]:
        """When and why a cluster that ends at `tick` expires.

        Whatever contains it later on was growing beside it, so it is subsumed when the window's edge
        reaches `cover`. Failing that, it stays while `min_ticks` of its ticks are in the window.
        """
        if cover < tick:
            return cover + self._rules.window - 1, "subsumed"
        return tick + self._rules.window - self._rules.min_ticks, "aged_out"

    def _expire(self, ts: int, entries: list[Entry], deltas: list[Delta]) -> None:
        group = self._group
        deltas += [
            Expired(group, seq, ts, c.id, c.start, c.end, c.ticks, len(c.streams), c.expiry)
            for seq, c in enumerate(entries, self.seq + len(deltas))
        ]

    def _grow(self, tick: int, ts: int, step: Step, deltas: list[Delta]) -> None:
        group, before, born = self._group, self.growing, iter(step.born)
        self.growing = growing = []
        self._growing_members = len(step.members)
        for seq, parent in enumerate(step.parents, self.seq + len(deltas)):
            if parent == NEW:
                first, streams = next(born)
                c = Entry(self._id(seq), streams, self.times[first], ts, tick - first + 1)
                deltas.append(Born(group, seq, ts, c.id, c.start, ts, c.ticks, len(streams), streams))
            else:
                c = before[parent]
                c.end = ts
                c.ticks += 1
                deltas.append(Expanded(group, seq, ts, c.id, c.start, ts, c.ticks, len(c.streams)))
            growing.append(c)

    def _id(self, seq: int) -> str:
        """A `seq` is never used twice in a group, so neither is the id made from it."""
        return ((self._salt + seq) * _ODD % 2**64).to_bytes(8).hex()
