"""Which of a group's streams are each other's peers.

Where a label such as `service` explains the group, peers are those that share its value. Otherwise MPC looks
for regimes. A fit costs as much as judging thousands of ticks, so it is made only if the streams' residuals
show something shared that the present peer groups miss, and it is kept only if it predicts clearly better.

A partition is an array with a number from 0 for each stream.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from comove.arrays import Bools, Floats, Ints
from comove.jit import kernel
from comove.mpc.estimator import MPC
from comove.mpc.numerics import evenly, unit_length
from comove.outliers.baseline import MIN_PEERS
from comove.series.labels import best_candidate, standardise

FIT_TICKS = 24  # with fewer, chance looks like regimes
MIN_SHARE = 0.04  # a smaller part of the group that behaves alike has a fault in common, and is no regime
PROBES = 200  # streams whose residuals are searched for something shared
EDGE_MARGIN = 1.5  # times the Marchenko-Pastur edge, which is the strongest direction that noise would have
POWER_STEPS = 8
BETTER = 0.7  # a new partition must leave at most this share of the variance that the present one leaves


def choose_label(candidates: Mapping[str, Ints], present: str | None, values: Floats) -> str | None:
    """The label that explains the group. One that has been chosen stays until another is better."""
    return best_candidate(candidates, values) or (present if present in candidates else None)


def partition_by_label(codes: Ints) -> Ints:
    """Streams with a rare value or none form one more peer group, or join the largest if they are few."""
    rest = codes < 0
    return np.where(
        rest, codes.max() + 1 if rest.sum() >= MIN_PEERS else np.bincount(codes[~rest]).argmax(), codes
    )


def may_have_regimes(values: Floats, expected: Floats, healthy: Bools, is_loose: bool) -> bool:
    """Whether healthy streams' residuals move together more than noise would. The values are streams x ticks.

    Slow regimes do not show in the residuals' changes, so if the present peers predict loosely, the residuals
    themselves are tried as well. Streams that merely wander pass that test too, so a rough split in two
    must then pay as well.
    """
    rows = healthy.nonzero()[0]
    if len(rows) < 2 * MIN_PEERS or values.shape[1] < FIT_TICKS:
        return False
    if len(rows) > PROBES:
        rows = rows[evenly(len(rows), PROBES)]
    if _have_shared_signs(_changes_of_residuals(values, expected, rows)):
        return True
    if not (is_loose and _have_shared_signs(standardise(values[rows] - expected[rows])[2])):
        return False
    shapes = _shapes(values[rows])
    halves = np.linalg.svd(shapes - shapes.mean(axis=0), full_matrices=False)[0][:, 0] > 0
    gain = _misfit(shapes, np.zeros_like(rows)) - _misfit(shapes, halves.astype(np.int64))
    return bool(gain > -np.log(BETTER) / 2)


def find_regimes(values: Floats, present: Ints, healthy: Bools) -> Ints | None:
    """MPC's partition of the healthy streams, if it is better than the `present` one.

    The other streams, and those that MPC sets aside, go where most of their present peers go.
    """
    found = np.full(len(values), -1)
    found[healthy] = MPC(ordered=True, min_share=MIN_SHARE).fit_predict(values[healthy])
    placed = found >= 0
    if not placed.any():
        return None
    shapes = _shapes(values[placed])
    if _misfit(shapes, found[placed]) > _misfit(shapes, present[placed]) + np.log(BETTER):
        return None
    for old in np.unique(present[~placed]):
        went = found[placed & (present == old)]
        found[~placed & (present == old)] = np.bincount(went if len(went) else found[placed]).argmax()
    return found


def rehome(values: Floats, partition: Ints, movable: Bools) -> Ints:
    """Move each movable stream to the peer group that it follows, if it follows that clearly better."""
    shapes = _shapes(values)
    curves = np.array(
        [shapes[(partition == part) & ~movable].sum(axis=0) for part in range(partition.max() + 1)]
    )
    left = 1 - np.maximum(shapes @ unit_length(curves).T, 0) ** 2
    is_better = left.min(axis=1) < BETTER * left[np.arange(len(left)), partition]
    return np.where(movable & is_better, left.argmin(axis=1), partition)


def carry_ids(partition: Ints, former_ids: Ints) -> dict[int, int]:
    """The parts that keep a former id. An id passes to the part that has most of its former members."""
    ids: dict[int, int] = {}
    taken = set()
    for (part, old), _ in Counter(zip(partition.tolist(), former_ids.tolist(), strict=True)).most_common():
        if part not in ids and old not in taken:
            ids[part] = old
            taken.add(old)
    return ids


@kernel
def _changes_of_residuals(values: Floats, expected: Floats, rows: Ints) -> Floats:
    """Over every two ticks. It is 0 where a stream's own value stood still."""
    changes = np.empty((len(rows), (values.shape[1] - 1) // 2))
    for line, row in enumerate(rows):
        for step in range(changes.shape[1]):
            before, after = values[row, 2 * step], values[row, 2 * step + 2]
            change = (after - expected[row, 2 * step + 2]) - (before - expected[row, 2 * step])
            changes[line, step] = change * (after != before)
    return changes


@kernel
def _have_shared_signs(rows: Floats) -> bool:
    """Only signs are used, so two streams that once spiked together share nothing. It overwrites `rows`."""
    count, samples = rows.shape
    for row in rows:
        for at in range(samples):
            row[at] = int(row[at] > 0) - int(row[at] < 0)
    return bool(_strongest_variance(rows) > EDGE_MARGIN * (1 + np.sqrt(count / samples)) ** 2)


def _shapes(values: Floats) -> Floats:
    """Rows with mean 0 and length 1, and with 0 in their gaps."""
    scores = standardise(values)[2]
    scores[np.isnan(scores)] = 0
    return unit_length(scores)


def _misfit(shapes: Floats, partition: Ints) -> float:
    """The mean log of the share of a stream's variance that the rest of its part does not explain."""
    sums = np.zeros((partition.max() + 1, shapes.shape[1]))
    np.add.at(sums, partition, shapes)
    correlations = np.vecdot(shapes, unit_length(sums[partition] - shapes))
    return float(np.log(1.02 - np.maximum(correlations, 0) ** 2).mean())


@kernel
def _strongest_variance(scores: Floats) -> float:
    """The largest eigenvalue of the covariance of centred scores (streams x samples), by power iteration."""
    streams, samples = scores.shape
    direction, variance = np.sin(np.arange(1.0, samples + 1)), 0.0
    for _ in range(POWER_STEPS):
        direction /= np.sqrt((direction**2).sum()) + 1e-100
        following, variance = np.zeros(samples), 0.0
        for stream in range(streams):
            loading = 0.0
            for at in range(samples):
                loading += scores[stream, at] * direction[at]
            for at in range(samples):
                following[at] += loading * scores[stream, at]
            variance += loading**2 / samples
        direction = following
    return variance
