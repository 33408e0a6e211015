"""The worker's own metrics."""

from prometheus_client import Counter, Gauge

from comove.kafka.clock import Clock
from comove.kafka.runtime.metrics import BulkHistogram, Throttle, TopGauge, withdraw
from comove.kafka.worker.misconfiguration import MisconfigurationWarning
from comove.pipeline.output import Output
from comove.pipeline.shard import Shard
from comove.pipeline.watermarks import EndOffsets
from comove.times import SECOND

_LONG = (1, 2, 5, 15, 60, 300, 3_600, 86_400)
_TICK = (25e-6, 50e-6, 100e-6, 250e-6, 500e-6, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10)


def _counter_by(label: str, values: str, name: str, meaning: str) -> Counter:
    """Each series starts at 0, so that its first rise shows."""
    counter = Counter(name, meaning, [label])
    for value in values.split():
        counter.labels(value)
    return counter


INPUT_RECORDS = Counter("comove_input_records", "Input records decoded")
SKIPPED_RECORDS = _counter_by(
    "reason", "tombstone filtered", "comove_skipped_records", "Input records passed over on purpose"
)
READINGS = Counter("comove_readings", "Readings accepted and committed")
LONE_READINGS = Counter("comove_lone_readings", "Accepted readings whose interval turned out to be no tick")
DEAD_LETTERS = _counter_by(
    "reason", "unreadable late future lost limit", "comove_dead_letters", "Input records sent to dead letters"
)
LATENESS = BulkHistogram("comove_lateness_seconds", "How far late readings lay behind", _LONG)

TICKS = Counter("comove_ticks", "Ticks tracked")
TRACKING_SECONDS = Counter("comove_tracking_seconds", "Processor time spent on those ticks")
TICK_SECONDS = BulkHistogram("comove_tick_seconds", "Processor time to track one group's tick", _TICK)
SLICE_VALUES = Counter("comove_slice_values", "Values that those ticks had")
SLICE_GAPS = Counter("comove_slice_gaps", "Known streams that those ticks had no value for")
DELTAS = _counter_by("type", "born expanded ended expired overflow", "comove_deltas", "Deltas committed")
OVERFLOWS = _counter_by(
    "limit",
    "max_clusters max_members max_growing max_work cluster_memory slice_size",
    "comove_overflows",
    "Ticks refused",
)
FAMILY_CHANGES = Counter("comove_family_changes", "Family messages committed")

GROUPS = Gauge("comove_groups", "Groups being tracked", ["shard"])
STREAMS = Gauge("comove_streams", "Streams that have reported lately", ["shard"])
CLUSTERS = Gauge("comove_clusters", "Clusters in the present answers", ["shard"])
FAMILIES = Gauge("comove_families", "Families that stand", ["shard"])
FAMILY_STREAMS = Gauge("comove_family_streams", "Streams that are in a family", ["shard"])
OPEN_READINGS = Gauge("comove_open_readings", "Readings whose tick has not closed", ["shard"])
SHARD_LAG = Gauge("comove_shard_lag_records", "Input records that the shard has not got past", ["shard"])
EVENT_LAG = Gauge("comove_event_lag_seconds", "The clock's lead over the newest closed tick", ["shard"])
USUAL_LAG = Gauge("comove_event_lag_allowed_seconds", "The most of it that the settings explain", ["shard"])
GRACE = Gauge("comove_grace_seconds", "The longest grace of any group", ["shard"])
IDLE_TIMEOUT = Gauge("comove_idle_timeout_seconds", "The longest idle timeout of any group", ["shard"])
STATE_BYTES = Gauge("comove_state_bytes", "Size of the last snapshot", ["shard"])

PARTITION_WAIT = TopGauge(
    "comove_partition_wait_seconds", "Event time that an input partition holds back", ["topic", "partition"]
)
TOP_GROUP_GRACE = TopGauge(
    "comove_top_group_grace_seconds", "Grace of the groups with the longest", ["group"]
)
TOP_GROUP_CLUSTERS = TopGauge("comove_top_group_clusters", "Clusters of the groups with the most", ["group"])
TOP_GROUP_FAMILIES = TopGauge("comove_top_group_families", "Families of the groups with the most", ["group"])
TOP_FAMILY_STREAMS = TopGauge(
    "comove_top_family_streams", "Size of the largest families, ranked within each group", ["group", "rank"]
)


_OF_TIME = EVENT_LAG, USUAL_LAG
_OF_SHARD = (
    *_OF_TIME,
    GROUPS,
    STREAMS,
    CLUSTERS,
    FAMILIES,
    FAMILY_STREAMS,
    OPEN_READINGS,
    SHARD_LAG,
    GRACE,
    IDLE_TIMEOUT,
    TOP_GROUP_GRACE,
    STATE_BYTES,
    PARTITION_WAIT,
    TOP_GROUP_CLUSTERS,
    TOP_GROUP_FAMILIES,
    TOP_FAMILY_STREAMS,
)


class ShardMetrics:
    """One shard's measurements."""

    def __init__(self, number: int, shard: Shard, clock: Clock) -> None:
        """Made after the restore, as what that went through again has been counted before."""
        self._number, self._shard = number, shard
        self._clock, self._counted, self._throttle = clock, self._totals(), Throttle(clock)
        self._alone, self._mostly_lone = (
            shard.aligner.buffer.found_alone,
            MisconfigurationWarning("lone", 0.9, 100),
        )
        self._in_slices = 0  # values, since `_alone` was noted

    def ticked(self, output: Output, seconds: float) -> None:
        """The ticks were tracked together, so they share the time by their counted cost."""
        cost, in_slices = output.outcomes["cost"], output.values
        TICKS.inc(len(cost))
        TRACKING_SECONDS.inc(seconds)
        TICK_SECONDS.observe_all(cost * (seconds / max(cost.sum(), 1)))
        SLICE_VALUES.inc(in_slices)
        self._in_slices += in_slices

    def committed(self) -> None:
        before, self._counted = self._counted, self._totals()
        counters = READINGS, LONE_READINGS, SLICE_GAPS
        for counter, then, now in zip(counters, before, self._counted, strict=True):
            counter.inc(now - then)

    def show(self, end_offsets: EndOffsets) -> None:
        number, aligner = self._number, self._shard.aligner
        GROUPS.labels(number).set(len(self._shard.groups))
        STREAMS.labels(number).set(aligner.group_index.stream_count)
        OPEN_READINGS.labels(number).set(
            len(aligner.buffer.table) + aligner.spilled.table.rows["count"].sum()
        )
        positions = aligner.watermarks.positions
        SHARD_LAG.labels(number).set(
            sum(max(0, end - positions.get(source, 0)) for source, end in end_offsets.ends.items())
        )
        self._show_event_lag()
        self._warn_if_mostly_lone()
        self._throttle.run(self._show_every_group)

    def close(self) -> None:
        withdraw(self._number, _OF_SHARD)

    def _totals(self) -> tuple[int, int, int]:
        buffer = self._shard.aligner.buffer
        return self._shard.readings, buffer.lone, buffer.gaps

    def _warn_if_mostly_lone(self) -> None:
        alone = self._shard.aligner.buffer.found_alone - self._alone
        if self._mostly_lone.is_news(alone, alone + self._in_slices):
            fate = f"of shard {self._number} makes no tick, as that takes two streams of a group at once"
            self._mostly_lone.say(fate, "check input.group, or raise align.tick (see `comove tune`)")
        self._alone, self._in_slices = self._alone + alone, 0

    def _show_event_lag(self) -> None:
        """It is worked out when asked for, so that it also grows while the shard is held up."""
        if not self._shard.groups:
            withdraw(self._number, _OF_TIME)
            return
        rows = self._shard.aligner.group_index.groups.rows
        newest = rows["closed"].argmax()
        tick, closed = rows[["tick", "closed"]][newest].tolist()
        grace, idle_timeout = self._shard.aligner.watermarks.waits[["grace", "idle_timeout"]][newest].tolist()
        EVENT_LAG.labels(self._number).set_function(lambda: (self._clock.time_ns() - closed) / SECOND)
        USUAL_LAG.labels(self._number).set((2 * tick + grace + idle_timeout) / SECOND)

    def _show_every_group(self) -> None:
        self._show_waits()
        self._show_graces()
        self._show_findings()

    def _show_waits(self) -> None:
        aligner = self._shard.aligner
        waits = aligner.watermarks.held_up(aligner.buffer.earliest).items()
        PARTITION_WAIT.offer(
            self._number, ((wait / SECOND, (topic, str(partition))) for (topic, partition), wait in waits)
        )

    def _show_graces(self) -> None:
        group_index = self._shard.aligner.group_index
        waits = self._shard.aligner.watermarks.waits[list(group_index.values())]
        GRACE.labels(self._number).set(waits["grace"].max(initial=0) / SECOND)
        IDLE_TIMEOUT.labels(self._number).set(waits["idle_timeout"].max(initial=0) / SECOND)
        graces = zip((waits["grace"] / SECOND).tolist(), zip(group_index), strict=True)
        TOP_GROUP_GRACE.offer(self._number, graces)

    def _show_findings(self) -> None:
        number, groups = self._number, self._shard.groups.by_name.items()
        counts = self._shard.groups.status()["clusters"].tolist()
        clusters = [(count, (name,)) for (name, _), count in zip(groups, counts, strict=True) if count]
        sizes = {
            name: sorted((family.size for family in families), reverse=True)
            for name, group in groups
            if (families := group.membership.current)
        }
        CLUSTERS.labels(number).set(sum(count for count, _ in clusters))
        FAMILIES.labels(number).set(sum(map(len, sizes.values())))
        FAMILY_STREAMS.labels(number).set(sum(map(sum, sizes.values())))
        TOP_GROUP_CLUSTERS.offer(number, clusters)
        TOP_GROUP_FAMILIES.offer(number, ((len(own), (name,)) for name, own in sizes.items()))
        TOP_FAMILY_STREAMS.offer(
            number,
            (
                (size, (name, str(rank)))
                for name, own in sizes.items()
                for rank, size in enumerate(own[: TOP_FAMILY_STREAMS.most], 1)
            ),
        )
