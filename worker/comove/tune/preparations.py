"""The preparations worth trying on a table, and the range of alpha that suits each."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from comove.arrays import Floats
from comove.clusters.prepare import Preparation
from comove.clusters.roster import ABSENT
from comove.clusters.rules import ClusterRules
from comove.tune.sample import is_like_prices

Choice = dict[str, Any]  # settings of [cluster]

_SCALE = 10  # ticks; a longer one lets a single jump flatten a stream for longer
_BUSY = (0.98, 0.9)  # quantiles of movement: the rest is idling
_EXTREME = 0.1  # the share of the values that a threshold lets through
_FILTERS = {"only_above", "only_below", "min_move"}
_FEW_GAPS, _BRIDGED, _LONGEST_HOLD = 0.005, 0.9, 10  # share of the values; share of the gaps; ticks
_PROBES, _CLOSEST = 200, 0.1  # stretches of streams, and the share that finds company at the first alpha
_WIDEST = 1.1  # standard deviations of the compared values: streams further apart are not together


def preparations(table: Floats, given: Mapping[str, Any], min_ticks: int) -> list[Choice]:
    """Likeliest first, and at the same place in the list for every `min_ticks`. What is given stays."""
    plain: Choice = {}
    prices = is_like_prices(table)
    scaled: Choice = {"compare": "relative_change" if prices else "change", "scale": _SCALE}
    choices = [plain, scaled, {"compare": "change"}]
    if "alpha" in given:  # it is in the units of what is compared
        choices = [scaled := plain]
    if not _FILTERS & given.keys():
        bases = [plain] if prices else [plain, scaled]  # min_move is no percentage: it would pick dear stocks
        moves = np.ptp(sliding_window_view(table, min_ticks, axis=0), axis=2)
        choices += [base | {"min_move": _quantile(moves, q)} for q in _BUSY for base in bases]
        choices += [
            {"only_below": _quantile(table, _EXTREME)},
            {"only_above": _quantile(table, 1 - _EXTREME)},
        ]
    return [{**choice, "min_ticks": min_ticks, **given} for choice in choices]


def propose_hold(table: Floats) -> int:
    """Enough to bridge most short gaps, if there are more than a few."""
    streams, ticks = np.nonzero(~np.isnan(table.T))
    gaps = (np.diff(ticks) - 1)[np.diff(streams) == 0]
    short = gaps[(gaps > 0) & (gaps <= _LONGEST_HOLD)]
    return int(np.quantile(short, _BRIDGED, method="higher")) if len(short) > _FEW_GAPS * len(ticks) else 0


def alpha_range(table: Floats, rules: ClusterRules) -> tuple[float, float] | None:
    """Where to start, and the widest alpha to try. None if the preparation leaves nothing to compare."""
    prepared = _prepared(table, rules)
    stretches = sliding_window_view(prepared, rules.min_ticks, axis=0)
    whole = ~np.isnan(stretches).any(axis=2)
    enough = whole.sum(axis=1, keepdims=True) >= rules.min_streams
    if not len(places := np.argwhere(whole & enough)):
        return None
    reaches = []
    for tick, stream in places[np.random.default_rng(0).integers(len(places), size=_PROBES)]:
        rows = prepared[tick : tick + rules.min_ticks]
        distances = np.abs(rows - rows[:, stream, None]).max(axis=0)
        reaches.append(np.partition(distances, rules.min_streams - 1)[rules.min_streams - 1])
    widest = _WIDEST * float(np.nanstd(prepared))
    return min(float(np.quantile(reaches, _CLOSEST)), widest), widest


def rounded(value: float, digits: int = 2) -> float:
    return float(f"{value:.{digits}g}")


def _prepared(table: Floats, rules: ClusterRules) -> Floats:
    preparation = Preparation(rules)
    preparation.move(np.full(table.shape[1], ABSENT, np.int32))
    return np.array([preparation.prepare(row, tick) for tick, row in enumerate(table)])


def _quantile(values: Floats, share: float) -> float:
    """With two digits more than it takes to tell it from the values' spread."""
    known = values[np.isfinite(values)]
    if not len(known):
        return 0.0
    value, spread = float(np.quantile(known, share)), float(known.std())
    return rounded(value, 2 + int(np.log10(max(abs(value) / (spread or 1), 1))))
