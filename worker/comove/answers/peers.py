"""Who moves with whom, over everything that a tracker has seen."""

import numpy as np

from comove.answers.activity import Activity
from comove.answers.history import History
from comove.answers.messages import Pair
from comove.answers.numbers import StreamNumbers
from comove.answers.pairs import PairSearch
from comove.clusters.deltas import Delta, Stream
from comove.clusters.rules import ClusterRules
from comove.clusters.tracker import Tracker
from comove.errors import InputError

_SCORE_DECIMALS = 4
_DOUBTED_SPELLS, _SHORTEST_SPELL = 10, 4  # spells of activity, and ticks


class Peers:
    """Ranks the pairs of streams that have shared a cluster. It follows a tracker from its first tick.

    >>> tracker = Tracker(alpha=0.2, min_streams=2, min_ticks=2)
    >>> peers = Peers(tracker)
    >>> for ts in range(60):
    ...     peers.update(tracker.update({"a": ts, "b": ts + 0.1, "c": -1}))
    >>> peers.closest()
    [Pair(group='default', streams=('a', 'b'), score=0.6, ticks=60)]
    """

    def __init__(self, tracker: Tracker) -> None:
        self.exact = True  # whether the last ranking looked at every pair that could be in it
        self._tracker, self._numbers = tracker, StreamNumbers()
        self._history, self._activity = History(self._numbers), Activity(self._numbers, tracker.rules)

    @property
    def streams(self) -> list[Stream]:
        """Every stream seen, in order of name."""
        return sorted(self._numbers)

    def update(self, deltas: list[Delta]) -> None:
        """Take what the tracker has just returned."""
        new_ticks = self._tracker.ticks - self._activity.ticks
        if new_ticks > 1:
            raise InputError("Peers has missed a tick: pass it the result of every update, from the first")
        if new_ticks:
            self._history.note(self._activity.ticks, deltas)
            self._activity.note(self._tracker.latest)

    def closest(self, top: int = 20, stream: Stream | None = None) -> list[Pair]:
        """The `top` pairs with the highest scores, of all or of those that include `stream`."""
        if top < 1:
            raise InputError(f"top must be at least 1, not {top}")
        if stream is not None and stream not in self._numbers:
            raise InputError(f"there is no stream named {stream!r}")
        if not self._history:
            return []
        by_name = np.array([self._numbers[name] for name in self.streams])
        search = PairSearch(
            self._history.spans(), self._activity.bits(), by_name, _doubt(self._tracker.rules)
        )
        best = search.closest(top) if stream is None else search.closest_to(self._numbers[stream], top)
        self.exact = search.exact
        names, group = (
            [self._numbers.names[number] for number in search.streams.tolist()],
            self._tracker.group,
        )
        pairs = []
        for first, second, ticks, score in zip(*(column.tolist() for column in best), strict=True):
            a, b = sorted((names[first], names[second]))
            pairs.append(Pair(group, (a, b), round(score, _SCORE_DECIMALS), ticks))
        return sorted(pairs, key=lambda pair: (-pair.score, pair.streams))


def _doubt(rules: ClusterRules) -> int:
    """Ticks counted as spent apart, so that one short meeting cannot top the list.

    With `min_move`, a single move keeps a stream active for about `min_ticks` ticks.
    """
    return _DOUBTED_SPELLS * max(_SHORTEST_SPELL, 0 if rules.min_move is None else rules.min_ticks)
