"""Which columns of a table hold the times, the names and the values."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from comove.errors import InputError
from comove.files import dates
from comove.files.numbers import MISSING
from comove.files.options import FileOptions
from comove.files.table import Table

# For each role, the names that settle it and then those that suggest it.
_NAMES = {
    "time": (
        "ts|timestamp",
        "t|(event|date|unix)?time(utc)?|date|datum|zeit|epoch|day|month|year|period|tick",
    ),
    "stream": (
        "stream(id|name)?",
        "(series|sensor|device|host|metric|symbol|ticker|tag|station|meter|machine|instance|channel|item"
        "|entity|variable|unique)(id|name)?|name|id|key",
    ),
    "value": ("value", "values|val|reading|measurement|obsvalue|wert"),
    "group": ("group", "group(id|name)"),
}
_MOST_LONG_COLUMNS = 20  # in a wider table, KEY or HOST is one more stream
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d[\d.,'\N{RIGHT SINGLE QUOTATION MARK}\s]*([eE][-+]?\d+)?")


class Layout(NamedTuple):
    time: list[int]  # one column, or a date and a time of day; none if the header holds the times
    stream: list[int]  # none if the header names the streams
    group: list[int]
    values: Sequence[int]
    unused: Sequence[int] = ()  # columns that must not be all that tells two readings apart


def is_data(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or dates.is_date(cell) or dates.COMPACT.fullmatch(cell))


def find_layout(table: Table, options: FileOptions) -> Layout:
    columns = _Columns(table, options)
    if options.layout == "rows" or (not options.layout and columns.header_holds_times()):
        return columns.as_rows()
    time = columns.take_time()
    if options.layout == "long" or (not options.layout and columns.look_long()):
        return columns.as_long(time)
    return columns.as_wide(time)


class _Columns:
    """The columns of a table. Each is free until a role takes it."""

    def __init__(self, table: Table, options: FileOptions) -> None:
        self._header, self._sample, self._options = table.header, table.sample, options
        self._free = dict.fromkeys(range(len(table.header)))
        self._take(self._named("ignore-columns", options.ignore_columns))
        self._given = {
            role: self._take(self._named(f"{role}-column", getattr(options, f"{role}_column")))
            for role in _NAMES
        }

    def header_holds_times(self) -> bool:
        names = [name for column in self._free if (name := self._header[column])]
        if (
            self._given["time"]
            or not names
            or not is_data(names[-1])
            or (is_data(names[0]) and self._header[0])
        ):
            return False
        if self._like("time") or any(map(self._holds_dates, self._first())):
            return False
        return bool(self._given["stream"] or self._like("stream") or self._text() or dates.is_date(names[-1]))

    def look_long(self) -> bool:
        if self._given["stream"] or self._given["value"]:
            return True
        if len(self._free) > _MOST_LONG_COLUMNS:
            return any(map(self._holds_text, self._like("stream")))
        return bool(self._like("stream") or (self._text() and self._like("value"))) or (
            len(self._free) == 2 and self._text() == self._first()[:1]
        )

    def take_time(self) -> list[int]:
        time = self._given["time"]
        if not time:
            dated = [column for column in self._first() if self._holds_dates(column)]
            named = [column for column in self._like("time") if not self._holds_clock(column)]
            time = self._take(
                self._one("time", [c for c in named if c in dated][:1] or self._timed(named, dated))
            )
        if is_data(name := self._header[time[0]]):
            raise InputError(f"{name!r} is no column name: add a header with a name for every column")
        return time + self._take([c for c in self._first() if len(time) == 1 and self._holds_clock(c)][:1])

    def _timed(self, named: list[int], dated: list[int]) -> list[int]:
        settled = self._like("time", surely=True)
        return settled or dated[:1] or named or [c for c in self._first()[:1] if not self._holds_text(c)]

    def as_long(self, time: list[int]) -> Layout:
        group = self._role("group", [], needed=False)
        stream = self._role("stream", self._text())
        value = self._role("value", [c for c in self._free if self._header[c] and not self._holds_text(c)])
        return Layout(
            time, stream, group, self._one("value", value), [] if self._given["stream"] else self._first()
        )

    def as_wide(self, time: list[int]) -> Layout:
        row_numbers = [0] if time[0] > 0 and self._header[0] in ("", "Unnamed: 0") else []
        self._take(row_numbers + [column for column in self._first() if self._holds_dates(column)])
        if text := self._text():
            problem = f"column {self._list(text[:1])} holds text, such as {self._cells(text[0])[0]!r:.60}"
            raise InputError(f"{problem}: pass --stream-column if it names streams, or else --ignore-columns")
        counts = Counter(self._header[column] for column in self._free)
        if twice := [name for name, count in counts.items() if count > 1 and name]:
            raise InputError(f"two columns are named {twice[0]!r:.60}: rename one")
        if self._given["group"] or not counts:
            raise InputError(f"no column names the streams or holds values; they are {self._list()}")
        return Layout(time, [], [], list(self._free))

    def as_rows(self) -> Layout:
        group = self._role("group", [], needed=False)
        start = next((column for column in self._free if is_data(self._header[column])), len(self._header))
        labels = [column for column in self._free if column < start]
        stream = self._given["stream"] or self._like("stream", surely=True) or self._text()[:1] or labels[:1]
        if not stream or start == len(self._header):
            raise InputError(f"--layout rows needs a column of names and then times, not {self._list()}")
        return Layout([], stream, group, [column for column in self._free if column >= start])

    def _role(self, role: str, otherwise: list[int], *, needed: bool = True) -> list[int]:
        found = self._like(role, surely=True) or self._like(role) or otherwise
        return self._given[role] or self._take(self._one(role, found) if found or needed else [])

    def _one(self, role: str, found: list[int]) -> list[int]:
        if len(found) != 1:
            raise InputError(
                f"which column is the {role}? Pass --{role}-column with one of {self._list(found)}"
            )
        return found

    def _named(self, flag: str, names: str | None) -> list[int]:
        if not names:
            return []
        found = []
        for name in [names] if names in self._header else map(str.strip, names.split(",")):
            same = [c for c in self._free if self._header[c] == name]
            same = same or [c for c in self._free if self._header[c].casefold() == name.casefold()]
            if not same or (len(same) > 1 and flag != "ignore-columns"):
                raise InputError(
                    f"--{flag}: {len(same) or 'no'} columns are named {name!r} among {self._list()}"
                )
            found += same
        return found

    def _like(self, role: str, *, surely: bool = False) -> list[int]:
        pattern = _NAMES[role][0] if surely else "|".join(_NAMES[role])
        plain = {c: re.sub(r"[\W_]", "", self._header[c].casefold()) for c in self._first()}
        return [column for column, name in plain.items() if re.fullmatch(pattern, name)]

    def _take(self, columns: list[int]) -> list[int]:
        for column in columns:
            self._free.pop(column, None)
        return columns

    def _first(self) -> list[int]:
        """The free columns that may have a role: those at either end."""
        free = list(self._free)
        return free[:_MOST_LONG_COLUMNS] + free[_MOST_LONG_COLUMNS:][-1:]

    def _text(self) -> list[int]:
        return [column for column in self._first() if self._holds_text(column)]

    def _cells(self, column: int) -> list[str]:
        return [row[column] for row in self._sample if row[column].lower() not in MISSING]

    def _holds_text(self, column: int) -> bool:
        return any(not is_data(cell) for cell in self._cells(column)[:1])

    def _holds_dates(self, column: int) -> bool:
        return any(map(dates.is_date, self._cells(column)[:1]))

    def _holds_clock(self, column: int) -> bool:
        return any(map(dates.CLOCK.fullmatch, self._cells(column)[:1]))

    def _list(self, columns: Sequence[int] = ()) -> str:
        names = [self._header[column] for column in columns] or self._header
        return ", ".join(f"{name!r:.40}" for name in names[:12]) + (", ..." if len(names) > 12 else "")
