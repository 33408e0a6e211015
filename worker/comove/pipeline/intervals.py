"""Kernels that sort readings into intervals of time, and make a slice of each."""

import numpy as np

from comove.arrays import AnyArray, Bools, Floats, Indices, Ints
from comove.kernel import kernel
from comove.numbering import number_distinct


@kernel
def admit(rows: AnyArray, groups: AnyArray, latest: int) -> tuple[AnyArray, Bools]:
    """The rows that are neither late nor after `latest`, and which ones were refused."""
    admitted, refused = np.empty_like(rows), np.empty(len(rows), np.bool_)
    count = 0
    for i in range(len(rows)):
        refused[i] = not groups[rows[i]["group"]]["closed"] <= rows[i]["ts"] <= latest
        admitted[count] = rows[i]
        count += not refused[i]
    return admitted[:count], refused


@kernel
def append(rows: AnyArray, space: AnyArray, earliest: Ints) -> None:
    """Copy the rows into `space`, and lower each group's `earliest` to its earliest time."""
    for i in range(len(rows)):
        space[i] = rows[i]
        earliest[rows[i]["group"]] = min(earliest[rows[i]["group"]], rows[i]["ts"])


@kernel
def take_before(rows: AnyArray, bounds: Ints, earliest: Ints) -> AnyArray:
    """Take out the rows from before their group's bound. The rest move up, and lower `earliest`."""
    taken = np.empty_like(rows)
    count = 0
    for i in range(len(rows)):
        group = rows[i]["group"]
        if rows[i]["ts"] < bounds[group]:
            taken[count] = rows[i]
            count += 1
        else:
            earliest[group] = min(earliest[group], rows[i]["ts"])
            rows[i - count] = rows[i]
    return taken[:count]


@kernel
def by_interval(rows: AnyArray, groups: AnyArray) -> tuple[AnyArray, Ints]:
    """The rows with those of each group and interval together, and the bounds between those runs."""
    interval, count = _number_intervals(rows, groups)
    bounds = np.zeros(count + 2, np.int64)
    for number in interval:
        bounds[number + 2] += 1
    for number in range(count):
        bounds[number + 2] += bounds[number + 1]
    runs = np.empty_like(rows)
    for i in range(len(rows)):
        runs[bounds[interval[i] + 1]] = rows[i]
        bounds[interval[i] + 1] += 1
    return runs, bounds[:-1]


def gather(rows: AnyArray, runs: Ints) -> AnyArray:
    """The rows of these runs, each given by its two bounds."""
    lengths = runs[:, 1] - runs[:, 0]
    return rows.take(np.repeat(runs[:, 1] - np.cumsum(lengths), lengths) + np.arange(lengths.sum()))


@kernel
def to_slice(rows: AnyArray, values: Floats) -> int:
    """Fill in each stream's value from one interval's rows, and count the streams that have one."""
    times = np.empty(len(values), np.int64)
    values[:] = np.nan
    count = 0
    for i in range(len(rows)):
        stream, ts, value = rows[i]["stream"], rows[i]["ts"], rows[i]["value"]
        first = np.isnan(values[stream])
        if first or _replaces(ts, value, times[stream], values[stream]):
            times[stream], values[stream] = ts, value
        count += first
    return count


@kernel
def condense(rows: AnyArray, groups: AnyArray) -> AnyArray:
    """Only the rows that count: one for each stream and interval."""
    cell, _ = _number_intervals(rows, groups)
    keys = np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        keys[i] = np.int64(cell[i]) << 32 | rows[i]["stream"]
    kept = np.empty(len(number_distinct(keys, cell)), rows.dtype)
    count = 0
    for i in range(len(rows)):
        if cell[i] == count or _replaces(
            rows[i]["ts"], rows[i]["value"], kept[cell[i]]["ts"], kept[cell[i]]["value"]
        ):
            kept[cell[i]] = rows[i]
        count += cell[i] == count
    return kept


@kernel
def _replaces(ts: int, value: float, held_ts: int, held_value: float) -> bool:
    """Within a tick the latest reading counts, and of equal times the greatest value."""
    return ts > held_ts or (ts == held_ts and value > held_value)


@kernel
def _number_intervals(rows: AnyArray, groups: AnyArray) -> tuple[Indices, int]:
    """A number for each row's group and interval, and how many there are. Runs are numbered as one."""
    numbers = np.empty(len(rows), np.int32)
    starts, owners = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    runs, group, start, end = 0, -1, 0, 0
    for i in range(len(rows)):
        ts = rows[i]["ts"]
        if rows[i]["group"] != group or not start <= ts < end:
            group = rows[i]["group"]
            start = ts - ts % groups[group]["tick"]
            end = start + groups[group]["tick"]
            starts[runs], owners[runs] = start, group
            runs += 1
        numbers[i] = runs - 1
    of_run = np.empty(runs, np.int32)
    number_distinct(starts[:runs], of_run)
    for run in range(runs):
        owners[run] = owners[run] << 32 | of_run[run]
    count = len(number_distinct(owners[:runs], of_run))
    for i in range(len(rows)):
        numbers[i] = of_run[numbers[i]]
    return numbers, count
