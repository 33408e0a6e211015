"""Taking the measurements of one shard of the sidecar."""

import time
from collections.abc import Mapping

from comove.kafka.metrics import Pace, withdraw
from comove.kafka.sidecar import metrics
from comove.kafka.sidecar.store import Watched

_OF_SHARD = (
    metrics.FIT_AGE,
    metrics.WATCHED,
    metrics.FIRING,
    metrics.PEER_GROUPS,
    metrics.TOP_PEER_GROUPS,
    metrics.FIRING_SINCE,
)


class Meter:
    def __init__(self, number: int, groups: Mapping[str, Watched]) -> None:
        self._number, self._groups = number, groups
        self._fitted_at, self._pace = time.monotonic(), Pace()
        self._stale = True

    def committed(self, fitted: bool, alerts: Mapping[str, int]) -> None:
        self._stale = True
        if fitted:
            self._fitted_at = time.monotonic()
            metrics.LAST_FIT.set_to_current_time()
        for status, count in alerts.items():
            metrics.ALERTS.labels(status).inc(count)

    def show(self) -> None:
        if self._stale:
            self._stale = not self._pace.run(self._census)

    def close(self) -> None:
        withdraw(self._number, _OF_SHARD)

    def _census(self) -> None:
        number, groups = self._number, self._groups.items()
        if groups:
            metrics.FIT_AGE.labels(number).set_function(lambda: time.monotonic() - self._fitted_at)
        else:
            withdraw(number, [metrics.FIT_AGE])
        peer_groups = [(watched.peer_groups, (name,)) for name, watched in groups if watched.peer_groups]
        firing = [
            (episode.since / 1000, (name, stream, episode.kind))
            for name, watched in groups
            for stream, episode in watched.firing.items()
        ]
        metrics.WATCHED.labels(number).set(len(groups))
        metrics.FIRING.labels(number).set(len(firing))
        metrics.PEER_GROUPS.labels(number).set(sum(count for count, _ in peer_groups))
        metrics.TOP_PEER_GROUPS.offer(number, peer_groups)
        metrics.FIRING_SINCE.offer(number, firing)
