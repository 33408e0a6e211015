"""Choosing K: start with too many clusters, and merge while the penalised likelihood improves."""

import math
from dataclasses import dataclass

import numpy as np

from comove.arrays import Floats, Ints
from comove.mpc.component import Family, fit_component
from comove.mpc.mixture import Assignment

PARTNERS = 2  # a group that will not merge with its nearest few will not merge with the rest
CLEAR_GAP = 3.0  # times the room that the streams on both sides of it take up; by chance, 1 in 60,000
FLANK, FLANK_SHARE = 5, 0.04  # streams that a gap needs on each side: this many, and this share


@dataclass(frozen=True, eq=False)
class _Group:
    rows: Ints
    log_density: Floats
    """Of every row in the data, under this group's component."""
    merit: float
    """The members' log-likelihood, less the BIC penalty."""


class Merger:
    """Greedy merging of the clusters of one assignment."""

    def __init__(self, x: Floats, assignment: Assignment, family: Family) -> None:
        hard = assignment.hardened()
        self._x, self._family, self._trust = x, family, hard.trust[0]
        self._groups = [self._fit(np.flatnonzero(members)) for members in hard.memberships]
        self._unions: dict[frozenset[_Group], _Group] = {}

    def merge(self, target: int | None) -> Assignment:
        """Merge down to `target` clusters or, without one, for as long as it pays."""
        while len(self._groups) > (target or 1):
            pair = self._next_pair(forced=target is not None)
            if pair is None:
                break
            self._groups = [group for group in self._groups if group not in pair] + [self._union(pair)]
        labels = np.empty(len(self._x), dtype=np.int64)
        for label, group in enumerate(self._groups):
            labels[group.rows] = label
        return Assignment.from_labels(labels, self._trust)

    def _next_pair(self, forced: bool) -> frozenset[_Group] | None:
        """The closest pair that gains by merging; failing that, if forced, the one that loses least."""
        pairs = self._close_pairs()
        for pair in pairs:
            if self._gain(pair) > 0:
                return pair
        return max(pairs, key=self._gain) if forced else None

    def _close_pairs(self) -> list[frozenset[_Group]]:
        densities = np.array([group.log_density for group in self._groups])
        fits = np.array([densities[:, group.rows].mean(axis=1) for group in self._groups])
        loss = fits.diagonal()[:, None] - fits
        np.fill_diagonal(loss, np.inf)
        partners = loss.argsort(axis=1)[:, : min(PARTNERS, len(loss) - 1)]
        ranked = sorted((loss[a, b], a, b) for a, nearest in enumerate(partners) for b in nearest)
        return list(dict.fromkeys(frozenset((self._groups[a], self._groups[b])) for _, a, b in ranked))

    def _gain(self, pair: frozenset[_Group]) -> float:
        return self._union(pair).merit - sum(group.merit for group in pair)

    def _union(self, pair: frozenset[_Group]) -> _Group:
        if pair not in self._unions:
            self._unions[pair] = self._fit(np.sort(np.concatenate([group.rows for group in pair])))
        return self._unions[pair]

    def _fit(self, rows: Ints) -> _Group:
        total = len(self._x)
        component = fit_component(self._x[rows], self._trust[rows], len(rows), self._family)
        log_density = component.log_density(component.distances(self._x), self._family.robust)
        likelihood = log_density[rows].sum() + len(rows) * math.log(len(rows) / total)
        return _Group(rows, log_density, likelihood - component.parameters * math.log(total) / 2)


def split_levels(levels: Floats, labels: Ints) -> Ints:
    """Part streams of one shape wherever their levels have a clear gap, which the penalty cannot see."""
    split, used = np.empty_like(labels), 0
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        cuts = _clear_gaps(np.sort(levels[rows]))
        split[rows] = used + np.searchsorted(cuts, levels[rows])
        used += len(cuts) + 1
    return split


def _clear_gaps(levels: Floats) -> Floats:
    """The lower edge of each clear gap in sorted `levels`."""
    flank = max(FLANK, int(FLANK_SHARE * len(levels)))
    edges = np.arange(flank - 1, len(levels) - flank)
    gaps = levels[edges + 1] - levels[edges]
    room = levels[edges + flank] - levels[edges + 1 - flank] - gaps
    cuts: Floats = levels[edges[gaps > CLEAR_GAP * room]]
    return cuts
