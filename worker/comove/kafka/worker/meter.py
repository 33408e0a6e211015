"""Taking one shard's measurements. A tick only leaves its time and its values; the rest is done in bulk."""

import time

import numpy as np

from comove.durations import SECOND
from comove.kafka.metrics import Pace, withdraw
from comove.kafka.worker import metrics
from comove.kafka.worker.majority import Majority
from comove.pipeline.progress import Survey
from comove.pipeline.shard import Shard

_OF_TIME = metrics.EVENT_LAG, metrics.USUAL_LAG
_OF_SHARD = (
    *_OF_TIME,
    metrics.GROUPS,
    metrics.STREAMS,
    metrics.CLUSTERS,
    metrics.FAMILIES,
    metrics.FAMILY_STREAMS,
    metrics.OPEN_READINGS,
    metrics.SHARD_LAG,
    metrics.STATE_BYTES,
    metrics.PARTITION_WAIT,
    metrics.TOP_GROUP_CLUSTERS,
    metrics.TOP_GROUP_FAMILIES,
    metrics.TOP_FAMILY_STREAMS,
)


class Meter:
    def __init__(self, number: int, shard: Shard, idle_timeout: int) -> None:
        """Made after the restore, as what that went through again has been counted before."""
        self._number, self._shard, self._idle_timeout = number, shard, idle_timeout
        self._counted, self._pace = self._totals(), Pace()
        self._lone, self._mostly_lone = shard.aligner.held.lone, Majority("lone", share=0.9, least=100)

    def ticked(self, times: list[float], values: list[bytes]) -> None:
        """`times` has the clock before the first tick and after each, and `values` their slices'."""
        metrics.TICKS.inc(len(times) - 1)
        metrics.TRACKING_SECONDS.inc(time.monotonic() - times[0])
        metrics.TICK_SECONDS.observe_all(np.diff(times))
        in_slices = int(np.count_nonzero(np.isfinite(np.frombuffer(b"".join(values), "<f8"))))
        metrics.SLICE_VALUES.inc(in_slices)
        before, self._lone = self._lone, self._shard.aligner.held.lone
        if self._mostly_lone.is_news(self._lone - before, self._lone - before + in_slices):
            fate = f"of shard {self._number} makes no tick, as that takes two streams of a group at once"
            self._mostly_lone.say(fate, "check input.group, or raise align.tick (see `comove tune`)")

    def committed(self) -> None:
        before, self._counted = self._counted, self._totals()
        counters = metrics.READINGS, metrics.LONE_READINGS, metrics.SLICE_GAPS
        for counter, then, now in zip(counters, before, self._counted, strict=True):
            counter.inc(now - then)

    def show(self, survey: Survey) -> None:
        number, aligner = self._number, self._shard.aligner
        metrics.GROUPS.labels(number).set(len(self._shard.groups))
        metrics.STREAMS.labels(number).set(aligner.directory.stream_count)
        metrics.OPEN_READINGS.labels(number).set(
            len(aligner.held.table) + aligner.parked.table.rows["count"].sum()
        )
        positions = aligner.progress.positions
        metrics.SHARD_LAG.labels(number).set(
            sum(max(0, end - positions.get(source, 0)) for source, end in survey.ends.items())
        )
        self._show_event_lag()
        self._pace.run(self._census)

    def close(self) -> None:
        withdraw(self._number, _OF_SHARD)

    def _totals(self) -> tuple[int, int, int]:
        held = self._shard.aligner.held
        return self._shard.readings, held.lone, held.gaps

    def _show_event_lag(self) -> None:
        """It is worked out when asked for, so that it also grows while the shard is held up."""
        if not self._shard.groups:
            withdraw(self._number, _OF_TIME)
            return
        rows = self._shard.aligner.directory.groups.rows
        tick, grace, closed = rows[["tick", "grace", "closed"]][rows["closed"].argmax()].tolist()
        metrics.EVENT_LAG.labels(self._number).set_function(lambda: time.time() - closed / SECOND)
        metrics.USUAL_LAG.labels(self._number).set((2 * tick + grace + self._idle_timeout) / SECOND)

    def _census(self) -> None:
        self._show_waits()
        self._show_findings()

    def _show_waits(self) -> None:
        aligner = self._shard.aligner
        waits = aligner.progress.waits(aligner.held.earliest).items()
        metrics.PARTITION_WAIT.offer(
            self._number, ((wait / SECOND, (topic, str(partition))) for (topic, partition), wait in waits)
        )

    def _show_findings(self) -> None:
        number, groups = self._number, self._shard.groups.items()
        clusters = [(count, (name,)) for name, group in groups if (count := group.tracker.cluster_count)]
        sizes = {
            name: sorted((family.size for family in families), reverse=True)
            for name, group in groups
            if (families := group.families.current)
        }
        metrics.CLUSTERS.labels(number).set(sum(count for count, _ in clusters))
        metrics.FAMILIES.labels(number).set(sum(map(len, sizes.values())))
        metrics.FAMILY_STREAMS.labels(number).set(sum(map(sum, sizes.values())))
        metrics.TOP_GROUP_CLUSTERS.offer(number, clusters)
        metrics.TOP_GROUP_FAMILIES.offer(number, ((len(own), (name,)) for name, own in sizes.items()))
        metrics.TOP_FAMILY_STREAMS.offer(
            number,
            (
                (size, (name, str(rank)))
                for name, own in sizes.items()
                for rank, size in enumerate(own[: metrics.TOP_FAMILY_STREAMS.most], 1)
            ),
        )
