"""The clusters that have grown since the last review of the families."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from comove.answers.numbers import StreamNumbers, unpack
from comove.answers.state import SavedCluster
from comove.arrays import Columns, Ints
from comove.clusters.deltas import Born, Delta, Ended, Expanded, Expired

_GROWING = 1 << 62  # as a last tick
_CEASING = (Ended, Expired)


class Round(NamedTuple):
    """The clusters of one review. Cluster `c` has the streams `members[bounds[c] : bounds[c + 1]]`."""

    members: Columns
    bounds: Ints
    order: Ints  # largest first, then oldest
    starts: Ints  # times
    ages: Ints  # in ticks
    gains: Ints  # the ticks that no earlier review has counted


class _Cluster(Struct, gc=False):
    members: bytes
    start: int
    first: int
    last: int = _GROWING


class Evidence:
    def __init__(self, numbers: StreamNumbers) -> None:
        self.seq = 0  # of the last birth
        self._numbers = numbers
        self._clusters: dict[str, _Cluster] = {}  # in order of birth
        self._reviewed = 0  # how many of them the last review saw

    @property
    def is_steady(self) -> bool:
        """Whether no cluster has begun or ceased to grow since the last review."""
        clusters = self._clusters.values()
        return len(clusters) == self._reviewed and all(c.last == _GROWING for c in clusters)

    def note(self, tick: int, deltas: list[Delta]) -> bool:
        """Take a tick's deltas, and tell whether any cluster began or ceased to grow."""
        clusters, pack, news = self._clusters, self._numbers.pack, False
        for delta in deltas:
            if type(delta) is Expanded:
                continue
            if type(delta) is Born:
                if delta.end == delta.ts:  # a rebuilt answer also announces clusters that ended long ago
                    clusters[delta.id] = _Cluster(pack(delta.streams), delta.start, tick - delta.ticks + 1)
                    self.seq, news = delta.seq, True
            elif isinstance(delta, _CEASING) and (cluster := clusters.get(delta.id)) and cluster.last > tick:
                cluster.last, news = tick - 1, True
        return news

    def take(self, tick: int, length: int) -> Round:
        """The round of `length` ticks that ends with `tick`. Only the clusters that still grow are kept."""
        clusters = self._clusters.values()
        members, bounds = unpack([c.members for c in clusters])
        starts = np.array([c.start for c in clusters], np.int64)
        lasts = np.minimum(np.array([c.last for c in clusters], np.int64), tick)
        ages = lasts - np.array([c.first for c in clusters], np.int64) + 1
        gains = ages.copy()
        gains[: self._reviewed] = lasts[: self._reviewed] - (tick - length)
        order = np.lexsort((-ages, bounds[:-1] - bounds[1:]))
        self._clusters = {key: c for key, c in self._clusters.items() if c.last == _GROWING}
        self._reviewed = len(self._clusters)
        return Round(members, bounds, order[gains[order] > 0], starts, ages, gains)

    def save(self) -> list[SavedCluster]:
        saved, name = [], self._numbers.names.__getitem__
        for n, (key, c) in enumerate(self._clusters.items()):
            streams = tuple(map(name, memoryview(c.members).cast("I")))
            last = None if c.last == _GROWING else c.last
            saved.append(SavedCluster(key, streams, c.start, c.first, last, n < self._reviewed))
        return saved

    def restore(self, saved: list[SavedCluster], seq: int) -> None:
        for c in saved:
            last = _GROWING if c.last is None else c.last
            self._clusters[c.id] = _Cluster(self._numbers.pack(c.streams), c.start, c.first, last)
        self.seq, self._reviewed = seq, sum(c.reviewed for c in saved)
