"""Preparation: what becomes of reported values before they are compared.

The settings apply in this order: `compare`, `scale`, `only_above` and `only_below`, `min_move`, `hold`.
Every array has an entry for each stream, and NaN means that the stream has no value.
"""

import math
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from comove.arrays import Floats, Indices
from comove.clusters.columns import move_columns
from comove.jit import kernel, subkernel

if TYPE_CHECKING:
    from comove.config.schema import ClusterConfig

_DECIMALS = 9  # kept of a quotient
_ROUNDING = 2.0**-50  # covers the rounding of two values, of alpha and of their sum
_DIGITS = 14  # kept of a difference, counted from the first digit of the larger operand
_EXACT_POWERS = 22  # the last power of ten that a double holds exactly
_MOST_POWER = 308
_POWERS = np.array([float(f"1e{exponent}") for exponent in range(-_MOST_POWER, _MOST_POWER + 1)])
_LOG10_2 = math.log10(2)

# What preparation remembers has a column for each stream. It begins with two pairs of rows, each a value and
# its tick: the last reported value, and the last result. Then come four tables for `_roll`: the sums of
# squares and the counts for `scale`, and the lowest and highest values for `min_move`.
_PAIR_ROWS = 4
_SUM, _LOWEST, _HIGHEST = range(3)


class Steps(NamedTuple):
    """The settings of preparation, as numbers."""

    changes: bool
    relative: bool
    scale: int  # 0 for none
    above: float  # infinite for none, as is `below`
    below: float
    move_ticks: int  # over which `min_move` is measured; 0 for none
    min_move: float
    hold: int

    @classmethod
    def of(cls, config: "ClusterConfig") -> Self:
        return cls(
            changes=config.compare != "value",
            relative=config.compare == "relative_change",
            scale=config.scale or 0,
            above=-math.inf if config.only_above is None else float(config.only_above),
            below=math.inf if config.only_below is None else float(config.only_below),
            move_ticks=0 if config.min_move is None else config.min_ticks,
            min_move=float(config.min_move or 0),
            hold=config.hold,
        )

    def no_memory(self) -> Floats:
        """What is remembered of a stream that has never reported, as one column."""
        memory = np.empty((_PAIR_ROWS + 2 * _table_rows(self.scale) + 2 * _table_rows(self.move_ticks), 1))
        forget(self, memory)
        return memory


def ticks_remembered(config: "ClusterConfig") -> int:
    """How many of the latest slices decide the prepared values of the last `min_ticks` ticks."""
    for_result = (config.scale or 0) + (config.hold + 1) * (config.compare != "value")
    for_move = config.min_ticks * (config.min_move is not None)
    return config.min_ticks + config.hold + max(for_result, for_move)


class Preparation:
    """Preparation by itself, for those who want to see the values that are clustered."""

    def __init__(self, config: "ClusterConfig") -> None:
        self._steps = Steps.of(config)
        self._memory = self._steps.no_memory()[:, :0]

    def move(self, moved: Indices) -> None:
        """Follow a change of columns. `moved` has each new column's old one, or ABSENT for a new stream."""
        self._memory = move_columns(self._memory, moved, self._steps.no_memory())

    def prepare(self, reported: Floats, tick: int) -> Floats:
        """Return the prepared values of this tick. Call it once for each tick, in order."""
        return _prepared(self._steps, self._memory, np.require(reported, np.float64, ["C", "W"]), tick)


@kernel
def _prepared(steps: Steps, memory: Floats, reported: Floats, tick: int) -> Floats:
    result = np.empty(len(reported))
    prepare(steps, memory, reported, tick, result, np.empty(len(reported)), np.empty(len(reported)))
    return result


@subkernel
def changes_values(steps: Steps) -> bool:
    """If not, `prepare` need not be called."""
    filters = steps.above > -math.inf or steps.below < math.inf
    return bool(steps.changes or steps.scale or filters or steps.move_ticks or steps.hold)


@kernel
def forget(steps: Steps, memory: Floats) -> None:
    """Set `memory` as if no stream had ever reported."""
    for row in range(len(memory)):
        is_sum = _PAIR_ROWS <= row < _PAIR_ROWS + 2 * _table_rows(steps.scale)
        for column in range(memory.shape[1]):
            memory[row, column] = 0.0 if is_sum else np.nan


@subkernel
def prepare(
    steps: Steps, memory: Floats, reported: Floats, tick: int, result: Floats, one: Floats, other: Floats
) -> None:
    """Fill `result`, and bring `memory` up to date. `one` and `other` are scratch space."""
    streams, scale_rows, move_rows = len(reported), _table_rows(steps.scale), _table_rows(steps.move_ticks)
    scale_tables, move_tables = memory[_PAIR_ROWS:], memory[_PAIR_ROWS + 2 * scale_rows :]
    for i in range(streams):
        result[i] = reported[i]
    if steps.changes:
        _recall(memory[0], memory[1], reported, reported, tick, steps.hold + 1, one)
        for i in range(streams):
            value, previous = reported[i], one[i]
            result[i] = (
                _rounded((value - previous) / abs(previous)) if steps.relative else subtract(value, previous)
            )
    if steps.scale:
        for i in range(streams):
            present = not np.isnan(result[i])
            one[i], other[i] = result[i] * result[i] if present else 0.0, present
        _roll(_SUM, scale_tables[:scale_rows], one, tick)
        _roll(_SUM, scale_tables[scale_rows : 2 * scale_rows], other, tick)
        for i in range(streams):
            scaled = _rounded(result[i] / np.sqrt(one[i] / other[i]))
            result[i] = scaled if 2 * other[i] >= steps.scale else np.nan
    for i in range(streams):
        result[i] = result[i] if steps.above < reported[i] < steps.below else np.nan
    if steps.move_ticks:
        for i in range(streams):
            one[i] = other[i] = reported[i]
        _roll(_LOWEST, move_tables[:move_rows], one, tick)
        _roll(_HIGHEST, move_tables[move_rows:], other, tick)
        for i in range(streams):
            result[i] = result[i] if other[i] > highest_within(one[i], steps.min_move) else np.nan
    if steps.hold:
        _recall(memory[2], memory[3], result, reported, tick, steps.hold, one)
        for i in range(streams):
            result[i] = one[i] if np.isnan(reported[i]) else result[i]


@subkernel
def _recall(
    last: Floats, last_tick: Floats, values: Floats, reported: Floats, tick: int, ticks: int, known: Floats
) -> None:
    """Put in `known` each stream's `last` value if it is at most `ticks` old. Then remember `values`."""
    for i in range(len(values)):
        known[i] = last[i] if tick - last_tick[i] <= ticks else np.nan
        if not np.isnan(reported[i]):
            last[i], last_tick[i] = values[i], tick


@kernel
def _table_rows(ticks: int) -> int:
    return ticks + 2 if ticks else 0


@subkernel
def _roll(how: int, table: Floats, values: Floats, tick: int) -> None:
    """Replace `values` by each stream's sum, lowest or highest value over the table's last ticks.

    Time is cut into blocks of that length, so a span is the end of one block and the beginning of the next.
    A tick then costs the same at any length, and nothing is subtracted, which would let errors build up. The
    table has this block's values up to the present tick, and after it the last block's totals from each tick
    on. Then comes a row that stays empty, and last this block's total so far.
    """
    ticks = len(table) - 2
    at, total = tick % ticks, table[ticks + 1]
    if at == 0:
        for row in range(ticks - 2, 0, -1):
            _combine(how, table[row], table[row + 1], table[row])
        for i in range(len(values)):
            total[i] = table[ticks, i]
    for i in range(len(values)):
        table[at, i] = values[i]
    _combine(how, total, values, total)
    _combine(how, table[at + 1], total, values)


@subkernel
def _combine(how: int, a: Floats, b: Floats, out: Floats) -> None:
    if how == _SUM:
        for i in range(len(out)):
            out[i] = a[i] + b[i]
    else:
        for i in range(len(out)):
            out[i] = np.fmin(a[i], b[i]) if how == _LOWEST else np.fmax(a[i], b[i])


@subkernel
def _rounded(value: float) -> float:
    """To nine decimals. What is not finite, as after dividing by 0, is missing."""
    rounded: float = np.rint(value * 10.0**_DECIMALS) / 10.0**_DECIMALS
    return rounded if abs(rounded) < np.inf else np.nan


@kernel
def highest_within(value: float, alpha: float) -> float:
    """The highest double that counts as within `alpha` of `value`. It never falls as `value` rises."""
    if alpha == 0:
        return value
    top = value + alpha
    return top * (1 + _ROUNDING if top > 0 else 1 - _ROUNDING) + alpha * _ROUNDING


@kernel
def subtract(a: float, b: float) -> float:
    """`a - b`, such that differences which are equal as decimals are equal as doubles."""
    larger = max(abs(a), abs(b))
    if not (1e-290 < larger < math.inf and math.isfinite(a - b)):
        return a - b
    magnitude = math.floor(math.frexp(larger)[1] * _LOG10_2)  # that of `larger`, or one more
    places = _DIGITS - 1 - magnitude + (larger < _power(magnitude))
    digits = np.int64(np.rint((a - b) * _power(places)))
    while not 0 <= places <= _EXACT_POWERS and digits != 0 and digits % 10 == 0:
        digits //= 10
        places -= 1
    return float(digits / _power(places) if places >= 0 else digits * _power(-places))


@kernel
def _power(exponent: int) -> float:
    return float(_POWERS[exponent + _MOST_POWER])
