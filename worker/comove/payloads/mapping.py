"""Documents of any format to readings, by a layout. A bad reading costs only itself."""

from collections.abc import Callable
from typing import Any

import numpy as np

from comove.arrays import Indices, Ints
from comove.payloads.cells import Cells, cells_of
from comove.payloads.columns import Fault, distinct, to_readings, to_times
from comove.payloads.layout import Layout
from comove.payloads.naming import checked, escaped, filled, joined, name_parts
from comove.payloads.records import Payloads, Records, record_time
from comove.payloads.rows import Rows, take
from comove.pipeline.readings import DEFAULT_GROUP, MAX_NAME_LENGTH, Decoded, afford


class Mapping:
    def __init__(
        self,
        layout: Layout,
        parse: Callable[[Payloads, Records], list[Any]],
        parse_keys: Callable[[Records], list[Any]],
    ) -> None:
        self._layout, self._parse, self._parse_keys = layout, parse, parse_keys

    def decode(self, payloads: Payloads, records: Records = ()) -> Decoded:
        rows = Rows(self._parse(payloads, records), records, self._parse_keys)
        self._select(rows)
        cells = cells_of(rows, self._layout)
        keep = np.isfinite(cells.value)

        def drop(cell: int, problem: str) -> None:
            if keep[cell]:
                keep[cell] = False
                rows.complain(cells.row[cell], problem)

        streams = self._streams(rows, cells, drop)
        groups, group_of = self._groups(rows, cells, drop)
        ts = self._times(rows, records)[cells.row]
        keep &= ~rows.is_bad[cells.row]
        readings = to_readings(groups, group_of, streams, ts, cells.value, keep)
        afford(len(readings), readings.streams, readings.groups)
        message = rows.message[cells.row]

        accounted = np.bincount(message, minlength=len(payloads)) > 0
        accounted[list(rows.problems)] = True
        rest = [payloads[at] for at in np.flatnonzero(~accounted).tolist()]
        tombstones = rest.count(None)
        return Decoded(readings, message[keep], rows.problems, tombstones, len(rest) - tombstones)

    def _select(self, rows: Rows) -> None:
        """Go into the arrays, and drop the rows that the filter does not want as early as it can tell."""
        layout = self._layout
        for level in range(len(layout.arrays) + 1):
            if level:
                rows.expand(layout.arrays[level - 1])
            for condition in layout.conditions:
                if len(condition.path.arrays) == level:
                    rows.keep(condition.holds(rows.column(condition.path)))

    def _streams(self, rows: Rows, cells: Cells, drop: Fault) -> list[str]:
        layout = self._layout
        parts = name_parts(rows, layout.stream, layout.used)
        if layout.field_names_stream:
            fields = checked(take(cells.fields, cells.field.tolist()), "the name of a field", drop)
            parts = [*(take(part, cells.row.tolist()) for part in parts), fields]
            return filled(joined(parts, "stream", drop), drop)
        names = filled(joined(parts, "stream", rows.fault), rows.fault)
        return take(names, cells.row.tolist()) if layout.has_fields else names

    def _groups(self, rows: Rows, cells: Cells, drop: Fault) -> tuple[list[str], Indices]:
        layout = self._layout
        parts = name_parts(rows, layout.group, layout.used, layout.needs_group) or [[""] * len(rows)]
        if not layout.has_fields or layout.field_names_stream:
            names, of_row = distinct(joined(parts, "group", rows.fault))
            return [name or DEFAULT_GROUP for name in names], of_row[cells.row]

        parts[-1] = escaped(parts[-1])
        prefixes, of_row = distinct(joined(parts, "group", rows.fault))
        width = np.int64(len(cells.fields))
        pairs, of_cell = np.unique(of_row[cells.row] * width + cells.field, return_inverse=True)
        before = take(prefixes, (pairs // width).tolist())
        after = take(cells.fields, (pairs % width).tolist())
        afford(len(pairs), before, after)
        names = [
            f"{prefix}/{field}" if prefix else field for prefix, field in zip(before, after, strict=True)
        ]
        is_wrong = np.array([not 0 < len(name) <= MAX_NAME_LENGTH for name in names], np.bool_)
        for cell in np.flatnonzero(is_wrong[of_cell]).tolist():
            drop(cell, f"the name of a group has 1 to {MAX_NAME_LENGTH} characters")
        return names, of_cell.astype(np.int32)

    def _times(self, rows: Rows, records: Records) -> Ints:
        path = self._layout.time
        stamps = rows.column(path)

        def otherwise(row: int) -> int | None:
            return None if self._layout.needs_time else record_time(records, rows.message[row])

        return to_times(stamps, otherwise, lambda row, problem: rows.fault(row, f"`{path.text}`: {problem}"))
