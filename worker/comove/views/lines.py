"""Which lines a chart has, and their values."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs

from comove.arrays import Floats, Ints
from comove.clusters.prepare import Preparation, ticks_remembered
from comove.clusters.roster import ABSENT
from comove.views.kinship import together
from comove.views.scene import Scene, View

MOST_LINES = 12
MOST_TICKS = 600

Span = tuple[int, int, int]  # from a time and until before another, with the size of the largest cluster
_MOST_SPANS = 300


class Chart(Struct):
    """The lines of `streams` from the time `first` to `last`, before a band made of `others`."""

    first: int
    last: int
    streams: list[str]
    others: list[str]
    shaded: list[Span]
    values: View | None = None

    def ticks(self, scene: Scene) -> range:
        return range(scene.times.searchsorted(self.first), scene.times.searchsorted(self.last, "right"))


def around(start: int, stop: int, fewest: int, within: range) -> range:
    """These ticks with as many before and after them. Of a long stretch, the end."""
    length = min(max(3 * (stop - start), fewest), MOST_TICKS, len(within))
    end = stop + max((length - (stop - start)) // 2, length // 10)
    end = min(max(end, within.start + length), within.stop)
    return range(end - length, end)


def chart(scene: Scene, ticks: range, streams: list[str], others: list[str], shaded: list[Span]) -> Chart:
    times = scene.history.times
    return Chart(times[ticks.start], times[ticks.stop - 1], streams[:MOST_LINES], others, shaded)


def spans(scene: Scene, clusters: Ints, ticks: range) -> list[Span]:
    """When these clusters held, among those ticks. Over very many ticks it is coarse."""
    first, sizes = together(scene, clusters)
    sizes, first = sizes[max(0, ticks.start - first) : max(0, ticks.stop - first)], max(first, ticks.start)
    if not len(sizes):
        return []
    starts = np.flatnonzero(np.diff(sizes, prepend=-1))
    if len(starts) > _MOST_SPANS:
        starts = np.arange(_MOST_SPANS) * len(sizes) // _MOST_SPANS
    edges = scene.edges[first + np.append(starts, len(sizes))]
    found = edges[:-1], edges[1:], np.maximum.reduceat(sizes, starts)
    return [span for span in zip(*(column.tolist() for column in found), strict=True) if span[2]]


def values(scene: Scene, streams: Sequence[str], ticks: range) -> View:
    """Each stream's reported values and, if they differ, the compared ones. No filter hides any."""
    rules = scene.rules
    found: View = {"times": scene.history.times[ticks.start : ticks.stop], "streams": streams}
    if rules is None or (rules.compare == "value" and not rules.scale):
        return found | {"reported": scene.history.table(streams, ticks).T.tolist()}

    rules = structs.replace(rules, only_above=None, only_below=None, min_move=None)
    lead = min(ticks.start, ticks_remembered(rules))
    reported = scene.history.table(streams, range(ticks.start - lead, ticks.stop))
    preparation = Preparation(rules)
    preparation.move(np.full(len(streams), ABSENT, np.int32))
    compared = np.array([preparation.prepare(row, tick) for tick, row in enumerate(reported)])
    return found | {
        "reported": reported[lead:].T.tolist(),
        "compared": _rounded(compared[lead:], rules.alpha).T.tolist(),
    }


def _rounded(table: Floats, alpha: float) -> Floats:
    """To a hundredth of `alpha` or finer, which no eye can tell from exact."""
    return table.round(2 - math.floor(math.log10(alpha))) if 1e-100 < alpha < 1e100 else table
