"""The metrics that the worker and the sidecar share. Only a `TopGauge` has groups or streams as labels."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

from comove.kafka.collectors import TopGauge
from comove.kafka.pulse import slowest_loop

disable_created_metrics()  # type: ignore[no-untyped-call]

SHORT = (0.0001, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10)  # buckets, in seconds

READY = Gauge("comove_ready", "1 while /readyz passes, else 0")
LOOP_AGE = Gauge("comove_loop_age_seconds", "The longest time for which one of its loops has not turned")
INPUT_LAG = Gauge("comove_input_lag_records", "Records not yet read, in this process's partitions")
SHARDS = Gauge("comove_shards", "Shards that this process owns")
CONFIGURED_SHARDS = Gauge("comove_configured_shards", "Shards that all processes together should own")
REBALANCES = Counter("comove_rebalances", "Times this process gained or lost shards")
RESTORE_SECONDS = Histogram("comove_restore_seconds", "Time to take over a shard", buckets=SHORT)
COMMIT_SECONDS = Histogram("comove_commit_seconds", "Time to commit a transaction", buckets=SHORT)
FAILED_TRANSACTIONS = Counter("comove_failed_transactions", "Times a shard went back to its last commit")

LOOP_AGE.set_function(lambda: slowest_loop()[0])


class Pace:
    """A look at every group comes once a second at most, and takes no more than 0.5% of a thread's time."""

    def __init__(self) -> None:
        self._due_at = 0.0

    def run(self, census: Callable[[], None]) -> bool:
        """Whether it was due."""
        if time.monotonic() < self._due_at:
            return False
        began = time.thread_time()
        census()
        self._due_at = time.monotonic() + max(1.0, 200 * (time.thread_time() - began))
        return True


def withdraw(shard: int, gauges: Iterable[Gauge | TopGauge]) -> None:
    """Take away what these say of the shard."""
    for gauge in gauges:
        with suppress(KeyError):
            gauge.remove(shard)
