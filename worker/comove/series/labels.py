"""Read a stream's labels, and find the label that says which streams of a group are alike."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from comove.arrays import Floats, Ints
from comove.jit import kernel

Labels = Mapping[str, str]

MIN_SHARING = 3  # streams that must share a label's value; two cannot say which of them is odd
MOST_CANDIDATES = 32  # labels of one group that are tried
MIN_EXPLAINED = 0.1  # the share of the streams' differences that a label must explain, beyond chance
CHANCE = 3.0  # standard errors by which a label must beat one that was dealt out at random

_PAIR = re.compile(r"((?:[^\\,=]|\\.)+)=((?:[^\\,=]|\\.)*)(?:,|\Z)", re.DOTALL)
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)


def parse_labels(text: str) -> dict[str, str]:
    r"""The labels in label text. Any other text, such as a plain name, has none.

    >>> parse_labels(r"host=a,path=/x\,y"), parse_labels("pump 7")
    ({'host': 'a', 'path': '/x,y'}, {})
    """
    labels, at = {}, 0
    while at < len(text):
        if (pair := _PAIR.match(text, at)) is None:
            return {}
        labels[pair[1]], at = pair[2], pair.end()
    if "\\" in text:
        return {_ESCAPED.sub(r"\1", key): _ESCAPED.sub(r"\1", value) for key, value in labels.items()}
    return labels


@lru_cache(2**14)
def known_labels(text: str) -> Labels:
    """`parse_labels`, remembered: a host has the same labels in all its groups."""
    return parse_labels(text)


def label_codes(labels: Sequence[Labels], key: str) -> Ints:
    """For each stream, a number from 0 for its value of one label; -1 if it has none, or too few share it."""
    values = [each.get(key) for each in labels]
    shared = [value for value, count in Counter(values).items() if count >= MIN_SHARING and value is not None]
    codes: dict[str | None, int] = {value: code for code, value in enumerate(sorted(shared))}
    return np.array([codes.get(value, -1) for value in values], np.int64)


def candidate_labels(labels: Sequence[Labels]) -> dict[str, Ints]:
    """The `label_codes` of each label that splits most of the streams into two or more sets."""
    if len(labels) < 2 * MIN_SHARING:
        return {}
    counts = Counter(key for each in labels for key in each)
    common = sorted(key for key, count in counts.items() if 2 * count > len(labels))
    coded = ((key, label_codes(labels, key)) for key in common)
    useful = [(key, codes) for key, codes in coded if codes.max() > 0 and 2 * (codes < 0).sum() < len(codes)]
    return dict(useful[:MOST_CANDIDATES])


@lru_cache(256)
def known_candidates(label_texts: tuple[str, ...]) -> Mapping[str, Ints]:
    """`candidate_labels`, remembered: a group's streams seldom change, and other groups have its hosts."""
    return candidate_labels(list(map(known_labels, label_texts)))


def explaining_label(labels: Sequence[Labels], values: Floats) -> str | None:
    """The label whose values best tell the streams' levels, spreads and movements apart, if any does.

    `values` is streams x ticks, with NaN for a gap. Counters must be given as rates.
    """
    return best_candidate(candidate_labels(labels), values)


def best_candidate(candidates: Mapping[str, Ints], values: Floats) -> str | None:
    """As `explaining_label`, for a caller that keeps the result of `candidate_labels`."""
    if not candidates:
        return None
    means, deviations, movements = standardise(values)
    features = _ranks(means, means.argsort()), _ranks(deviations, deviations.argsort()), movements
    scores = {key: _explained_in_all(features, codes) for key, codes in candidates.items()}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] >= MIN_EXPLAINED else None


@kernel
def _ranks(numbers: Floats, order: Ints) -> Floats:
    """A column of ranks, so that one huge stream cannot decide anything. Equal numbers have equal ranks."""
    ranks, rank = np.empty((len(numbers), 1)), 0
    for place, stream in enumerate(order):
        rank = rank if numbers[stream] == numbers[order[rank]] else place
        ranks[stream, 0] = np.nan if np.isnan(numbers[stream]) else rank
    return ranks


@kernel
def _explained_in_all(features: tuple[Floats, Floats, Floats], codes: Ints) -> float:
    return explained(features[0], codes) + explained(features[1], codes) + explained(features[2], codes)


@kernel
def standardise(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Each stream's mean, standard deviation and z-scores (streams x ticks), NaN for a constant stream."""
    streams, ticks = values.shape
    means, deviations, scores = np.empty(streams), np.empty(streams), np.empty((streams, ticks))
    for stream in range(streams):
        count, total, squares = 0, 0.0, 0.0
        for value in values[stream]:
            if not np.isnan(value):
                count, total = count + 1, total + value
        mean = total / count
        means[stream] = mean
        for value in values[stream]:
            if not np.isnan(value):
                squares += (value - mean) ** 2
        deviation = np.sqrt(squares / count)
        moves = deviation > 1e-12 * abs(mean)  # by more than rounding
        deviations[stream] = deviation * moves
        for tick in range(ticks):
            scores[stream, tick] = (values[stream, tick] - mean) / deviation if moves else np.nan
    return means, deviations, scores


@kernel
def explained(values: Floats, codes: Ints) -> float:
    """The share of the variance across streams that lies between their sets, less what chance could give.

    `values` is streams x ticks, and `codes` has each stream's set, or -1. This is the adjusted R squared of a
    one-way analysis of variance at each tick, pooled over the ticks.
    """
    streams, ticks = values.shape
    sets = codes.max() + 2  # those of no set are one more
    sums, counts = np.zeros((ticks, sets)), np.zeros((ticks, sets))
    squares = 0.0
    for stream in range(streams):
        for tick in range(ticks):
            value = values[stream, tick]
            if not np.isnan(value):
                sums[tick, codes[stream] + 1] += value
                counts[tick, codes[stream] + 1] += 1
                squares += value * value
    within, overall, within_freedom, overall_freedom = squares, squares, 0.0, 0.0
    for tick in range(ticks):
        total, count = 0.0, 0.0
        for code in range(sets):
            if counts[tick, code]:
                within -= sums[tick, code] ** 2 / counts[tick, code]
                within_freedom += counts[tick, code] - 1
                total, count = total + sums[tick, code], count + counts[tick, code]
        if count:
            overall -= total * total / count
            overall_freedom += count - 1
    if not (within_freedom > 0 and overall > 1e-9 * squares):
        return 0.0
    left = (within / within_freedom) / (overall / overall_freedom)
    # Neighbouring ticks are alike, so the ticks count as fewer independent samples than they are.
    error = np.sqrt(2 * (sets - 1) / np.sqrt(ticks)) / max(streams - sets, 1)
    return float(max(1 - left * (1 + CHANCE * error), 0.0) if left < 1 else 0.0)
