"""A cluster's baseline, which is what its healthy members do, and each member's residuals from it.

"Whitened" rows have had the autocorrelation of their noise removed, so that plain least squares applies.
"""

import math
from dataclasses import dataclass

import numpy as np

from comove.arrays import Floats, Ints
from comove.mpc.alignment import find_factors
from comove.mpc.cleaning import MAX_MEMORY, interpolate
from comove.mpc.numerics import TINY, centred, evenly, quantile, squared_norms, unit_length

CORE = 0.75  # the share of members that defines the baseline, so that a fault in the rest stays out of it
CORE_ROWS = 500  # more would not make the centre noticeably surer
MAX_FACTORS = 2  # more would start to absorb steps and drifts
MEMORY_MARGIN = 0.8  # divided by the root of the number of values, it is about one standard error
SHARED = 1.0  # the least median squared z-score along a factor that is kept; pure noise gives 0.45
CLEARLY = 4.6  # log-likelihood ratio: odds of a hundred to one
DEGENERATE = 1e-12  # a direction that keeps less of its energy than this is a rounding error


@dataclass(frozen=True)
class PeerBaseline:
    """What the healthy members of one cluster do."""

    curve: Floats
    """For each tick, the typical member's value, in the data's units."""
    memory: float
    """The AR(1) coefficient of the members' noise."""
    basis: Floats
    """Directions x ticks, orthonormal and whitened: level, gain and any other way in which members differ."""

    def fill(self, x: Floats) -> Floats:
        """Members with their gaps bridged in parallel to the curve."""
        return np.where(np.isnan(x), self.curve + interpolate(x - self.curve), x)

    def split(self, x: Floats) -> tuple[Floats, Floats]:
        """Each member's coordinates in the basis, and the innovations that the basis leaves."""
        whitened = whiten(self.fill(x) - self.curve, self.memory)
        coordinates = whitened @ self.basis.T
        return coordinates, whitened - coordinates @ self.basis

    def templates(self, shapes: Floats) -> Floats:
        """Shapes in time as unit vectors in the space of those innovations, to match them against."""
        whitened = whiten(shapes, self.memory)
        rest = _without(whitened, self.basis)
        return unit_length(rest * (squared_norms(rest) > DEGENERATE * squared_norms(whitened))[:, None])


def fit_baseline(members: Floats, max_rank: int, jumps: Floats | None = None) -> PeerBaseline:
    """The baseline of `members` (rows x ticks).

    `jumps` are the fleet's common jumps, already subtracted. They join the basis, because members may have
    made them to different degrees.
    """
    members = members[evenly(len(members), CORE_ROWS)]
    filled = interpolate(members)
    shapes = centred(filled)
    core = _core_weights(shapes)
    weights = core[:, None] * np.where(np.isnan(members), TINY, 1.0) + TINY**2
    shape = (weights * shapes).sum(axis=0) / weights.sum(axis=0)
    apart = shapes - shape
    memory = _cautious_memory(_without(apart, _orthonormal([shape])))
    known = [np.ones_like(shape), shape] + ([] if jumps is None else [jumps])
    plain = _orthonormal(list(whiten(np.array(known), memory)))
    factors = _factors(_without(whiten(apart, memory), plain), min(max_rank, MAX_FACTORS))
    level = float(np.median(filled.mean(axis=1)))
    return PeerBaseline(level + shape, memory, _orthonormal([*plain, *factors]))


def home_labels(x: Floats, labels: Ints, baselines: dict[int, PeerBaseline]) -> Ints:
    """Return to its former cluster each stream whose past clearly lies there.

    A fault can make a stream look like another regime, among which it would pass for merely noisy.
    """
    if len(baselines) < 2:
        return labels
    rows, clusters, ticks = np.flatnonzero(labels >= 0), np.array(list(baselines)), x.shape[1] // 2
    past = x[rows, :ticks]
    whole = ~np.isnan(past).any(axis=1)
    memory = float(np.median([cluster.memory for cluster in baselines.values()]))
    level = _orthonormal(list(whiten(np.ones((1, ticks)), memory)))
    shapes = _without(whiten(centred(interpolate(past)), memory), level)
    curves = _without(whiten(centred(np.array([p.curve[:ticks] for p in baselines.values()])), memory), level)
    unexplained = 1 + DEGENERATE - np.maximum(unit_length(shapes) @ unit_length(curves).T, 0.0) ** 2
    own = unexplained[np.arange(len(rows)), np.searchsorted(clusters, labels[rows])]
    moved = whole & (ticks / 2 * np.log(own / unexplained.min(axis=1)) > CLEARLY)
    home = labels.copy()
    home[rows[moved]] = clusters[unexplained[moved].argmin(axis=1)]
    return home


def whiten(rows: Floats, memory: float) -> Floats:
    """AR(1) innovations, the first tick scaled to match (Prais-Winsten)."""
    out = rows.copy()
    out[:, 1:] -= memory * rows[:, :-1]
    out[:, 0] *= np.sqrt(1 - memory**2)
    return out


def unwhiten(innovations: Floats, memory: float) -> Floats:
    out = innovations.copy()
    out[:, 0] /= np.sqrt(1 - memory**2)
    for tick in range(1, out.shape[1]):
        out[:, tick] += memory * out[:, tick - 1]
    return out


def _core_weights(shapes: Floats) -> Floats:
    """Weights that favour members shaped like the median, at any gain, and are 0 outside the core."""
    misfit = squared_norms(_without(shapes, _orthonormal([np.median(shapes, axis=0)]))) + TINY
    typical = quantile(misfit, 0.5)
    core: Floats = typical / np.maximum(misfit, typical) * (misfit <= quantile(misfit, CORE))
    return core


def _cautious_memory(residuals: Floats) -> float:
    """The typical autocorrelation, erring high. If it were too low, plain noise would look like steps."""
    lagged = np.vecdot(residuals[:, 1:], residuals[:, :-1]) / (squared_norms(residuals) + TINY)
    typical = float(np.median(lagged))
    short_window = (1 + 4 * typical) / residuals.shape[1]  # the estimate's downward bias
    margin = MEMORY_MARGIN / math.sqrt(residuals.size)
    return min(max(typical + short_window + margin, 0.0), MAX_MEMORY)


def _factors(residuals: Floats, max_rank: int) -> Floats:
    """Directions in which most members stray further than noise would take them. A few faults make none."""
    count = len(residuals)
    scaled = unit_length(residuals) / np.sqrt(count)
    factors, _ = find_factors(scaled, float(count), max_rank, np.full(scaled.shape[1], TINY), reach=np.inf)
    typical_use = np.median((scaled @ unit_length(factors).T) ** 2, axis=0) * residuals.size
    shared: Floats = factors[typical_use > SHARED]
    return shared


def _without(rows: Floats, basis: Floats) -> Floats:
    """`rows` less their projection on an orthonormal basis."""
    return rows - rows @ basis.T @ basis


def _orthonormal(directions: list[Floats]) -> Floats:
    basis = np.empty((0, len(directions[0])))
    for direction in directions:
        rest = _without(direction, basis)
        if rest @ rest > DEGENERATE * (direction @ direction):
            basis = np.vstack([basis, rest / np.sqrt(rest @ rest)])
    return basis
