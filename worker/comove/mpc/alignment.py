"""Subspace alignment: the directions, off the axes, along which a cluster is spread.

The paper's model has only subspaces along the axes (section 4), and its section 6 asks for others without
saying how. Here they are the leading principal components of the cluster's residuals. A component is kept if
it exceeds the Marchenko-Pastur edge, which is the largest that pure noise would give.
"""

import numpy as np

from comove.arrays import Floats
from comove.jit import fastmath_kernel
from comove.mpc.numerics import TINY, add_multiple, dot
from comove.selection import select

POWER_STEPS = 3  # enough for a direction that stands clear of the noise; weaker ones are not wanted
EDGE_MARGIN = 1.2  # the Marchenko-Pastur edge is a limit; finite samples overshoot it
ROWS_PER_FACTOR = 5  # with fewer, a factor describes single streams


@fastmath_kernel
def find_factors(
    residuals: Floats, count: float, max_rank: int, floor: Floats, reach: float
) -> tuple[Floats, Floats]:
    """The loadings (rank x D) that stand out of the noise, and the noise that they leave in each column.

    `residuals` are `count` centred rows, scaled so that their squares sum to the variance. Each direction is
    measured against the noise that those before it leave, which `_smoothed` makes with `floor` and `reach`.
    """
    rows, columns = residuals.shape
    left = np.zeros(columns)
    for row in residuals:
        for j in range(columns):
            left[j] += row[j] ** 2
    max_rank = min(max_rank, int(count / ROWS_PER_FACTOR), columns // 2)
    scores, loadings = np.empty((max_rank, rows)), np.empty((max_rank, columns))
    edge = EDGE_MARGIN * (1 + np.sqrt(columns / count)) ** 2
    for rank in range(max_rank):
        noise, explained = _smoothed(left, floor, reach), 0.0
        _find_strongest(residuals, noise, scores[: rank + 1], loadings[rank])
        for j in range(columns):
            explained += loadings[rank, j] ** 2 / noise[j]
            left[j] = max(left[j] - loadings[rank, j] ** 2, 0.0)
        if explained < edge:
            return loadings[:rank], noise
    return loadings, _smoothed(left, floor, reach)


@fastmath_kernel
def _smoothed(variances: Floats, floor: Floats, reach: float) -> Floats:
    """Variances raised by `floor`. Those then within a factor `reach` of the median get their mean."""
    smooth, total, count = np.empty(len(variances)), 0.0, 0
    for j in range(len(smooth)):
        smooth[j] = variances[j] + floor[j]
    typical = select(smooth.copy(), len(smooth), (len(smooth) - 1) // 2)
    for variance in smooth:
        if typical / reach <= variance <= typical * reach:
            total, count = total + variance, count + 1
    for j in range(len(smooth)):
        if typical / reach <= smooth[j] <= typical * reach:
            smooth[j] = total / count
    return smooth


@fastmath_kernel
def _find_strongest(residuals: Floats, noise: Floats, scores: Floats, loading: Floats) -> None:
    """Power iteration for the unit row scores that explain the most, and are orthogonal to those before.

    It fills in the last of `scores`, and `loading`.
    """
    score, weighted = scores[-1], np.empty(len(noise))
    for i in range(len(score)):
        score[i] = np.sin((i + 1.0) * len(scores))
    for step in range(POWER_STEPS + 1):
        for rank in range(len(scores) - 1):
            add_multiple(score, -dot(scores[rank], score), scores[rank])
        length = np.sqrt(dot(score, score) + TINY)
        loading.fill(0.0)
        for i in range(len(score)):
            score[i] /= length
            add_multiple(loading, score[i], residuals[i])
        if step < POWER_STEPS:
            for j in range(len(noise)):
                weighted[j] = loading[j] / noise[j]
            for i in range(len(score)):
                score[i] = dot(residuals[i], weighted)
