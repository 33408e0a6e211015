"""One fit of one group's window, read by stream name and cluster id."""

from collections.abc import Container
from functools import cached_property

import numpy as np

from comove.arrays import Floats, Ints
from comove.mpc.cleaning import MIN_TICKS
from comove.mpc.diagnosis import Finding
from comove.mpc.estimator import MPC
from comove.mpc.search import MIN_MEMBERS
from comove.outliers.roster import Roster
from comove.outliers.window import Window

MIN_SHARE = 0.04  # a smaller part of the fleet that behaves alike has a fault in common, not a regime


class Survey:
    """Fits warm from the roster, which it brings up to date. Too small a window has no `model`."""

    def __init__(self, window: Window, roster: Roster) -> None:
        stamps, values = window.history()
        reported = ~np.isnan(values).all(axis=1)
        self.names, self.stamps = window.names, stamps[reported]
        self.x: Floats = np.ascontiguousarray(values[reported].T)
        self.rows = {name: row for row, name in enumerate(self.names)}
        self.model: MPC | None = None
        self.scores = np.zeros(len(self.names))
        self.labels: dict[int, int] = {}
        """The model's label for each cluster id."""
        if len(self.names) >= MIN_MEMBERS and len(self.stamps) >= MIN_TICKS:
            self.model = _estimator().fit(self.x, start=_dense(roster.ids(self.names)))
            self.scores = self.model.outlier_scores_
            self.labels = {id_: label for label, id_ in roster.adopt(self.names, self.model.labels_).items()}
        self._last = roster.ids(self.names)

    def score(self, name: str) -> float:
        return float(self.scores[self.rows[name]]) if name in self.rows else 0.0

    def scores_without(self, names: Container[str]) -> Floats:
        return self.scores[self._rows_without(names)]

    def explain(self, row: int) -> Finding:
        assert self.model is not None, "only a fit gives a score to explain"
        return self.model.explain(row)

    def cluster(self, row: int) -> int:
        """The id of the cluster that a stream was scored against; if it was set aside, of its last one."""
        label = -1 if self.model is None else self.model.peer_labels_[row]
        return next((id_ for id_ in self.labels if self.labels[id_] == label), int(self._last[row]))

    def members(self, cluster: int) -> Ints:
        """The rows of a cluster, or all rows if there is no such cluster."""
        if self.model is None or cluster not in self.labels:
            return np.arange(len(self.names))
        return np.flatnonzero(self.model.labels_ == self.labels[cluster])

    def level(self, cluster: int) -> float:
        """The mean over the window of a cluster's typical member."""
        return float(np.median(self.means[self.members(cluster)]))

    @cached_property
    def means(self) -> Floats:
        means: Floats = np.nanmean(self.x, axis=1)
        return means

    def regroup(self, roster: Roster, without: Container[str]) -> None:
        """Fit cold for the next fit to start from, as warm fits can only lose clusters."""
        rows = self._rows_without(without)
        if self.model is not None and len(rows) >= MIN_MEMBERS:
            labels = np.full(len(self.names), -1)
            labels[rows] = _estimator().fit_predict(self.x[rows])
            roster.adopt(self.names, labels)

    def _rows_without(self, names: Container[str]) -> list[int]:
        return [row for row, name in enumerate(self.names) if name not in names]


def _estimator() -> MPC:
    return MPC(ordered=True, min_share=MIN_SHARE)


def _dense(ids: Ints) -> Ints:
    """Ids grow without limit; labels count from 0."""
    return np.searchsorted(np.unique(ids[ids >= 0]), ids, side="right") - 1
