"""What is kept of the messages about clusters, families and alerts."""

from collections.abc import Sequence
from typing import Self, cast

from msgspec import Struct

from comove.answers.messages import Family
from comove.arrays import Indices
from comove.clusters.deltas import Cluster
from comove.clusters.rules import UNLIMITED
from comove.outliers.messages import Alert
from comove.views.history import History


class Stretch(Struct, gc=False):
    """A cluster, with its members by number."""

    id: str
    start: int
    end: int
    ticks: int
    growing: bool
    members: Indices

    @classmethod
    def of(cls, c: Cluster, history: History) -> Self:
        return cls(c.id, c.start, c.end, c.ticks, c.growing, history.number(c.streams))


class Life:
    """A family, from the first message that is known of it."""

    def __init__(self, first: Family) -> None:
        self.id, self.since = first.id, first.since
        self.until: int | None = None
        self.stays = dict.fromkeys(cast(Sequence[str], first.streams), UNLIMITED)  # when each member left

    def follow(self, message: Family) -> None:
        self.stays |= dict.fromkeys(cast(Sequence[str], message.joined), UNLIMITED)
        self.stays |= dict.fromkeys(cast(Sequence[str], message.left), message.ts)
        self.until = message.ts if message.status == "dissolved" else None


class Episode(Struct):
    """An alert, as it fired. `until` is when it was resolved."""

    alert: Alert
    until: int | None = None

    @property
    def id(self) -> str:
        return episode_id(self.alert)


def episode_id(alert: Alert) -> str:
    return f"{alert.since}/{alert.stream}"


class Episodes:
    """A group's firing alerts, and the latest `most_resolved` of the others."""

    def __init__(self, most_resolved: int = UNLIMITED) -> None:
        self.firing: dict[str, Episode] = {}
        self.resolved: dict[str, Episode] = {}
        self._most_resolved = most_resolved

    def note(self, alert: Alert) -> None:
        key = episode_id(alert)
        self.resolved.pop(key, None)
        if alert.status == "firing":
            self.firing[key] = Episode(alert)
        elif episode := self.firing.pop(key, None):
            self.resolved[key] = Episode(episode.alert, alert.ts)
            if len(self.resolved) > self._most_resolved:
                del self.resolved[next(iter(self.resolved))]
