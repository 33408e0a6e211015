"""The metrics that the worker and the sidecar share. Only a `TopGauge` has groups or streams as labels."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from heapq import nlargest
from itertools import accumulate
from threading import Lock

import numpy as np
from numpy.typing import ArrayLike
from prometheus_client import REGISTRY, Counter, Gauge, Histogram, Metric, disable_created_metrics
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from comove.kafka.clock import Clock

Entry = tuple[float, tuple[str, ...]]  # a value, and its labels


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


class BulkHistogram(Collector):
    """A histogram that takes an array of observations, far quicker than one at a time."""

    def __init__(self, name: str, meaning: str, buckets: Sequence[float]) -> None:
        self._name, self._meaning, self._edges = name, meaning, np.array([*buckets, np.inf])
        self._counts, self._sum, self._lock = np.zeros(len(self._edges), np.int64), 0.0, Lock()
        REGISTRY.register(self)

    def observe_all(self, values: ArrayLike) -> None:
        counts = np.bincount(self._edges.searchsorted(values), minlength=len(self._edges))
        with self._lock:
            self._counts += counts
            self._sum += float(np.sum(values))

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            counts, total = self._counts.tolist(), self._sum
        buckets = list(zip(map(floatToGoString, self._edges), accumulate(counts), strict=True))
        yield HistogramMetricFamily(self._name, self._meaning, buckets, total)


class TopGauge(Collector):
    """A gauge of only the largest values that the shards offer, so names from the data can be labels."""

    def __init__(self, name: str, meaning: str, labels: Sequence[str], most: int = 10) -> None:
        self._name, self._meaning, self._labels, self.most = name, meaning, labels, most
        self._offers: dict[Hashable, list[Entry]] = {}
        REGISTRY.register(self)

    def offer(self, shard: Hashable, entries: Iterable[Entry]) -> None:
        """These replace what the shard offered before."""
        self._offers[shard] = nlargest(self.most, entries)

    def remove(self, shard: Hashable) -> None:
        self._offers.pop(shard, None)

    def collect(self) -> Iterator[Metric]:
        offered = sorted(entry for entries in list(self._offers.values()) for entry in entries)
        largest = {labels: value for value, labels in offered}  # of those that several shards offer
        family = GaugeMetricFamily(self._name, self._meaning, labels=self._labels)
        for labels in nlargest(self.most, largest, key=largest.__getitem__):
            family.add_metric(labels, largest[labels])
        yield family


class Throttle:
    """Holds a costly measurement to once a second, and to 0.2% of a thread's time."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._due_at = clock, 0.0

    def run(self, measure: Callable[[], None]) -> bool:
        """Measure if that is due, and return whether it was."""
        if self._clock.monotonic() < self._due_at:
            return False
        began = self._clock.thread_time()
        measure()
        self._due_at = self._clock.monotonic() + max(1.0, 500 * (self._clock.thread_time() - began))
        return True


def withdraw(shard: int, gauges: Iterable[Gauge | TopGauge]) -> None:
    """Take away what these say of the shard."""
    for gauge in gauges:
        with suppress(KeyError):
            gauge.remove(shard)
