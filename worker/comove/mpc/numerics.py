"""Small numerical tools that the other modules share."""

from typing import cast

import numpy as np

from comove.arrays import Floats, Ints
from comove.jit import fastmath_kernel

TINY = 1e-100  # keeps a divisor off zero, far below any real variance
HUGE = 1e50  # readings are clipped here, so that a square divided by TINY is still finite


def quantile(values: Floats, share: float, axis: int = 0) -> Floats:
    """The order statistic at or below `share`, so that one wild value in three never counts."""
    rank = int(share * (values.shape[axis] - 1))
    return cast(Floats, np.partition(values, rank, axis=axis).take(rank, axis=axis))


def evenly(count: int, most: int) -> Ints:
    """At most `most` evenly spaced indices below `count`."""
    taken = min(count, most)
    return np.arange(taken) * count // max(taken, 1)


def squared_norms(rows: Floats) -> Floats:
    return cast(Floats, np.vecdot(rows, rows))


def unit_length(rows: Floats) -> Floats:
    return rows / np.sqrt(squared_norms(rows) + TINY)[:, None]


def centred(rows: Floats) -> Floats:
    return cast(Floats, rows - rows.mean(axis=1, keepdims=True))


@fastmath_kernel
def dot(a: Floats, b: Floats) -> float:
    """For kernels, in which `@` needs SciPy."""
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@fastmath_kernel
def add_multiple(target: Floats, factor: float, source: Floats) -> None:
    """`target += factor * source`, without the temporary array."""
    for j in range(len(target)):
        target[j] += factor * source[j]
