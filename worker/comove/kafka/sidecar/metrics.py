"""The sidecar's own metrics."""

from prometheus_client import Counter, Gauge, Histogram

from comove.kafka.collectors import TopGauge
from comove.kafka.metrics import SHORT

FIT_SECONDS = Histogram("comove_fit_seconds", "Time to fit and judge one group", buckets=SHORT)
LAST_FIT = Gauge("comove_last_fit_timestamp_seconds", "When this process last committed a fit")
FIT_AGE = Gauge("comove_fit_age_seconds", "Time since the shard's last fit, or its restore", ["shard"])
ALERTS = Counter("comove_alerts", "Alert messages committed", ["status"])
WATCHED = Gauge("comove_watched_groups", "Groups being watched", ["shard"])
FIRING = Gauge("comove_firing_alerts", "Alerts that are firing", ["shard"])
PEER_GROUPS = Gauge("comove_peer_groups", "K, summed over the groups' latest fits", ["shard"])
TOP_PEER_GROUPS = TopGauge("comove_top_group_peer_groups", "K of the groups where it is highest", ["group"])
FIRING_SINCE = TopGauge(
    "comove_firing_since_timestamp_seconds",
    "When the fault began, for the newest firing alerts",
    ["group", "stream", "kind"],
    most=20,
)

for _status in "firing", "resolved":
    ALERTS.labels(_status)
