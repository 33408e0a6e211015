"""An alert's peers, by its group's latest fit. The models topic keeps no other."""

from collections import deque
from collections.abc import Sequence

import msgspec

from comove.kafka.published.log import Log
from comove.outliers.messages import Alert, Model
from comove.views.recording import peers_in


class LatestFit:
    def __init__(self, log: Log, topic: str, shard: int, group: str) -> None:
        self._log, self._topic, self._shard, self._key = log, topic, shard, group.encode()
        self._model: Model | None = None
        self._position: int | None = None

    def peers(self, alert: Alert) -> Sequence[str]:
        log, topic, shard = self._log, self._topic, self._shard
        ends = log.ends([topic], shard)
        if self._position is None:
            self._position = log.rewind(topic, shard, ends[topic], self._key.__eq__, 1)
        records = log.read(shard, {topic: self._position}, ends)
        for stored in deque((record.value() for record in records if record.key() == self._key), 1):
            self._model = msgspec.json.decode(stored, type=Model) if stored else None
        self._position = ends[topic]
        return peers_in(self._model, alert) if self._model else ()
