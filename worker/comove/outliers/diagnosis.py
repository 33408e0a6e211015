"""What kind of fault a stream has that has just fired, and when it really began."""

from typing import Any

import numpy as np

from comove.arrays import Floats
from comove.outliers.history import History
from comove.outliers.records import SILENT, STUCK
from comove.outliers.rules import LEAST_HOLD, MOST_HOLD, OWN_MOVE

ONE_SIDED = 0.6  # the least mean sign of residuals that lie on one side
LULLS = 0.3  # a fault that leaves more than this share of the readings in line comes and goes
RAMP_BETTER = 3.0  # variances of the noise by which a ramp must fit better than a step
RAMP_POINTS = 6  # with fewer, a ramp is a step that took a moment


def diagnose(stream: Any, tick_ms: int, history: History, row: int) -> tuple[str, int]:
    """The alert's `kind` and onset, from a STREAM record and that stream's row in the history."""
    ts_ms = history.ts_ms
    if stream["alert"] == SILENT:
        # The first tick that it missed, if the history still has it. Ticks may differ in length.
        seen_ms = int(stream["seen_ms"])
        kept_ms = int(ts_ms[ts_ms.searchsorted(seen_ms, side="right")])
        return "silent", kept_ms if kept_ms < seen_ms + 1.5 * tick_ms else seen_ms + tick_ms
    if stream["alert"] == STUCK:
        return "stuck", int(max(stream["repeat_ms"], stream["cleared_ms"]))
    began_ms = int(stream["excursion_ms"])
    if stream["newcomer"]:
        return "level", began_ms

    (values,), (expected,) = history.values(np.array([row])), history.expected(np.array([row]))
    known = ~np.isnan(values - expected) & (ts_ms >= stream["cleared_ms"])
    sign = np.sign(stream["value"] - stream["expected"])
    ts_ms, values, expected = ts_ms[known], values[known], expected[known]
    apart = sign * (values - expected)
    if len(apart) < 2:
        return "step", began_ms
    run = apart[-max(stream["run_readings"], 1) :]
    if abs(stream["side"]) < ONE_SIDED and not (len(run) >= LEAST_HOLD and (run > 0).all()):
        return "noise", began_ms
    size = float(np.median(apart[-3:]))
    is_intermittent = (apart[ts_ms >= began_ms] < stream["limit"] / 4).mean() > LULLS
    if stream["run_readings"] < MOST_HOLD / 2 and is_intermittent and apart[-1] > stream["limit"]:
        return "spike", began_ms
    kind, onset = _step_or_drift((ts_ms - ts_ms[-1]).astype(np.float64), apart.clip(-size / 2, size))
    before = max(onset - 1, 0)
    own_move, peers_move = sign * (values[-1] - values[before]), sign * (expected[before] - expected[-1])
    if own_move < OWN_MOVE * peers_move and peers_move > size / 2:
        kind = "shape"
    # Where the history is sparse, the excursion's start is the more exact.
    return kind, began_ms if ts_ms[before] < began_ms < ts_ms[onset] else int(ts_ms[onset])


def _step_or_drift(times: Floats, apart: Floats) -> tuple[str, int]:
    """Fit a step and a ramp from 0, beginning at each point. Return the best fit's kind and its point."""
    after = np.triu(np.ones((len(times), len(times))))
    ramps = after * (times - np.append(2 * times[0] - times[1], times[:-1])[:, None])
    step_left, ramp_left = (
        apart @ apart - np.maximum(shapes @ apart, 0) ** 2 / (shapes**2).sum(axis=1)
        for shapes in (after, ramps)
    )
    step, ramp = int(step_left.argmin()), int(ramp_left.argmin())
    is_better = step_left[step] > ramp_left[ramp] * (1 + RAMP_BETTER / len(times))
    is_ramp = is_better and len(times) - ramp >= RAMP_POINTS
    return ("drift", ramp) if is_ramp else ("step", step)
