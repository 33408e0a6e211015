"""The paper's CI: every maximal cluster of a table, in one call."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from comove.clusters.deltas import Cluster, Overflow
from comove.clusters.rules import MAX_TICKS
from comove.clusters.tracker import Tracker
from comove.errors import InputError


def find_clusters(table: ArrayLike, alpha: float, **settings: Any) -> list[Cluster]:
    """The clusters of a table whose rows are ticks, by start and then by streams.

    `start` and `end` are row numbers. Streams are column numbers, or a data frame's column names. The
    keyword arguments are those of `Tracker`, and the window is the whole table unless one is given.

    >>> table = [[1.0, 1.1, 7.0], [2.0, 2.2, 2.1], [3.0, 3.1, 9.0]]
    >>> [(c.streams, c.start, c.end) for c in find_clusters(table, alpha=0.2, min_streams=2, min_ticks=2)]
    [((0, 1), 0, 2)]
    """
    rows = np.asarray(table)
    if rows.ndim != 2:
        raise InputError(
            f"a table has a row for each tick and a column for each stream, not {rows.ndim} axes"
        )
    names = tuple(getattr(table, "columns", ()))
    if len(set(names)) < len(names):
        raise InputError("two columns of the table have the same name")
    tracker = Tracker(alpha, **{"window": max(len(rows), MAX_TICKS), **settings})
    for number, row in enumerate(rows):
        deltas = tracker.update_listed(names or None, row)
        if deltas and isinstance(refusal := deltas[0], Overflow):
            raise InputError(f"row {number} passes {refusal.limit}; {refusal.hint}")
    return sorted(tracker.clusters, key=lambda cluster: (cluster.start, cluster.streams))
