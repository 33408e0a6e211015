"""The sidecar's own metrics."""

from prometheus_client import Counter, Gauge, Histogram

from comove.kafka.metrics import SHORT

FIT_SECONDS = Histogram("comove_fit_seconds", "Time to fit and judge one group", buckets=SHORT)
LAST_FIT = Gauge("comove_last_fit_timestamp_seconds", "When this process last committed a fit")
ALERTS = Counter("comove_alerts", "Alert messages committed", ["status"])
FIRING = Gauge("comove_firing_alerts", "Alerts that are firing", ["shard"])
PEER_GROUPS = Gauge("comove_peer_groups", "K, summed over the groups' latest fits", ["shard"])

for _status in "firing", "resolved":
    ALERTS.labels(_status)
