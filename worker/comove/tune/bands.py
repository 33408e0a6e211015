"""The work of each tick of a tuned group: record how the streams change, and put each in a band.

A cohort's *curve* is the median of its members' movements. A member is expected at `baseline + gain * curve`,
and its distance from there is measured in units of its own noise. Baseline, gain and noise follow the stream
as time passes. So a cohort has three *bands*: within `alpha / 2` of the expected value, above, and below.

The prepared value of a stream is the number of its band. Bands do not overlap, so a tick cannot give the
exponentially many clusters that an `alpha` just under a herd's noise would.

Only +, -, * and / are used, in a fixed order, so that every machine gets the same bands.
"""

import numpy as np

from comove.arrays import AnyArray, Floats, Ints
from comove.jit import kernel, subkernel
from comove.selection import median
from comove.series.rates import FALL, RESET, RISE, behaves_as_counter, rate, step_kind
from comove.series.steady import ROUNDING

STREAM = np.dtype(
    [
        # The last reading.
        ("tick", "<i8"),  # NEVER before the first
        ("ts_ms", "<i8"),
        ("value", "<f8"),  # as reported
        ("signal", "<f8"),  # what `compare` makes of it; NaN if that is not known
        # The last reading that went into the history.
        ("sample", "<i8"),  # NEVER before the first
        ("sampled_ms", "<i8"),
        ("sampled", "<f8"),  # as reported
        ("level", "<f8"),  # that value or, of a counter, the rate since the sample before
        ("step", "<f8"),  # the usual size of a change of level
        ("steps", "<i8"),  # how many changes that rests on
        # The model.
        ("baseline", "<f8"),
        ("gain", "<f8"),
        ("noise", "<f8"),  # the standard deviation around the expected value
        ("swing", "<f8"),  # the mean square of the curve, which says how much one tick can tell of the gain
        ("age", "<i4"),  # how many ticks the model rests on; 0 if there is none
        # Where the stream stands.
        ("cohort", "<i4"),
        ("band", "<i2"),  # as prepared
        ("verdict", "<i2"),  # the band that it belongs in, which `band` follows in a few ticks at most
        ("tending", "<i2"),  # the band of the last reading
        ("streak", "<i2"),  # for how many readings in a row it has been that one
        ("astray", "<i2"),  # readings since the verdict was last WITHIN
    ],
    align=True,
)
NEVER = -(1 << 60)
NO_COHORT = -1
SILENT, BELOW, WITHIN, ABOVE = range(4)  # bands
VALUE, RATE, CHANGE, RELATIVE_CHANGE = range(4)  # what is compared
REPORTED, PREPARED = range(2)

LONGEST_GAP = 64  # ticks, or samples; readings further apart say nothing of a change
GROUP = np.dtype(
    [
        # Settings.
        ("alpha", "<f8"),
        ("compare", "<i8"),
        ("memory", "<i8"),  # ticks over which the models are averaged
        ("hold", "<i8"),
        ("counter_hint", "<i8"),
        # What has been seen.
        ("is_counter", "<i8"),
        ("rising_ticks", "<i8"),
        ("step_kinds", "<i8", (RESET + 1,)),
        ("gaps", "<i8", (LONGEST_GAP + 1,)),  # how often a reading came after so many ticks without one
        ("judged", "<i8"),  # readings, since alpha was last reviewed
        ("departures", "<i8"),  # from the middle band, among those
    ],
    align=True,
)

USUAL_STEP = 25  # in the history, where a change is a signed byte
_STEP_MEMORY = 64  # changes
_MOST_STEP = 20  # times the usual: a larger change counts as this in `step`
_WILD_STEP = 100  # times a change: a young `step` so large came of a stray reading, and starts again
_WARM_UP = 8  # ticks in which a new model is only learned
_CONFIRMATION = 3  # readings in another band before a level is moved there; a spike is no departure
_RETURN = 0.75  # of the middle band's width, within which a stream must come to be let back in
_PATIENCE = 360  # readings astray, after which the stream's new level is taken as its own
_DEVIATION = 1.25  # the standard deviation of normal noise, in mean absolute deviations
_USUAL_MEDIAN = 0.8  # a cohort's median distance, in units of noise, above which its bands widen
_LEAST_NOISE = 0.05  # of a step, so that twins are not parted by their rounding
_GAIN_RANGE = 5  # a gain stays within this factor of the stream's step
# Each stream that enters or leaves the middle band starts clusters that list all the others. So in a large
# cohort streams do that together, once in a period. A period has a tick for every so many members.
_ENTRY_MEMBERS, _LONGEST_ENTRY_PERIOD = 16, 32
_EXIT_MEMBERS, _LONGEST_EXIT_PERIOD = 64, 8


@kernel
def record(
    group_row: AnyArray,
    streams: AnyArray,
    history: AnyArray,
    rows: Ints,
    values: Floats,
    ts_ms: int,
    tick: int,
    stride: int,
    sees_every_tick: bool,
) -> bool:
    """Take a slice, whose streams are at `rows`. Returns whether the group's `is_counter` changed."""
    sample, changes = tick // stride, history[tick // stride % len(history)]
    if tick % stride == 0:
        changes.fill(0)
    _record_sample(group_row, streams, rows, values, sample, ts_ms, changes)
    return sees_every_tick and _record_tick(group_row, streams, rows, values, tick, ts_ms)


@subkernel
def _record_sample(
    group_row: AnyArray,
    streams: AnyArray,
    rows: Ints,
    values: Floats,
    sample: int,
    ts_ms: int,
    changes: AnyArray,
) -> None:
    """Write to `changes` how each stream has changed since its last sample, unless it has this one."""
    for i in range(len(values)):
        value, own = values[i], streams[rows[i]]
        if own["sample"] == sample or not abs(value) < np.inf:
            continue
        if sample - own["sample"] > LONGEST_GAP:
            own["sampled"] = own["level"] = np.nan
        level, rounding, elapsed_ms = value, 0.0, ts_ms - own["sampled_ms"]
        if group_row[0]["is_counter"]:
            level = rate(own["sampled"], value, elapsed_ms)
            rounding = rate(0.0, ROUNDING * value, elapsed_ms)
        if abs(level) < np.inf:
            change = level - own["level"]
            changes[rows[i]] = 0 if abs(change) <= rounding else _scaled_change(streams, rows[i], change)
            own["level"] = level
        own["sample"], own["sampled"], own["sampled_ms"] = sample, value, ts_ms


@subkernel
def _record_tick(
    group_row: AnyArray, streams: AnyArray, rows: Ints, values: Floats, tick: int, ts_ms: int
) -> bool:
    """Work out the signal of each stream of a slice, and count its kind of step and its gap.

    Returns whether the group has just turned out to be a counter, or to be none.
    """
    group, rose = group_row[0], False
    for i in range(len(values)):
        value, own = values[i], streams[rows[i]]
        if not abs(value) < np.inf:
            continue
        gap, previous = tick - own["tick"] - 1, np.nan
        if gap <= LONGEST_GAP:
            previous = own["value"]
            kind = step_kind(previous, value)
            group["gaps"][gap] += 1
            group["step_kinds"][kind] += 1
            rose |= kind == RISE
        if group["compare"] == VALUE:
            own["signal"] = value
        elif group["compare"] == RATE:
            own["signal"] = rate(previous, value, ts_ms - own["ts_ms"])
        else:
            own["signal"] = (value - previous) / (1.0 if group["compare"] == CHANGE else abs(previous))
        own["tick"], own["ts_ms"], own["value"] = tick, ts_ms, value

    group["rising_ticks"] += rose
    kinds, was_counter = group["step_kinds"], group["is_counter"] != 0
    is_counter = behaves_as_counter(
        group["counter_hint"], group["rising_ticks"], kinds[RISE], kinds[FALL], kinds[RESET], was_counter
    )
    group["is_counter"] = is_counter
    return bool(is_counter != was_counter)


@subkernel
def _scaled_change(streams: AnyArray, row: int, change: float) -> int:
    """The change as the history keeps it. Standing still leaves the usual step as it is."""
    own, size = streams[row], abs(change)
    if not 0 < size < np.inf:
        return 0
    if own["steps"] < 2 * _WARM_UP and size * _WILD_STEP < own["step"]:
        own["steps"], own["step"] = 0, 0.0
    if own["steps"] >= _WARM_UP:
        size = min(size, _MOST_STEP * own["step"])
    own["steps"] = min(own["steps"] + 1, _STEP_MEMORY)
    own["step"] += (size - own["step"]) / own["steps"]
    return int(np.rint(min(max(change / own["step"] * USUAL_STEP, -127.0), 127.0)))


@kernel
def assign_bands(group_row: AnyArray, streams: AnyArray, members: Ints, bounds: Ints, tick: int) -> Floats:
    """Judge the tick last recorded. Returns the rows REPORTED and PREPARED, with a column for each member.

    The rows in `streams` of cohort c are `members[bounds[c] : bounds[c + 1]]`.
    """
    values = np.empty((2, len(members)))
    for cohort in range(len(bounds) - 1):
        _judge_cohort(
            group_row, streams, members[bounds[cohort] : bounds[cohort + 1]], tick, values[PREPARED]
        )
    for i in range(len(members)):
        own = streams[members[i]]
        values[REPORTED, i] = own["value"] if own["tick"] == tick else np.nan
        values[PREPARED, i] = own["cohort"] * (ABOVE + 1) + own["band"] if own["band"] != SILENT else np.nan
    return values


@subkernel
def _judge_cohort(group_row: AnyArray, streams: AnyArray, members: Ints, tick: int, scratch: Floats) -> None:
    group, size, count = group_row[0], 0, 0
    for row in members:
        own = streams[row]
        size += own["age"] > 0
        if own["age"] and _has_signal(streams, row, tick):
            scratch[count] = (own["signal"] - own["baseline"]) / own["gain"]
            count += 1
    curve = median(scratch, count) if count else 0.0

    count = 0
    for row in members:
        own = streams[row]
        if own["age"] and _has_signal(streams, row, tick):
            scratch[count] = abs(own["signal"] - own["baseline"] - own["gain"] * curve) / own["noise"]
            count += 1
    # It follows the noise from one tick to the next.
    unrest = max(median(scratch, count) / _USUAL_MEDIAN, 1.0) if count else 1.0
    may_enter = tick % min(max(size // _ENTRY_MEMBERS, 1), _LONGEST_ENTRY_PERIOD) == 0
    may_exit = tick % min(max(size // _EXIT_MEMBERS, 1), _LONGEST_EXIT_PERIOD) == 0

    for row in members:
        own = streams[row]
        if not _has_signal(streams, row, tick):
            if tick - own["tick"] > group["hold"]:
                own["verdict"] = SILENT
        elif not own["age"]:
            _start_model(group_row, streams, row, curve)
        elif count >= 2:
            _judge_stream(group_row, streams, row, curve, unrest)
        if may_enter if own["verdict"] == WITHIN else may_exit:
            own["band"] = own["verdict"]
        own["baseline"] += own["gain"] * curve / group["memory"]


@subkernel
def _has_signal(streams: AnyArray, row: int, tick: int) -> bool:
    own = streams[row]
    return bool(own["tick"] == tick and own["steps"] > 0 and abs(own["signal"]) < np.inf)


@subkernel
def _step_of_signal(group_row: AnyArray, streams: AnyArray, row: int) -> float:
    own, is_relative = streams[row], group_row[0]["compare"] == RELATIVE_CHANGE
    return float(own["step"] / max(abs(own["level"]), own["step"]) if is_relative else own["step"])


@subkernel
def _start_model(group_row: AnyArray, streams: AnyArray, row: int, curve: float) -> None:
    own = streams[row]
    own["gain"] = own["noise"] = _step_of_signal(group_row, streams, row)
    own["baseline"], own["swing"] = own["signal"] - own["gain"] * curve, curve * curve
    own["age"], own["streak"], own["astray"] = 1, 0, 0
    own["verdict"] = own["tending"] = WITHIN


@subkernel
def _judge_stream(group_row: AnyArray, streams: AnyArray, row: int, curve: float, unrest: float) -> None:
    """Take as the verdict a band that the stream has been in for long enough, and learn from it."""
    group, own = group_row[0], streams[row]
    error = own["signal"] - own["baseline"] - own["gain"] * curve
    reach = group["alpha"] / 2 * own["noise"] * unrest
    limit = _RETURN * reach if own["astray"] else reach
    band = WITHIN if abs(error) <= limit or own["age"] < _WARM_UP else ABOVE if error > 0 else BELOW
    own["streak"] = min(own["streak"] + 1, _CONFIRMATION) if band == own["tending"] else 1
    own["tending"] = band
    if own["streak"] == _CONFIRMATION or group["compare"] >= CHANGE:  # a change lasts only one tick
        group["departures"] += own["verdict"] == WITHIN and band != WITHIN
        own["verdict"] = band
    group["judged"] += 1

    own["astray"] = own["astray"] + 1 if own["verdict"] in (ABOVE, BELOW) else 0
    if own["astray"] > _PATIENCE:
        own["age"] = 0
    elif not own["astray"] or group["compare"] >= CHANGE:
        _learn(group_row, streams, row, curve, min(max(error, -reach), reach))


@subkernel
def _learn(group_row: AnyArray, streams: AnyArray, row: int, curve: float, error: float) -> None:
    """One step of a running regression of the stream on the curve."""
    own, memory, step = streams[row], group_row[0]["memory"], _step_of_signal(group_row, streams, row)
    own["age"] = min(own["age"] + 1, max(memory, _WARM_UP))
    own["baseline"] += error / min(own["age"], memory)
    own["swing"] += (curve * curve - own["swing"]) / memory
    gain = own["gain"] + error * curve / (own["swing"] + 1) / memory
    own["gain"] = min(max(gain, step / _GAIN_RANGE), step * _GAIN_RANGE)
    noise = own["noise"] + (_DEVIATION * abs(error) - own["noise"]) / min(own["age"] + _WARM_UP, memory)
    own["noise"] = max(noise, _LEAST_NOISE * step)
