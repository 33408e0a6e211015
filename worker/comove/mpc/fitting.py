"""Fit a sample of the fleet, and assign all of it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from comove.arrays import Floats, Ints
from comove.errors import InputError
from comove.mpc.cleaning import Cleaner
from comove.mpc.mixture import Mixture
from comove.mpc.search import Plan, Search, Solution

SAMPLE = 2000  # streams that are fitted; a cluster of 2% still has 40 of them
BLOCK = 2**17  # values assigned at a time, so that they stay in the processor's cache


@dataclass(frozen=True)
class Fit:
    x: Floats
    cleaner: Cleaner
    mixture: Mixture
    objectives: list[float]
    memberships: Floats
    """Clusters x rows; all 0 for a row that was set aside."""
    labels: Ints

    def predict(self, x: Floats) -> Ints:
        return _labels(_memberships(x, self.cleaner, self.mixture))

    def stacked(self, part: Literal["centre", "variances"]) -> Floats:
        return np.array([getattr(c, part) for c in self.mixture.components]).reshape(-1, self.x.shape[1])


def fit_fleet(x: Floats, cleaner: Cleaner, plan: Plan, start: Ints | None, seed: int | None) -> Fit:
    sample = _sample(len(x), seed)
    cleaned, usable = cleaner.apply(x[sample])
    if usable.sum() < (plan.clusters or 0):
        raise InputError(f"n_clusters is {plan.clusters}, but only {usable.sum()} rows can be clustered")
    if not usable.any():
        nobody = np.empty((0, len(x)))
        return Fit(x, cleaner, Mixture([], np.empty(0), plan.robust), [], nobody, _labels(nobody))
    search = Search(cleaned if usable.all() else cleaned[usable], plan)
    solution = _solve(search, None if start is None else start[sample][usable], seed)
    if len(cleaned) < len(x):
        memberships = _memberships(x, cleaner, solution.mixture)
    else:
        memberships = np.zeros((len(solution.mixture.components), len(x)))
        memberships[:, usable] = solution.assignment.memberships
    return Fit(x, cleaner, solution.mixture, solution.objectives, memberships, _labels(memberships))


def _sample(rows: int, seed: int | None) -> Ints | slice:
    if rows <= SAMPLE:
        return slice(None)
    return np.sort(np.random.default_rng(seed).choice(rows, SAMPLE, replace=False))


def _solve(search: Search, start: Ints | None, seed: int | None) -> Solution:
    if start is not None and start.max() >= 0:
        return search.warm(start)
    return search.cold(np.random.default_rng(seed))


def _memberships(x: Floats, cleaner: Cleaner, mixture: Mixture) -> Floats:
    memberships = np.zeros((len(mixture.components), len(x)))
    rows = max(1, BLOCK // x.shape[1])
    for first in range(0, len(x) if mixture.components else 0, rows):
        cleaned, usable = cleaner.apply(x[first : first + rows])
        memberships[:, first : first + rows] = mixture.assign(cleaned).memberships * usable
    return memberships


def _labels(memberships: Floats) -> Ints:
    """The likeliest cluster, or -1 for a row that belongs to none."""
    labels: Ints = np.vstack([np.zeros(memberships.shape[1]), memberships]).argmax(axis=0) - 1
    return labels
