"""The clusters that have grown since the last review of the families."""

import numpy as np
from msgspec import Struct

from comove.answers.numbers import NUMBER_BYTES, StreamNumbers, joined
from comove.answers.state import SavedCluster
from comove.arrays import Columns, Ints
from comove.clusters.deltas import Born, Delta, Ended, Expanded, Expired
from comove.kernel import kernel

_GROWING = 1 << 62  # as a last tick
_CEASING = (Ended, Expired)

# The clusters of one review: their streams end to end, a table with a column for each, and their order,
# which is largest first and then oldest. It is a plain tuple, which is quicker to pass to a kernel.
Round = tuple[Columns, Ints, Ints]
# The rows of that table. START is a time, AGE is in ticks, and GAIN is those that no review has counted.
FROM, SIZE, START, AGE, GAIN = range(5)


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
        facts = [fact for c in clusters for fact in (len(c.members), c.start, c.first, c.last)]
        table, keys = _tabulate(np.array(facts, np.int64), tick, length, self._reviewed)
        members = joined([c.members for c in clusters])
        self._clusters = {key: c for key, c in self._clusters.items() if c.last == _GROWING}
        self._reviewed = len(self._clusters)
        return members, table, np.lexsort(keys)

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


@kernel
def _tabulate(facts: Ints, tick: int, length: int, reviewed: int) -> tuple[Ints, Ints]:
    """A round's table and the keys of its order, from each cluster's bytes, start, first and last."""
    count, filled = len(facts) // 4, 0
    table, keys = np.empty((5, count), np.int64), np.empty((2, count), np.int64)
    for c in range(count):
        size, last = facts[4 * c] // NUMBER_BYTES, min(facts[4 * c + 3], tick)
        age = last - facts[4 * c + 2] + 1
        table[FROM, c], table[SIZE, c], table[START, c], table[AGE, c] = filled, size, facts[4 * c + 1], age
        table[GAIN, c] = last - (tick - length) if c < reviewed else age
        keys[0, c], keys[1, c] = -age, -size
        filled += size
    return table, keys
