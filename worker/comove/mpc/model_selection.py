"""Subspace selection: the first guess at the clusters, and the choice of how many there are.

The paper takes K as given and draws the first centres at random (Algorithm 2, step 1.1). Here k-means++ seeds
too many clusters, which are then merged for as long as the likelihood, less a BIC penalty, improves.
"""

import math
from dataclasses import dataclass

import numpy as np

from comove.arrays import Floats, Ints
from comove.mpc.component import CovarianceSpec, fit_component
from comove.mpc.mixture import Assignment
from comove.mpc.numerics import TINY, quantile, squared_norms, unit_length

TRIM = 0.98  # distances are capped at this quantile, so that wild rows are no likelier to be seeds
CANDIDATES = 4  # tried for each seed, as in greedy k-means++
LLOYD_STEPS = 4  # the mixture does the rest
PARTNERS = 2  # a cluster that will not merge with its nearest few will not merge with the rest
# A gap between levels is clear if it is CLEAR_GAP times as wide as the streams on its two flanks are spread,
# which happens by chance once in 60,000 times. A flank has FLANK streams or FLANK_SHARE of all, if more.
CLEAR_GAP, FLANK, FLANK_SHARE = 3.0, 5, 0.04


def seed_labels(x: Floats, count: int, ordered: bool, rng: np.random.Generator) -> Ints:
    """Split the rows into up to `count` clusters by trimmed k-means++."""
    points = _Points(_comparable(x, ordered))
    labels = points.nearest(_spread_seeds(points, count, rng))
    for _ in range(LLOYD_STEPS):
        members = labels == np.unique(labels)[:, None]
        labels = points.nearest(members @ points.rows / members.sum(axis=1, keepdims=True))
    return labels


@dataclass(frozen=True, eq=False)
class _Cluster:
    """A candidate cluster, with what is needed to weigh merging it."""

    rows: Ints
    log_density: Floats
    """For every row in the data, its log density under this cluster's component."""
    score: float
    """The members' log-likelihood, less the BIC penalty."""


class Merger:
    """Greedy merging of the clusters of one assignment."""

    def __init__(self, x: Floats, assignment: Assignment, spec: CovarianceSpec) -> None:
        hard = assignment.hardened()
        self._x, self._spec, self._robust_weights = x, spec, hard.robust_weights[0]
        self._clusters = [self._fit(np.flatnonzero(members)) for members in hard.memberships]
        self._unions: dict[frozenset[_Cluster], _Cluster] = {}

    def merge(self, target: int | None) -> Assignment:
        """Merge down to `target` clusters or, without one, for as long as it pays."""
        while len(self._clusters) > (target or 1):
            pair = self._next_pair(forced=target is not None)
            if pair is None:
                break
            self._clusters = [cluster for cluster in self._clusters if cluster not in pair] + [
                self._union(pair)
            ]
        labels = np.empty(len(self._x), dtype=np.int64)
        for label, cluster in enumerate(self._clusters):
            labels[cluster.rows] = label
        return Assignment.from_labels(labels, self._robust_weights)

    def _next_pair(self, forced: bool) -> frozenset[_Cluster] | None:
        """The closest pair that gains by merging; failing that, if forced, the one that loses least."""
        pairs = self._close_pairs()
        for pair in pairs:
            if self._gain(pair) > 0:
                return pair
        return max(pairs, key=self._gain) if forced else None

    def _close_pairs(self) -> list[frozenset[_Cluster]]:
        """Each cluster with the others that describe its rows best, the closest pair first."""
        densities = np.array([cluster.log_density for cluster in self._clusters])
        likelihoods = np.array([densities[:, cluster.rows].mean(axis=1) for cluster in self._clusters])
        loss = likelihoods.diagonal()[:, None] - likelihoods
        np.fill_diagonal(loss, np.inf)
        partners = loss.argsort(axis=1)[:, : min(PARTNERS, len(loss) - 1)]
        ranked = sorted((loss[a, b], a, b) for a, nearest in enumerate(partners) for b in nearest)
        return list(dict.fromkeys(frozenset((self._clusters[a], self._clusters[b])) for _, a, b in ranked))

    def _gain(self, pair: frozenset[_Cluster]) -> float:
        return self._union(pair).score - sum(cluster.score for cluster in pair)

    def _union(self, pair: frozenset[_Cluster]) -> _Cluster:
        if pair not in self._unions:
            self._unions[pair] = self._fit(np.sort(np.concatenate([cluster.rows for cluster in pair])))
        return self._unions[pair]

    def _fit(self, rows: Ints) -> _Cluster:
        total = len(self._x)
        component = fit_component(self._x, rows, self._robust_weights[rows], len(rows), self._spec)
        log_density = component.log_density(component.distances(self._x), self._spec.robust)
        likelihood = log_density[rows].sum() + len(rows) * math.log(len(rows) / total)
        return _Cluster(rows, log_density, likelihood - component.parameters * math.log(total) / 2)


def split_levels(levels: Floats, labels: Ints) -> Ints:
    """Split each cluster where its levels have a clear gap. One column cannot outweigh the BIC penalty."""
    split, used = np.empty_like(labels), 0
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        cuts = _clear_gaps(np.sort(levels[rows]))
        split[rows] = used + np.searchsorted(cuts, levels[rows])
        used += len(cuts) + 1
    return split


def _clear_gaps(levels: Floats) -> Floats:
    """The lower edge of each clear gap in sorted `levels`."""
    flank = max(FLANK, int(FLANK_SHARE * len(levels)))
    edges = np.arange(flank - 1, len(levels) - flank)
    gaps = levels[edges + 1] - levels[edges]
    room = levels[edges + flank] - levels[edges + 1 - flank] - gaps
    cuts: Floats = levels[edges[gaps > CLEAR_GAP * room]]
    return cuts


class _Points:
    """Rows with their squared norms, for quick Euclidean distances."""

    def __init__(self, rows: Floats) -> None:
        self.rows, self._norms = rows, squared_norms(rows)

    def squared_distances(self, centres: Floats) -> Floats:
        return np.maximum(squared_norms(centres)[:, None] - 2 * centres @ self.rows.T + self._norms, 0.0)

    def nearest(self, centres: Floats) -> Ints:
        labels: Ints = self.squared_distances(centres).argmin(axis=0)
        return labels


def _comparable(x: Floats, ordered: bool) -> Floats:
    """Streams compare by shape and by rank of level; a table's rows by columns of equal spread."""
    if ordered:
        return np.column_stack([_level_gaps(x), unit_length(x[:, 1:])])
    deviations = x - quantile(x, 0.5)
    reach = quantile(np.abs(deviations), TRIM) + TINY
    return (deviations / reach).clip(-1.0, 1.0)


def _level_gaps(x: Floats) -> Floats:
    """Levels scaled to weigh about a third as much as shapes, which have unit length."""
    levels = x[:, 0] - quantile(x[:, 0], 0.5)
    scaled: Floats = (levels / (quantile(np.abs(levels), TRIM) + TINY)).clip(-1.0, 1.0) / 3
    return scaled


def _spread_seeds(points: _Points, count: int, rng: np.random.Generator) -> Floats:
    """Up to `count` rows that lie far apart, by greedy k-means++."""
    seeds = [int(rng.integers(len(points.rows)))]
    nearest = points.squared_distances(points.rows[seeds])[0]
    while len(seeds) < count and nearest.any():
        odds = np.minimum(nearest, quantile(nearest[nearest > 0], TRIM)).cumsum()
        candidates = np.searchsorted(odds, rng.random(CANDIDATES) * odds[-1])
        outcomes = np.minimum(nearest, points.squared_distances(points.rows[candidates]))
        best = outcomes.sum(axis=1).argmin()
        seeds.append(int(candidates[best]))
        nearest = outcomes[best]
    return points.rows[seeds]
