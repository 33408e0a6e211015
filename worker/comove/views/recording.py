"""One group of a whole file, gathered for a report."""

from collections.abc import Iterable, Sequence

from comove.answers.messages import Family
from comove.clusters.deltas import Cluster, Ended
from comove.clusters.tracker import Tracker
from comove.outliers.messages import Alert, Model
from comove.pipeline.group import Outcome
from comove.views.history import History
from comove.views.records import Episodes, Life, Stretch, episode_id
from comove.views.scene import Scene, spread

_COST = 50  # of a cluster without its members, counted in members


class Recording:
    """Where the live page has the present answer, this has every cluster and family that there ever was."""

    def __init__(self, group: str) -> None:
        self.group, self.history = group, History()
        self.weight = 0  # of the clusters that are held
        self.dropped = 0  # clusters that were too weak to be held
        self._tracker: Tracker | None = None
        self._ended: list[Stretch] = []
        self._lives: dict[str, Life] = {}
        self._episodes = Episodes()
        self._peers: dict[str, Sequence[str]] = {}

    def note_outcome(self, outcome: Outcome) -> int:
        """Returns the weight that this adds."""
        self._tracker, before = outcome.tracker, self.weight
        for delta in outcome.deltas:
            if isinstance(delta, Ended):
                self._ended.append(Stretch.of(Cluster.of(delta, delta.streams, False), self.history))
                self.weight += _COST + delta.size
        for message in outcome.families:
            self._note_family(message)
        return self.weight - before

    def note_fit(self, messages: Iterable[Alert | Model]) -> None:
        fired = []
        for message in messages:
            if isinstance(message, Alert):
                self._episodes.note(message)
                fired += [message] * (message.status == "firing")
            else:
                self._peers |= {episode_id(alert): spread(peers_in(message, alert)) for alert in fired}

    def thin_out(self) -> int:
        """Keep the stronger half of the clusters that have ended. Returns the weight that this sheds."""
        self._ended.sort(key=lambda c: (-c.ticks * len(c.members), c.id))
        half = len(self._ended) // 2
        self._ended, weaker = self._ended[:half], self._ended[half:]
        shed = sum(_COST + len(c.members) for c in weaker)
        self.dropped, self.weight = self.dropped + len(weaker), self.weight - shed
        return shed

    def scene(self) -> Scene:
        tracker = self._tracker
        growing = [Stretch.of(c, self.history) for c in tracker.growing] if tracker else []
        return Scene(
            self.group,
            tracker.rules if tracker else None,
            self.history,
            self._ended + growing,
            self._lives.values(),
            self._episodes,
            lambda alert: self._peers.get(episode_id(alert), ()),
        )

    def _note_family(self, message: Family) -> None:
        if message.id in self._lives:
            self._lives[message.id].follow(message)
        else:
            self._lives[message.id] = Life(message)


def peers_in(model: Model, alert: Alert) -> Sequence[str]:
    return next((group.members for group in model.clusters if group.id == alert.cluster), ())
