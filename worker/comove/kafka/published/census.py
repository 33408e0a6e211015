"""Which groups a shard has, with their streams, families and alerts."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Message
from msgspec import Struct

from comove.answers.messages import Family
from comove.kafka.published.log import Log, Offsets
from comove.kafka.published.snapshot import Latest, last_snapshot
from comove.kafka.topics import Topics, group_of
from comove.outliers.messages import Alert
from comove.pipeline.formats import from_bytes
from comove.pipeline.group import SliceRecord
from comove.views.listings import Summary
from comove.views.records import Episodes, Life

_MOST_RESOLVED = 100  # alerts of one group


class _OfGroup(Struct):
    group: str


class Census:
    """It holds one slice's names for each group, however long the topics are."""

    def __init__(self, log: Log, topics: Topics, shard: int) -> None:
        self._log, self._topics, self._shard = log, topics, shard
        self.groups, slices_from = last_snapshot(log, topics, shard)
        self.episodes: dict[str, Episodes] = defaultdict(lambda: Episodes(_MOST_RESOLVED))
        self._families: dict[str, dict[bytes, bytes]] = defaultdict(dict)  # each group's messages, by key
        self._group_of: dict[bytes, str] = {}
        self._positions = dict.fromkeys([topics.families, topics.alerts], OFFSET_BEGINNING)
        self._positions[topics.slices] = slices_from

    def catch_up(self) -> Offsets:
        """Returns the committed ends of what it has read, and of the clusters."""
        topics, slices = self._topics, {}
        ends = self._log.ends([*self._positions, topics.clusters], self._shard)
        for record in self._log.read(self._shard, self._positions, ends):
            if record.topic() == topics.slices:
                slices[group_of(record.key() or b"")] = record.value()
            elif record.topic() == topics.families:
                self._note_family(record)
            else:
                alert = msgspec.json.decode(record.value() or b"", type=Alert)
                self.episodes[alert.group].note(alert)
        for group, stored in slices.items():
            if stored:
                last = from_bytes(stored, SliceRecord)
                self.groups[group] = Latest(last.tick + 1, last.ts, last.streams)
            else:
                self.groups.pop(group, None)
        for gone in self.episodes.keys() - self.groups.keys():
            if not self.episodes[gone].firing:
                del self.episodes[gone]
        self._positions = {topic: max(at, ends[topic]) for topic, at in self._positions.items()}
        return ends

    def summaries(self) -> Iterator[Summary]:
        for group, latest in self.groups.items():
            firing = len(self.episodes[group].firing) if group in self.episodes else 0
            yield Summary(group, latest.ts, latest.size, len(self._families.get(group, ())), firing)

    def lives(self, group: str) -> list[Life]:
        messages = self._families.get(group, {}).values()
        return [Life(msgspec.json.decode(message, type=Family)) for message in messages]

    def _note_family(self, record: Message) -> None:
        key = record.key() or b""
        if message := record.value():
            self._group_of[key] = group = msgspec.json.decode(message, type=_OfGroup).group
            self._families[group][key] = message
        elif key in self._group_of:
            del self._families[group := self._group_of.pop(key)][key]
            if not self._families[group]:
                del self._families[group]
