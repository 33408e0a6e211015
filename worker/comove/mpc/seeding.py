"""Subspace selection: first guesses at the clusters, from which each one's weights pick its ticks."""

import numpy as np

from comove.arrays import Floats, Ints
from comove.mpc.numerics import TINY, quantile, squared_norms, unit_length

TRIM = 0.98  # distances are capped at this quantile, so that wild rows are no likelier to be seeds
CANDIDATES = 4  # tried for each seed, as in greedy k-means++
LLOYD_STEPS = 4  # the mixture does the rest


def seed_labels(x: Floats, count: int, ordered: bool, rng: np.random.Generator) -> Ints:
    """Split the rows into up to `count` groups by trimmed k-means++."""
    points = _comparable(x, ordered)
    centres = _spread_seeds(points, count, rng)
    for _ in range(LLOYD_STEPS):
        members = _squared_distances(centres, points).argmin(axis=0) == np.arange(len(centres))[:, None]
        members = members[members.any(axis=1)]
        centres = members @ points / members.sum(axis=1, keepdims=True)
    labels: Ints = _squared_distances(centres, points).argmin(axis=0)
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


def _spread_seeds(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    seeds = [int(rng.integers(len(points)))]
    nearest = _squared_distances(points[seeds], points)[0]
    while len(seeds) < count and nearest.any():
        odds = np.minimum(nearest, quantile(nearest[nearest > 0], TRIM)).cumsum()
        candidates = np.searchsorted(odds, rng.random(CANDIDATES) * odds[-1])
        outcomes = np.minimum(nearest, _squared_distances(points[candidates], points))
        best = outcomes.sum(axis=1).argmin()
        seeds.append(int(candidates[best]))
        nearest = outcomes[best]
    return points[seeds]


def _squared_distances(centres: Floats, points: Floats) -> Floats:
    return np.maximum(squared_norms(centres)[:, None] - 2 * centres @ points.T + squared_norms(points), 0.0)
