"""The shards and groups that somebody is looking at. What nobody has asked for lately is let go."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Generic, TypeVar

from comove.kafka.clients import Clients
from comove.kafka.published.census import Census
from comove.kafka.published.log import Log
from comove.kafka.published.mirror import Mirror, Outdated
from comove.kafka.topics import Topics, shard_of
from comove.settings import Settings
from comove.views.listings import Summary
from comove.views.pictures import Pictures
from comove.views.scene import NotFound

KEPT_SECONDS = 60.0
_MOST_GROUPS = 8

Key = TypeVar("Key")
Held = TypeVar("Held")


class Library:
    """Every call first reads what has been committed since the last. It serves one thread at a time."""

    def __init__(self, settings: Settings) -> None:
        self._settings, topics = settings, Topics(settings.name)
        self._log = log = Log(Clients(settings.kafka), f"{settings.name}.page")
        self._shards = _Recent[int, Census](lambda n: Census(log, topics, n), settings.partitions)
        self._groups = _Recent[str, Mirror](
            lambda g: Mirror(log, settings, shard_of(g, settings.partitions), g), _MOST_GROUPS
        )

    def summaries(self) -> list[Summary]:
        return [summary for census in self._all() for summary in census.summaries()]

    def streams(self) -> dict[str, bytes]:
        return {group: latest.streams for census in self._all() for group, latest in census.groups.items()}

    def pictures(self, group: str) -> Pictures:
        census = self._shards.get(shard_of(group, self._settings.partitions))
        ends = census.catch_up()
        for _ in range(2 if group in census.groups else 0):  # the second time, afresh
            with suppress(Outdated):
                return self._groups.get(group).pictures(census, ends)
            self._groups.forget(group)
        raise NotFound(f"there is no group {group!r}")

    def close(self) -> None:
        self._log.close()

    def _all(self) -> Iterator[Census]:
        self._groups.sweep()
        for census in map(self._shards.get, range(self._settings.partitions)):
            census.catch_up()
            yield census


class _Recent(Generic[Key, Held]):
    def __init__(self, make: Callable[[Key], Held], most: int) -> None:
        self._make, self._most = make, most
        self._held: dict[Key, tuple[float, Held]] = {}  # with when each was last asked for, oldest first

    def get(self, key: Key) -> Held:
        self.sweep()
        held = self._held.pop(key)[1] if key in self._held else self._make(key)
        self._held[key] = time.monotonic(), held
        return held

    def forget(self, key: Key) -> None:
        del self._held[key]

    def sweep(self) -> None:
        while self._held:
            key, (asked, _) = next(iter(self._held.items()))
            if len(self._held) <= self._most and time.monotonic() < asked + KEPT_SECONDS:
                return
            self.forget(key)
