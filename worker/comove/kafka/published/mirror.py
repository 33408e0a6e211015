"""One group's window of slices and its clusters, kept in step with the topics."""

from collections import deque

import msgspec
from msgspec import Struct, structs

from comove.clusters.deltas import Cluster
from comove.kafka.published.census import Census
from comove.kafka.published.fit import LatestFit
from comove.kafka.published.log import Log, Offsets
from comove.kafka.topics import Topics, group_of
from comove.pipeline.formats import from_bytes
from comove.pipeline.group import SliceRecord, slices_needed
from comove.settings import Settings
from comove.views.history import History
from comove.views.pictures import Pictures
from comove.views.records import Stretch
from comove.views.scene import Scene

_MOST_VALUES = 16_000_000  # 128 MB; older ticks of a larger window are drawn as gaps
_FEW_NAMES = 50_000


class Outdated(Exception):
    """The group has to be read afresh."""


class _Growth(Struct):
    end: int
    ticks: int
    growing: bool


_read_growth, _read_cluster = msgspec.json.Decoder(_Growth).decode, msgspec.json.Decoder(Cluster).decode


class Mirror:
    def __init__(self, log: Log, settings: Settings, shard: int, group: str) -> None:
        self._log, self._topics, self._shard, self._group = log, Topics(settings.name), shard, group
        self._rules = settings.rulebook()[group].cluster
        self._needed = max(slices_needed(self._rules), 2 * settings.outliers[group].window)
        self._history = History(self._needed, _MOST_VALUES)
        self._clusters: dict[bytes, Stretch] = {}
        self._fit = LatestFit(log, self._topics.models, shard, group)
        self._positions: dict[str, int] = {}
        self._ends: Offsets = {}
        self._stamps: deque[int] = deque(maxlen=self._rules.window)  # of the window's transactions
        self._most_names = 0
        self._pictures: Pictures | None = None

    def pictures(self, census: Census, ends: Offsets) -> Pictures:
        if self._pictures is None or ends != self._ends:
            self._ends = ends
            self._read_slices(census.groups[self._group].ticks)
            self._read_clusters()
            self._most_names = self._most_names or 2 * len(self._history.names) + _FEW_NAMES
            if len(self._history.names) > self._most_names or not self._history.times:
                raise Outdated
            known = self._clusters.values(), census.lives(self._group), census.episodes[self._group]
            scene = Scene(
                self._group, self._rules, self._history, *known, self._fit.peers, self._rules.window
            )
            self._pictures = Pictures(scene)
        return self._pictures

    def _read_slices(self, ticks: int) -> None:
        topic, prefix = self._topics.slices, f"{self._group}/".encode()

        def is_ours(key: bytes) -> bool:
            return key.startswith(prefix) and group_of(key) == self._group

        end = self._ends[topic]
        if (start := self._positions.get(topic)) is None:
            start = self._log.rewind(topic, self._shard, end, is_ours, min(ticks, self._needed))
        self._positions[topic] = end
        for record in self._log.read(self._shard, {topic: start}, self._ends):
            if is_ours(record.key() or b""):
                if not (stored := record.value()):
                    raise Outdated  # it was retired, and has started again
                self._history.push(from_bytes(stored, SliceRecord).load())
                self._stamps.append(record.timestamp()[1])

    def _read_clusters(self) -> None:
        """A cluster is written when it grows and when it ends, so none is older than the window's slices."""
        topic, end = self._topics.clusters, self._ends[self._topics.clusters]
        if (start := self._positions.get(topic)) is None:
            start = self._log.since(topic, self._shard, end, min(self._stamps, default=0))
        self._positions[topic] = end
        prefix = b'{"group":%s,' % msgspec.json.encode(self._group)
        latest: dict[bytes, bytes] = {}
        for record in self._log.read(self._shard, {topic: start}, self._ends):
            key, value = record.key() or b"", record.value()
            if value is None:
                latest.pop(key, None)
                self._clusters.pop(key, None)
            elif value.startswith(prefix):
                latest[key] = value
        for key, value in latest.items():
            if known := self._clusters.get(key):
                self._clusters[key] = structs.replace(known, **structs.asdict(_read_growth(value)))
            else:
                self._clusters[key] = Stretch.of(_read_cluster(value), self._history)
