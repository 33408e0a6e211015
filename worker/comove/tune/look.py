"""One look at a tuned group's recent past: which streams move together, and does a label say so?"""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from comove.arrays import AnyArray, Floats, Ints
from comove.config.schema import BY_MOVEMENT
from comove.jit import kernel
from comove.series.labels import best_candidate, known_candidates, known_labels
from comove.series.steady import flips_by_rounding
from comove.tune.bands import USUAL_STEP
from comove.tune.cohorts import LAGS, LONG, Cohort, Past, find_cohorts, thinned
from comove.tune.evidence import wandering
from comove.tune.streams import StreamTable

_FEWEST_CHANGES = 6  # in the history, for a stream to count as moving
_PRICE_SPREAD = 1.25  # the upper quartile of prices is more than this times the lower
_LIKE_A_WALK = 0.75, 1.4  # variance ratios; a smoothed series, such as a load average, has a higher one


class Look(NamedTuple):
    moving: int  # how many streams are not constant
    within: str  # the label that explains the group, or BY_MOVEMENT
    cohorts: list[Cohort]  # with rows of the stream table
    by_value: dict[str, int]  # the label's values whose streams are one cohort, each with its number
    like_prices: bool = False

    @property
    def placed(self) -> int:
        return sum(len(cohort.rows) for cohort in self.cohorts)


def look(
    table: StreamTable, samples: int, min_streams: int, within: str | None, last: "Standing", is_counter: bool
) -> Look:
    """`within` is what the user has set, if anything."""
    rows = table.moving_rows(_FEWEST_CHANGES)
    changes = table.changes(rows, samples)
    if is_counter:
        moves = ~flips_by_rounding(np.sign(changes).cumsum(axis=1))
        rows, changes = rows[moves], changes[moves]
    if len(rows) < min_streams:
        return Look(len(rows), BY_MOVEMENT, [], {})
    past = Past(changes, table.rows["level"][rows], table.rows["step"][rows])
    texts = [table.label_text(row) for row in rows.tolist()]
    label = within or _explaining_label(past, texts) or last.within
    cohorts, by_value = list[Cohort](), dict[str, int]()
    if label != BY_MOVEMENT:
        cohorts, by_value = _by_label(past, texts, label, min_streams, last.values_of(label))
    # A label's cohorts may be too faint to show in a short history, and would then be taken for one herd.
    if label == BY_MOVEMENT or not (cohorts or within or past.changes.shape[1] < LONG):
        label, cohorts = BY_MOVEMENT, find_cohorts(past, np.arange(len(rows)), min_streams)
    like_prices = bool(cohorts) and _like_prices(past, max(cohorts, key=lambda cohort: len(cohort.rows)).rows)
    return Look(len(rows), label, [c._replace(rows=rows[c.rows]) for c in cohorts], by_value, like_prices)


class Standing(Struct, frozen=True):
    """What the last look found. It is kept on less evidence than it took, so that it does not flicker."""

    within: str = BY_MOVEMENT
    by_value: dict[str, int] = {}

    def values_of(self, label: str) -> Collection[str]:
        return self.by_value if label == self.within else ()


def _explaining_label(past: Past, texts: list[str]) -> str | None:
    rows = thinned(np.arange(len(texts)))
    if not (candidates := known_candidates(tuple(map(texts.__getitem__, rows.tolist())))):
        return None
    return best_candidate(candidates, _walked(*past.of(rows)))


@kernel
def _walked(changes: AnyArray, levels: Floats, steps: Floats) -> Floats:
    """The level at each sample, from the fields of a `Past`."""
    walked = np.empty(changes.shape)
    for stream in range(len(changes)):
        to_come = 0
        for sample in range(changes.shape[1] - 1, -1, -1):
            walked[stream, sample] = levels[stream] - to_come / USUAL_STEP * steps[stream]
            to_come += changes[stream, sample]
    return walked


def _by_label(
    past: Past, texts: list[str], label: str, min_streams: int, standing: Collection[str]
) -> tuple[list[Cohort], dict[str, int]]:
    """The cohorts among the streams that share each value of the label, and among those without it."""
    sharing: defaultdict[str, list[int]] = defaultdict(list)
    for row, text in enumerate(texts):
        sharing[known_labels(text).get(label, "")].append(row)
    cohorts, by_value = find_cohorts(past, np.array(sharing.pop("", []), np.int64), min_streams), {}
    for value, rows in sorted(sharing.items()):
        found = find_cohorts(past, np.array(rows), min_streams, labelled=True, standing=value in standing)
        if found and 2 * len(found[0].rows) > len(rows):
            by_value[value] = len(cohorts)
        cohorts += found
    return cohorts, by_value


def _like_prices(past: Past, rows: Ints) -> bool:
    """Whether the streams walk apart, from levels far apart, in steps that are small beside those."""
    rows = thinned(rows)
    levels = np.sort(past.levels[rows])
    are_apart = levels[-1 - len(rows) // 4] > _PRICE_SPREAD * levels[len(rows) // 4]
    least, most = _LIKE_A_WALK
    walk = least <= wandering(past.changes[rows], LAGS[1]) <= most
    return walk and bool(are_apart) and past.has_small_steps(rows)
