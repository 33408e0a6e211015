"""One run of the engine over a table, and what its clusters amount to."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec import structs

from comove.answers.history import History, Spans
from comove.answers.numbers import StreamNumbers
from comove.arrays import Floats, Indices
from comove.clusters.deltas import Delta
from comove.clusters.rules import ClusterRules
from comove.clusters.state import Slice
from comove.clusters.tracker import Tracker
from comove.kernel import kernel
from comove.tune.sample import movement

# Settings that pass these are dropped long before the engine's own limits would refuse a tick.
_BIRTHS_A_TICK, _STREAMS_PER_BIRTH = 50, 50  # allowed: the first, and one more for so many streams
_HEAD_START = 100  # ticks' worth of births, as they come in bursts
_WORK_PER_STREAM, _FEW_STREAMS = 15_000, 500  # counted steps in a tick; fewer streams may take as many
_HEADROOM = 4  # the sample's hardest tick takes at most a quarter of max_work
_WIDE_SPAN = 5  # times alpha
_FAITHFUL = 3  # the power of a stream's share: ten that are always in company beat a thousand that once were


class TooCrowded(Exception):
    """The settings give more clusters than anyone can use, or cost too much to find them."""


class Yield(NamedTuple):
    births: int
    stream_ticks: int  # spent in a cluster
    explained: float  # from 0 to 1: the movement that happens in clusters, most for streams mostly in one


class Trial:
    """Maximal clusters do not depend on `min_streams`, so one run also answers for every larger value."""

    def __init__(
        self,
        table: Floats,
        rules: ClusterRules,
        watch: Callable[[list[Delta]], None] = lambda _: None,
        on_time: Callable[[float], bool] = lambda _: True,
    ) -> None:
        numbers = StreamNumbers()
        numbers.pack(range(table.shape[1]))
        history, allowed = History(numbers), _BIRTHS_A_TICK + table.shape[1] // _STREAMS_PER_BIRTH
        for tick, deltas in enumerate(_deltas(table, rules)):
            history.note(tick, deltas)
            if len(history) > allowed * min(tick + _HEAD_START, len(table)) or not on_time(tick / len(table)):
                raise TooCrowded
            watch(deltas)
        spans = history.spans()
        self._sizes = np.diff(spans.bounds)
        self._largest = _largest_cluster(spans, *table.shape)
        self._moves, self._telling = movement(table), _telling(table, rules)

    def of_size(self, min_streams: int) -> Yield:
        inside, totals = self._largest >= min_streams, self._moves.sum(axis=0)
        shares = np.einsum("ts,ts->s", self._moves, inside) / np.where(totals, totals, 1)
        explained = float((shares * self._telling) ** _FAITHFUL @ totals / (totals.sum() or 1))
        return Yield(int((self._sizes >= min_streams).sum()), int(np.count_nonzero(inside)), explained)


def _deltas(table: Floats, rules: ClusterRules) -> Iterator[list[Delta]]:
    streams = range(table.shape[1])
    work = min(_WORK_PER_STREAM * max(len(streams), _FEW_STREAMS), -(-rules.max_work // _HEADROOM))
    tracker = Tracker.of("sample", structs.replace(rules, max_work=work))
    for tick, row in enumerate(table):
        deltas = tracker.push(Slice(tick, streams, row))
        if tracker.latest.refused:
            raise TooCrowded
        yield deltas


def _telling(table: Floats, rules: ClusterRules) -> Floats | float:
    """Less than 1 for a stream that hardly strays further than alpha: it is in company by standing still."""
    if rules.compare != "value" or not rules.alpha:
        return 1.0
    spans: Floats = np.fmax.reduce(table) - np.fmin.reduce(table)
    return np.minimum(np.nan_to_num(spans) / (_WIDE_SPAN * rules.alpha), 1)


@kernel
def _largest_cluster(spans: Spans, ticks: int, streams: int) -> Indices:
    """The size of the largest cluster that holds each stream at each tick."""
    largest = np.zeros((ticks, streams), np.int32)
    for c in range(len(spans.begins)):
        members = spans.members[spans.bounds[c] : spans.bounds[c + 1]]
        for tick in range(spans.begins[c], spans.ends[c]):
            for stream in members:
                largest[tick, stream] = max(largest[tick, stream], len(members))
    return largest
