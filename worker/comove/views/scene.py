"""All that is known of one group at one moment, arranged for the views."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from comove.arrays import Indices, Ints
from comove.clusters.rules import UNLIMITED, ClusterRules
from comove.errors import ComoveError
from comove.outliers.messages import Alert
from comove.views.history import History
from comove.views.records import Episodes, Life, Stretch

View = dict[str, Any]
NO_FAMILY = "none"  # stands for an id, for the clusters that belong to no family
_SAMPLE = 100  # streams that stand for the rest of the fleet


class NotFound(ComoveError):
    """There is no such group, family, cluster, stream or alert, or there is none any longer."""


class Scene:
    """A tick is a position in `history`, and a cluster a position in `clusters`: the strongest come first."""

    def __init__(
        self,
        group: str,
        rules: ClusterRules | None,
        history: History,
        clusters: Iterable[Stretch],
        lives: Iterable[Life],
        episodes: Episodes,
        peers_of: Callable[[Alert], Sequence[str]],
        window: int = UNLIMITED,
    ) -> None:
        self.group, self.rules, self.history, self.peers_of = group, rules, history, peers_of
        self.times = np.array(history.times, np.int64)
        self.window = range(max(0, len(self.times) - window), len(self.times))
        self.lives = {life.id: life for life in sorted(lives, key=lambda life: life.id)}
        recent = [e for e in episodes.resolved.values() if (e.until or 0) >= self.times[self.window.start]]
        ranked = sorted(
            [*episodes.firing.values(), *recent], key=lambda e: (e.until is not None, -e.alert.score, e.id)
        )
        self.episodes = {episode.id: episode for episode in ranked}

        self.clusters = sorted(clusters, key=lambda c: (-c.ticks * len(c.members), c.id))
        self.sizes = np.array([len(c.members) for c in self.clusters], np.int64)
        ends = self.times.searchsorted(np.array([c.end for c in self.clusters], np.int64), "right")
        starts = self.times.searchsorted(np.array([c.start for c in self.clusters], np.int64))
        self.starts: Ints = starts.clip(self.window.start, self.window.stop - 1)
        self.stops: Ints = np.maximum(ends, self.starts + 1)

    def members(self, clusters: Ints) -> Indices:
        """Of these clusters, end to end."""
        return np.concatenate([np.empty(0, np.int32), *(self.clusters[c].members for c in clusters.tolist())])

    def clusters_with(self, stream: str) -> Ints:
        members, clusters = self._by_member
        number = np.int32(self.history.numbers.get(stream, -1))
        return clusters[members.searchsorted(number) : members.searchsorted(number, "right")]

    @cached_property
    def edges(self) -> Ints:
        """The times at which the ticks start, and at which the next would."""
        return np.append(self.times, self.times[-1] + max(1, min(np.diff(self.times[-10:]), default=1)))

    @cached_property
    def positions(self) -> dict[str, int]:
        return {cluster.id: position for position, cluster in enumerate(self.clusters)}

    @cached_property
    def sample(self) -> list[str]:
        return spread(sorted(self.history.listed))

    @cached_property
    def _by_member(self) -> tuple[Indices, Ints]:
        clusters = np.arange(len(self.clusters))
        members = self.members(clusters)
        order = members.argsort(kind="stable")
        return members[order], clusters.repeat(self.sizes)[order]


def spread(streams: Sequence[str]) -> list[str]:
    """A sample, evenly spaced."""
    count = min(_SAMPLE, len(streams))
    return [streams[i * len(streams) // count] for i in range(count)]
