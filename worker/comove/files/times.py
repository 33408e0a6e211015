"""Cells to epoch nanoseconds."""

from bisect import bisect_left

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from comove.arrays import Floats, Indices, Ints
from comove.durations import MILLISECOND
from comove.errors import InputError
from comove.files import dates
from comove.files.options import FileOptions
from comove.files.table import CellError, reject, try_cast
from comove.files.zones import Zone
from comove.pipeline.times import EARLIEST, LATEST, epoch_unit, to_nanoseconds

_SPREADSHEET_1970, _SPREADSHEET_2100 = 25_569, 73_051


class Times:
    """Reads the times of one file. Its first block settles how they are spelled."""

    def __init__(self, options: FileOptions, *, may_be_years: bool) -> None:
        self._spelling: str | None = options.dates
        self._may_be_years = may_be_years
        self._zone = Zone(options.timezone)

    def read(self, cells: pa.Array, stream: Indices, names: list[str]) -> Ints:
        """Cell `i` is a time of the stream `names[stream[i]]`."""
        if cells.null_count:
            raise CellError(pc.index(cells.is_null(), True).as_py(), "no time: fill it in, or delete the row")
        runs = pc.run_end_encode(cells)
        ends = runs.run_ends.to_numpy()
        lengths = np.diff(ends, prepend=0)
        try:
            ts, zoneless = self._parse(runs.values)
        except CellError as error:
            raise CellError(ends[error.at] - lengths[error.at], str(error)) from None
        ts = np.repeat(ts, lengths)
        return self._zone.to_utc(ts, stream, names) if zoneless else ts

    def _parse(self, cells: pa.Array) -> tuple[Ints, bool]:
        """The times, and whether they lack a zone."""
        if pa.types.is_timestamp(cells.type) and (parsed := _from_iso(cells, cells.type.tz)):
            return parsed
        cells = pc.utf8_trim_whitespace(cells.cast(pa.string()))
        numbers = try_cast(pc.replace_substring(cells, ",", "."), pa.float64())
        if numbers is not None:
            self._spelling = self._spelling or self._find_number_spelling(cells, numbers.to_numpy())
            if self._spelling == "spreadsheet":
                outside = pc.invert(pc.less(pc.abs(numbers), _SPREADSHEET_2100))
                reject(outside, cells, "is no spreadsheet date: check --dates")
                milliseconds = np.rint((numbers.to_numpy() - _SPREADSHEET_1970) * 86_400_000)
                return milliseconds.astype(np.int64) * MILLISECOND, True
            if self._spelling == "epoch" or not self._is_calendar(cells):
                return _from_epoch(cells), False
        return _from_iso(cells, "UTC") or _from_iso(cells, None) or self._from_spelled(cells)

    def _find_number_spelling(self, cells: pa.Array, numbers: Floats) -> str:
        if ((numbers >= _SPREADSHEET_1970) & (numbers < _SPREADSHEET_2100)).all():
            problem = (
                "may count days, as spreadsheets do, or seconds: pass --dates spreadsheet or --dates epoch"
            )
            raise CellError(0, f"{cells[0].as_py()!r} {problem}")
        return "calendar" if self._is_calendar(cells) else "epoch"

    def _is_calendar(self, cells: pa.Array) -> bool:
        """Whether these numbers are dates such as 20240131, or years."""
        pattern = dates.COMPACT.pattern + (r"|(1[7-9]|2[0-2])\d\d" if self._may_be_years else "")
        return (
            self._spelling == "calendar" or pc.all(pc.match_substring_regex(cells, f"^({pattern})$")).as_py()
        )

    def _from_spelled(self, cells: pa.Array) -> tuple[Ints, bool]:
        distinct = cells.dictionary_encode()
        texts = distinct.dictionary.to_pylist()
        if self._spelling not in ("day-first", "month-first"):
            self._spelling = _find_order(texts, cells) or self._spelling
        iso = pa.array([dates.to_iso(text, self._spelling) for text in texts]).take(distinct.indices)
        if parsed := _from_iso(iso, "UTC") or _from_iso(iso, None):
            return parsed
        if self._spelling == "epoch" or (texts[0].replace(".", "").isdigit() and iso[0] == cells[0]):
            text = pc.match_substring_regex(cells, r"[^\d.]|^$")
            reject(text, cells, "is not an epoch number, as the times before it are")
        raise _first_unreadable(iso, cells)


def _find_order(texts: list[str], cells: pa.Array) -> str | None:
    doubtful = None
    for text in texts:
        orders = dates.possible_orders(text)
        if len(orders) == 1:
            return orders.pop()
        doubtful = doubtful or (text if orders else None)
    problem = "may have the day or the month first: pass --dates day-first or --dates month-first"
    reject(pc.equal(cells, pa.scalar(doubtful, pa.string())), cells, problem)
    return None


def _from_iso(cells: pa.Array, zone: str | None) -> tuple[Ints, bool] | None:
    if (stamps := try_cast(cells, pa.timestamp("ns", zone))) is None:
        return None
    ts = stamps.cast(pa.int64()).to_numpy()
    reject((ts < EARLIEST) | (ts > LATEST), cells, "is outside the years 1700 to 2250")
    return ts, zone is None


def _from_epoch(cells: pa.Array) -> Ints:
    whole = try_cast(cells, pa.int64())
    if whole is not None and (unit := epoch_unit(stamps := whole.to_numpy())):
        return np.asarray(stamps * unit)
    ts = np.empty(len(cells), np.int64)
    for at, text in enumerate(cells.to_pylist()):
        if "e+" in text.lower() and len(text) < 13:
            raise CellError(at, f"the time {text!r} has lost its last digits: export it in full")
        try:
            ts[at] = to_nanoseconds(float(text) if "e+" in text.lower() else text.replace(",", "."))
        except (InputError, ValueError) as error:
            raise CellError(at, str(error)) from None
    return ts


def _first_unreadable(iso: pa.Array, cells: pa.Array) -> CellError:
    kind = pa.timestamp("ns", "UTC" if _from_iso(iso[:1], "UTC") else None)
    at = bisect_left(range(len(iso)), True, key=lambda row: try_cast(iso[: row + 1], kind) is None)
    text = f"{cells[at].as_py()!r:.60}"
    if _from_iso(iso[at : at + 1], None if kind.tz else "UTC"):
        return CellError(at, f"{text} and the time before it must both have a zone, or neither")
    way_out = "delete the row, or see --dates" if at else "or see --time-column and --dates"
    return CellError(at, f"{text} is not a time: write it as 2024-01-31T23:59:00, {way_out}")
