"""Subspace selection: first guesses at the clusters, from which each one's weights pick its ticks."""

import numpy as np

from comove.arrays import Floats, Ints
from comove.mpc.numerics import TINY, quantile, squared_norms, unit_length

TRIM = 0.98  # distances are capped at this quantile, so that wild rows are no likelier to be seeds
CANDIDATES = 4  # tried for each seed, as in greedy k-means++
LLOYD_STEPS = 4  # the mixture does the rest


def seed_labels(x: Floats, count: int, ordered: bool, rng: np.random.Generator) -> Ints:
    """Split the rows into up to `count` groups by trimmed k-means++."""
    points = _Points(_comparable(x, ordered))
    labels = points.nearest(_spread_seeds(points, count, rng))
    for _ in range(LLOYD_STEPS):
        members = labels == np.unique(labels)[:, None]
        labels = points.nearest(members @ points.rows / members.sum(axis=1, keepdims=True))
    return labels


class _Points:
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
