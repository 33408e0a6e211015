"""The worker's own metrics."""

from prometheus_client import Counter, Gauge

from comove.kafka.collectors import BulkHistogram, TopGauge

_LONG = (1, 2, 5, 15, 60, 300, 3_600, 86_400)
_TICK = (
    0.000_025,
    0.000_05,
    0.000_1,
    0.000_25,
    0.000_5,
    0.001,
    0.002_5,
    0.005,
    0.01,
    0.025,
    0.1,
    0.5,
    2.5,
    10,
)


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
TRACKING_SECONDS = Counter("comove_tracking_seconds", "Time spent on those ticks")
TICK_SECONDS = BulkHistogram("comove_tick_seconds", "Time to track one group's tick", _TICK)
SLICE_VALUES = Counter("comove_slice_values", "Values that those ticks had")
SLICE_GAPS = Counter("comove_slice_gaps", "Known streams that those ticks had no value for")
DELTAS = _counter_by("type", "born expanded ended expired overflow", "comove_deltas", "Deltas committed")
OVERFLOWS = _counter_by(
    "limit", "max_clusters max_members max_work slice_size", "comove_overflows", "Ticks refused"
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
STATE_BYTES = Gauge("comove_state_bytes", "Size of the last snapshot", ["shard"])

PARTITION_WAIT = TopGauge(
    "comove_partition_wait_seconds", "Event time that an input partition holds back", ["topic", "partition"]
)
TOP_GROUP_CLUSTERS = TopGauge("comove_top_group_clusters", "Clusters of the groups with the most", ["group"])
TOP_GROUP_FAMILIES = TopGauge("comove_top_group_families", "Families of the groups with the most", ["group"])
TOP_FAMILY_STREAMS = TopGauge(
    "comove_top_family_streams", "Size of the largest families, ranked within each group", ["group", "rank"]
)
