"""How strongly a set of streams moves together, and how far that is from chance.

*Moves* are a matrix with a row for each stream and a column for each tick. Each row has the stream's changes
over some lag, with mean 0 and length 1, so neither its unit nor its level counts.
"""

import math
from typing import NamedTuple

import numpy as np

from comove.arrays import AnyArray, Floats
from comove.jit import fastmath_kernel, kernel

_CLOSEST = 0.99  # a higher correlation is no further evidence, or one shared step would prove anything
_LEAST_SPAN = 4  # of the lags at which autocorrelation is measured
_FADED = 0.3  # an autocorrelation under this
_PROBES = 32  # streams whose autocorrelation stands for that of all


class Agreement(NamedTuple):
    streams: int
    correlation: float  # the mean of all pairs
    samples: float  # how many independent ticks that is worth

    @property
    def error(self) -> float:
        """The standard error of one pair's correlation, on Fisher's scale."""
        return 1 / math.sqrt(self.samples)

    @property
    def evidence(self) -> float:
        """The log-likelihood ratio of "every pair has this correlation" to "the streams are independent"."""
        others, r = self.streams - 1, min(max(self.correlation, 0), _CLOSEST)
        return -(self.samples - 1) / 2 * (others * math.log1p(-r) + math.log1p(others * r))


def agreement(moves: Floats, lag: int) -> Agreement:
    return Agreement(len(moves), *_agreement(moves, lag + _LEAST_SPAN))


@fastmath_kernel
def _agreement(moves: Floats, span: int) -> tuple[float, float]:
    """The mean correlation, and the effective number of samples.

    Ticks count for less if the streams move at only a few of them, and if one move foretells the next
    (Bartlett's formula, with autocorrelations up to `span` ticks, or further until they have faded).
    """
    count, ticks = moves.shape
    sums, squares, fourths = np.zeros(ticks), np.zeros(ticks), np.zeros(ticks)
    for row in moves:
        for tick in range(ticks):
            sums[tick] += row[tick]
            squares[tick] += row[tick] ** 2
            fourths[tick] += row[tick] ** 4
    products = squared_products = 0.0  # over all pairs and ticks
    for tick in range(ticks):
        products += sums[tick] ** 2 - squares[tick]
        squared_products += squares[tick] ** 2 - fourths[tick]
    if squared_products < 1e-9:
        return 0.0, 1.0
    pairs = count * (count - 1)
    correlation = products / pairs
    samples = min(ticks, (1 + 2 * correlation**2) * pairs / squared_products)

    redundancy, stride = 1.0, count // _PROBES + 1
    probes = len(range(0, count, stride))
    for shift in range(1, ticks // 2 + 1):
        total = 0.0
        for stream in range(0, count, stride):
            for tick in range(np.uint64(ticks - shift)):
                total += moves[stream, tick] * moves[stream, tick + np.uint64(shift)]
        redundancy += 2 * (total / probes) ** 2
        if abs(total / probes) >= _FADED:
            span = max(span, 2 * shift)
        if shift >= span:
            break
    return correlation, max(samples / redundancy, 1.0)


@kernel
def moves_over(changes: AnyArray, lag: int) -> Floats:
    """The moves over `lag` ticks, from the changes (streams x ticks) over one."""
    moves = np.empty((len(changes), changes.shape[1] - lag + 1))
    for stream in range(len(changes)):
        total = 0
        for tick in range(changes.shape[1]):
            total += changes[stream, tick]
            if tick >= lag - 1:
                moves[stream, tick - lag + 1] = total
                total -= changes[stream, tick - lag + 1]
        _standardise(moves[stream])
    return moves


def common_curve(moves: Floats) -> Floats:
    """The mean of the moves, with length 1."""
    curve: Floats = moves.sum(axis=0)
    _standardise(curve)
    return curve


@fastmath_kernel
def without(moves: Floats, curve: Floats) -> Floats:
    """The moves that remain once each stream's share of the curve is taken out."""
    rest = np.empty_like(moves)
    for stream in range(len(moves)):
        share = 0.0
        for tick in range(len(curve)):
            share += moves[stream, tick] * curve[tick]
        for tick in range(len(curve)):
            rest[stream, tick] = moves[stream, tick] - share * curve[tick]
        _standardise(rest[stream])
    return rest


def with_the_others(moves: Floats) -> Floats:
    """Each stream's correlation with the mean of all the other streams."""
    total = moves.sum(axis=0)
    shared = np.einsum("st,t->s", moves, total)
    length_of_others = np.sqrt(np.maximum((total * total).sum() - 2 * shared + 1, 1e-9))
    correlations: Floats = (shared - 1) / length_of_others
    return correlations


@kernel
def wandering(changes: AnyArray, lag: int) -> float:
    """About 1 if the streams drift apart like random walks, and less if they keep their distances.

    It is the variance ratio of Lo and MacKinlay, of each stream's distance from the mean of all.
    """
    count, ticks = changes.shape
    mean, distance = np.zeros(ticks), np.zeros(ticks + 1)
    for row in changes:
        for tick in range(ticks):
            mean[tick] += row[tick] / count
    over_one = over_lag = 0.0
    for row in changes:
        for tick in range(ticks):
            distance[tick + 1] = distance[tick] + row[tick] - mean[tick]
            over_one += (row[tick] - mean[tick]) ** 2 / ticks
        for tick in range(lag, ticks + 1):
            over_lag += (distance[tick] - distance[tick - lag]) ** 2 / (ticks - lag + 1)
    return over_lag / (lag * over_one) if over_one > 1e-9 else 0.0


@fastmath_kernel
def _standardise(row: Floats) -> None:
    """Give the row mean 0 and length 1. One that is flat becomes all 0."""
    mean = squares = 0.0
    for tick in range(len(row)):
        mean += row[tick]
    mean /= len(row)
    for tick in range(len(row)):
        squares += (row[tick] - mean) ** 2
    factor = 1 / np.sqrt(squares) if squares > 1e-12 else 0.0
    for tick in range(len(row)):
        row[tick] = (row[tick] - mean) * factor
