"""The metrics that the worker and the sidecar both have. No group or stream is ever a label."""

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

SHORT = (0.0001, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10)  # buckets, in seconds

INPUT_LAG = Gauge("comove_input_lag_records", "Records not yet read, in this process's partitions")
SHARDS = Gauge("comove_shards", "Shards that this process owns")
REBALANCES = Counter("comove_rebalances", "Times this process gained or lost shards")
RESTORE_SECONDS = Histogram("comove_restore_seconds", "Time to take over a shard", buckets=SHORT)
COMMIT_SECONDS = Histogram("comove_commit_seconds", "Time to commit a transaction", buckets=SHORT)
FAILED_TRANSACTIONS = Counter("comove_failed_transactions", "Times a shard went back to its last commit")
