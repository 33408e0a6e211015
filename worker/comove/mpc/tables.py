"""Outliers among rows whose columns have no order in time."""

import numpy as np

from comove.arrays import Floats, Ints
from comove.mpc.analysis import against_fleet
from comove.mpc.numerics import TINY, evenly, quantile, squared_norms

LEAST_SPREAD = 0.1  # in nats or variances a column: rows that differ by less are alike
RARITY_WEIGHT = 0.5  # outliers that form a cluster of their own are not rare, so rarity is trusted less
BULK = 0.85  # the share of rows, nearest the middle, from which remoteness is measured
BULK_ROWS = 2000  # enough for its covariance
RIDGE = 0.2  # of a column's variance, added in every direction so that none is infinitely thin


def table_symptoms(x: Floats, log_density: Floats, labels: Ints) -> dict[str, Floats]:
    """A row is odd where the mixture is thin, or in a cluster that is itself far from the bulk."""
    return {
        "rarity": RARITY_WEIGHT * against_fleet(-log_density / x.shape[1], labels, LEAST_SPREAD),
        "remoteness": against_fleet(_remoteness(x), labels, LEAST_SPREAD),
    }


def _remoteness(x: Floats) -> Floats:
    """Squared Mahalanobis distance from the bulk, per column."""
    standard = (x - x.mean(axis=0)) / (x.std(axis=0) + TINY)
    norms = squared_norms(standard)
    bulk = standard[norms <= quantile(norms, BULK)]
    bulk = bulk[evenly(len(bulk), BULK_ROWS)]
    centre = bulk.mean(axis=0)
    _, spreads, axes = np.linalg.svd((bulk - centre) / np.sqrt(len(bulk)), full_matrices=False)
    excused = (standard - centre) @ axes.T * (spreads / np.sqrt(spreads**2 + RIDGE))
    distances: Floats = (squared_norms(standard - centre) - squared_norms(excused)) / RIDGE / x.shape[1]
    return distances
