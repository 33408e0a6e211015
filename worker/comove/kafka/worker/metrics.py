"""The worker's own metrics."""

import time
from contextlib import suppress

from prometheus_client import Counter, Gauge, Histogram

from comove.durations import SECOND
from comove.pipeline.shard import Shard

_LONG = (1, 2, 5, 15, 60, 300, 3_600, 86_400)

INPUT_RECORDS = Counter("comove_input_records", "Input records decoded")
READINGS = Counter("comove_readings", "Readings accepted and committed")
LONE_READINGS = Counter("comove_lone_readings", "Accepted readings whose interval turned out to be no tick")
DEAD_LETTERS = Counter("comove_dead_letters", "Input records sent to dead letters", ["reason"])
LATENESS = Histogram("comove_lateness_seconds", "How far late readings lay behind", buckets=_LONG)
TICKS = Counter("comove_ticks", "Ticks tracked")
TRACKING_SECONDS = Counter("comove_tracking_seconds", "Time spent on those ticks")
DELTAS = Counter("comove_deltas", "Deltas committed", ["type"])
FAMILY_CHANGES = Counter("comove_family_changes", "Family messages committed")
GROUPS = Gauge("comove_groups", "Groups being tracked", ["shard"])
CLUSTERS = Gauge("comove_clusters", "Clusters in the present answers", ["shard"])
OPEN_READINGS = Gauge("comove_open_readings", "Readings whose tick has not closed", ["shard"])
EVENT_LAG = Gauge("comove_event_lag_seconds", "The clock's lead over the newest closed tick", ["shard"])
STATE_BYTES = Gauge("comove_state_bytes", "Size of the last snapshot", ["shard"])

for _reason in ("unreadable", "late", "future", "lost"):
    DEAD_LETTERS.labels(_reason)
for _type in ("born", "expanded", "ended", "expired", "overflow"):
    DELTAS.labels(_type)


class ShardMetrics:
    def __init__(self, number: int) -> None:
        self._label = str(number)
        self._readings = self._lone = 0

    def skip(self, shard: Shard) -> None:
        """What a restore went through again has been counted before."""
        self._readings, self._lone = shard.readings, shard.aligner.held.lone

    def count(self, shard: Shard) -> None:
        READINGS.inc(shard.readings - self._readings)
        LONE_READINGS.inc(shard.aligner.held.lone - self._lone)
        self.skip(shard)

    def show(self, shard: Shard) -> None:
        groups, aligner = shard.groups.values(), shard.aligner
        GROUPS.labels(self._label).set(len(groups))
        CLUSTERS.labels(self._label).set(sum(group.tracker.cluster_count for group in groups))
        OPEN_READINGS.labels(self._label).set(
            len(aligner.held.table) + aligner.parked.table.rows["count"].sum()
        )
        if groups:
            newest = aligner.directory.groups.rows["closed"].max()
            EVENT_LAG.labels(self._label).set(time.time() - newest / SECOND)

    def remove(self) -> None:
        for gauge in GROUPS, CLUSTERS, OPEN_READINGS, EVENT_LAG, STATE_BYTES:
            with suppress(KeyError):
                gauge.remove(self._label)
