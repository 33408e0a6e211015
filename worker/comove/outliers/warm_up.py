"""Load or compile the monitors' kernels before there are slices that would have to wait for that."""

from functools import cache

import numpy as np

from comove.clusters.slices import Slice, SliceBatch
from comove.config.schema import OutlierConfig
from comove.outliers.monitors import Monitors


@cache
def warm_up() -> None:
    """Judge two regimes, once with a label that tells them apart and once without, so that MPC is fitted.

    Then one stream falls silent, so that there is an alert.
    """
    ticks = np.arange(80)[:, None]
    values = np.sin(ticks / np.repeat([1.0, 2.0], 6)) + np.random.default_rng(0).normal(10, 0.01, (80, 12))
    values[40:, 0] = np.nan
    groups = {"plain": [f"s{n}" for n in range(12)], "labelled": [f"s={n},half={n // 6}" for n in range(12)]}
    slices = [
        (group, Slice(ts, names, row)) for group, names in groups.items() for ts, row in enumerate(values)
    ]
    Monitors(lambda _: OutlierConfig()).judge(SliceBatch.of(slices))
