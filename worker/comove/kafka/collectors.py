"""Two kinds of metric that Prometheus's client lacks."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from heapq import nlargest
from itertools import accumulate
from threading import Lock

import numpy as np
from numpy.typing import ArrayLike
from prometheus_client import REGISTRY, Metric
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

Entry = tuple[float, tuple[str, ...]]  # a value, and its labels


class BulkHistogram(Collector):
    """It takes many observations at once, at a small part of the usual cost of each."""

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
    """Only the largest values that this process's shards offer, so that names from the data can be labels."""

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
