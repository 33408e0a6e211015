"""The mixture of the paper's equation 6, with the E-step and the M-step that fit it.

The paper omits the update formulas. These are the ones that minimise its objective J, in its symbols:

    u[k, i]  is proportional to alpha[k] times the density of row i under cluster k     (step 2.1)
    alpha[k] = sum over i of u[k, i], divided by N                                      (step 2.3)

component.py has those for the centres v, the variances sigma and the weights w.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from comove.arrays import Floats, Ints
from comove.mpc.component import Component, CovarianceSpec, fit_component, student_weights
from comove.mpc.numerics import TINY, evenly, quantile, squared_norms

NEGLIGIBLE = 1e-8  # a membership that cannot move a component; such rows are skipped
ROUGH_ROWS = 31  # rows whose median is a good enough centre to tell wild rows from the rest
VARIANCE_FLOOR = 1e-4  # of a column's variance, so that no cluster collapses onto repeated values


@dataclass(frozen=True)
class Assignment:
    """The result of an E-step."""

    memberships: Floats
    """Clusters x rows: the paper's u."""
    robust_weights: Floats
    """Clusters x rows: how much a row counts in the next M-step, which is little if it is far out."""
    log_density: Floats | float = np.nan
    """For each row, its log density under the whole mixture."""

    @classmethod
    def from_labels(cls, labels: Ints, robust_weights: Floats) -> Self:
        """Hard memberships. A row labelled -1 belongs nowhere."""
        members = labels == np.flatnonzero(np.bincount(labels + 1)[1:])[:, None]
        return cls(members.astype(np.float64), np.broadcast_to(robust_weights, members.shape))

    @property
    def labels(self) -> Ints:
        labels: Ints = self.memberships.argmax(axis=0)
        return labels

    @property
    def objective(self) -> float:
        """The paper's J, which after an E-step is the negative log-likelihood."""
        return -float(np.sum(self.log_density))

    def hardened(self) -> "Assignment":
        """The same, with each row wholly in its likeliest cluster."""
        labels = self.labels
        return Assignment.from_labels(labels, self.robust_weights[labels, np.arange(len(labels))])


@dataclass(frozen=True)
class Mixture:
    components: list[Component]
    mixing: Floats
    """The paper's alpha, for each component."""
    robust: bool
    """Whether the components are Student-t. The paper's are Gaussian."""

    def assign(self, x: Floats) -> Assignment:
        """The E-step (step 2.1)."""
        distances = np.array([component.distances(x) for component in self.components])
        joint = np.array(
            [c.log_density(d, self.robust) for c, d in zip(self.components, distances, strict=True)]
        )
        joint += np.log(self.mixing)[:, None]
        best = joint.max(axis=0)
        odds = np.exp(joint - best)
        total = odds.sum(axis=0)
        robust_weights = student_weights(distances, x.shape[1]) if self.robust else np.ones_like(distances)
        return Assignment(odds / total, robust_weights, best + np.log(total))


def fit_mixture(x: Floats, assignment: Assignment, spec: CovarianceSpec, min_size: float) -> Mixture:
    """The M-step (steps 2.2 to 2.5). Clusters under `min_size` are dropped, except the largest."""
    sizes = assignment.memberships.sum(axis=1)
    kept = np.flatnonzero(sizes >= min(min_size, sizes.max()))
    components = []
    for k in kept:
        rows = np.flatnonzero(assignment.memberships[k] > NEGLIGIBLE)
        weights = assignment.memberships[k, rows] * assignment.robust_weights[k, rows]
        components.append(fit_component(x, rows, weights, sizes[k], spec))
    return Mixture(components, sizes[kept] / sizes[kept].sum(), spec.robust)


def initial_robust_weights(x: Floats) -> Floats:
    """Weights for the first M-step, before there is a model: rows far from the rest count less."""
    distances = squared_norms(x - quantile(x[evenly(len(x), ROUGH_ROWS)], 0.5))
    typical = quantile(distances, 0.5) + TINY
    return typical / np.maximum(distances, typical)


def variance_floor(x: Floats, robust_weights: Floats) -> Floats:
    """For each column, a small variance that is added to every cluster's, so that none reaches zero."""
    rows = evenly(len(x), 4 * ROUGH_ROWS)
    x, weights = x[rows], robust_weights[rows] / robust_weights[rows].sum()
    variances = weights @ (x - weights @ x) ** 2
    constant = np.ptp(x, axis=0) == 0
    floor: Floats = VARIANCE_FLOOR * np.where(constant, variances.mean(), variances) + TINY
    return floor
