"""One cluster's density: the paper's weighted Gaussian (equation 5), with two optional extensions.

In the paper, column j of cluster k has the variance sigma[k]^2 / w[k, j], and the weights w[k] sum to 1. It
finds them through a Lagrange multiplier that it solves for numerically (equation 7, step 2.4). We depart from
that: solving for sigma and w together has a closed form. With S[j] the variance of column j in the cluster,

    sigma^2 = 1 / sum(1 / S)        w[j] = sigma^2 / S[j]

so a component stores only S. The extensions are factors, for clusters that do not lie along the axes
(alignment.py), and Student-t tails, so that outliers do not pull a cluster towards them.
"""

import math
from dataclasses import dataclass

import numpy as np

from comove.arrays import Floats, Ints
from comove.jit import fastmath_kernel
from comove.mpc.alignment import find_factors
from comove.mpc.numerics import TINY, add_multiple, dot
from comove.selection import select

DEGREES_OF_FREEDOM = 4.0  # of the Student-t: heavy enough that a wild stream weighs nothing
SIGNIFICANT = 2.5  # standard errors by which a column's variance must differ to be its own


@dataclass(frozen=True)
class CovarianceSpec:
    """What a component may look like. With everything off it is the paper's."""

    floor: Floats
    """Added to each column's variance."""
    max_rank: int
    gain: bool
    """Whether members are multiples of the centre's shape (all columns but the level in column 0)."""
    robust: bool
    """Student-t tails, and one pooled variance for the columns that do not differ significantly."""


@dataclass(frozen=True)
class Component:
    """One cluster, whose covariance is `diag(variances) + loadings.T @ loadings`."""

    centre: Floats
    """For each column: the paper's v."""
    variances: Floats
    """For each column: the paper's sigma^2 / w."""
    loadings: Floats
    """Factors x columns: the directions off the axes, each as long as the cluster's spread along it."""
    projectors: Floats
    """Factors x columns: the covariance's inverse is `diag(1 / variances) - projectors.T @ projectors`."""
    log_determinant: float
    """Of the covariance."""
    parameters: int
    """How many numbers were fitted, for the BIC penalty."""

    def distances(self, x: Floats) -> Floats:
        """Squared Mahalanobis distances."""
        return _distances(x, self.centre, 1 / self.variances, self.projectors)

    def log_density(self, distances: Floats, robust: bool) -> Floats:
        """From squared distances: one term of equation 6 without its alpha, or that term's Student-t form."""
        d, nu = len(self.centre), DEGREES_OF_FREEDOM
        if not robust:
            return -0.5 * (distances + (d * math.log(2 * math.pi) + self.log_determinant))
        scale = math.lgamma((nu + d) / 2) - math.lgamma(nu / 2) - d / 2 * math.log(nu * math.pi)
        return (scale - self.log_determinant / 2) - (nu + d) / 2 * np.log1p(distances / nu)


def student_weights(distances: Floats, columns: int) -> Floats:
    """How much each row counts towards a Student-t component."""
    return (DEGREES_OF_FREEDOM + columns) / (DEGREES_OF_FREEDOM + distances)


def fit_component(x: Floats, members: Ints, weights: Floats, count: float, spec: CovarianceSpec) -> Component:
    """The M-step for one cluster of size `count`, whose `members` are rows of `x` with these weights."""
    # Variances that differ by less than this factor do so only by chance.
    reach = math.exp(SIGNIFICANT * math.sqrt(2 / count)) if spec.robust else 0.0
    return Component(*_fit(x, members, weights, float(count), spec.floor, reach, spec.max_rank, spec.gain))


@fastmath_kernel
def _fit(
    x: Floats,
    members: Ints,
    weights: Floats,
    count: float,
    floor: Floats,
    reach: float,
    max_rank: int,
    gain: bool,
) -> tuple[Floats, Floats, Floats, Floats, float, int]:
    """The fields of a `Component`."""
    columns = x.shape[1]
    centre, residuals = _centred(x, members, weights)
    gain_loading = _remove_gain(residuals, centre) if gain else centre
    factors, variances = find_factors(residuals, count, max_rank, floor, reach)
    loadings = np.empty((gain + len(factors), columns))
    for row in range(len(loadings)):
        for j in range(columns):
            loadings[row, j] = gain_loading[j] if row < gain else factors[row - gain, j]
    projectors, log_determinant = _invert(loadings, variances)
    typical, parameters = select(variances.copy(), columns, (columns - 1) // 2), columns + factors.size
    for variance in variances:
        log_determinant, parameters = log_determinant + np.log(variance), parameters + (variance != typical)
    return centre, variances, loadings, projectors, log_determinant, parameters


@fastmath_kernel
def _centred(x: Floats, members: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """The members' weighted mean, and their residuals, scaled so that the squares sum to the variance."""
    centre, residuals, total = np.zeros(x.shape[1]), np.empty((len(members), x.shape[1])), weights.sum()
    for i, member in enumerate(members):
        add_multiple(centre, weights[i] / total, x[member])
    for i, member in enumerate(members):
        scale = np.sqrt(weights[i] / total)
        for j in range(len(centre)):
            residuals[i, j] = (x[member, j] - centre[j]) * scale
    return centre, residuals


@fastmath_kernel
def _remove_gain(residuals: Floats, centre: Floats) -> Floats:
    """Take each row's multiple of the centre's shape out of `residuals`; return the spread as a loading."""
    shape, loading, squares = centre.copy(), np.zeros(len(centre)), 0.0
    shape[0] = 0.0
    length = np.sqrt(dot(shape, shape) + TINY)
    for j in range(len(shape)):
        shape[j] /= length
    for row in residuals:
        gain = dot(row, shape)
        add_multiple(row, -gain, shape)
        squares += gain * gain
    add_multiple(loading, np.sqrt(squares), shape)
    return loading


@fastmath_kernel
def _invert(loadings: Floats, variances: Floats) -> tuple[Floats, float]:
    """Woodbury's identity: the projectors, and what the loadings add to the log determinant.

    Each loading, in units of the deviations, is extended by a row of the identity. Gram-Schmidt on those
    factors the matrix that Woodbury inverts, and stays finite however the sizes differ.
    """
    count, columns = loadings.shape
    basis, projectors, log_stretch = np.zeros((count, columns + count)), np.empty_like(loadings), 0.0
    for rank, own in enumerate(basis):
        own[columns + rank] = 1.0
        for j in range(columns):
            own[j] = loadings[rank, j] / np.sqrt(variances[j])
        for earlier in range(rank):
            add_multiple(own, -dot(basis[earlier], own), basis[earlier])
        stretch = dot(own, own)
        log_stretch += np.log(stretch)
        for j in range(len(own)):
            own[j] /= np.sqrt(stretch)
        for j in range(columns):
            projectors[rank, j] = own[j] / np.sqrt(variances[j])
    return projectors, log_stretch


@fastmath_kernel
def _distances(x: Floats, centre: Floats, precision: Floats, projectors: Floats) -> Floats:
    """The squared Mahalanobis distance of each row of `x`. `precision` is 1 / variance, for each column."""
    count, columns = x.shape
    out = np.empty(count)
    for i in range(count):
        total = 0.0
        for j in range(columns):
            total += (x[i, j] - centre[j]) ** 2 * precision[j]
        for factor in range(len(projectors)):
            along = 0.0
            for j in range(columns):
                along += (x[i, j] - centre[j]) * projectors[factor, j]
            total -= along * along
        out[i] = max(total, 0.0)
    return out
