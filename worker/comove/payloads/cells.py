"""The values in a table of rows."""

from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec import UNSET

from comove.arrays import Bools, Floats, Indices, Ints
from comove.payloads.columns import distinct, kinds_of, to_values
from comove.payloads.layout import Layout
from comove.payloads.paths import Path
from comove.payloads.rows import Rows
from comove.pipeline.readings import afford


class Cells(NamedTuple):
    """Row after row."""

    row: Ints
    fields: list[str]
    field: Indices  # a position in `fields`
    value: Floats


def cells_of(rows: Rows, layout: Layout) -> Cells:
    """The rows that have no place for a value are dropped."""
    return _wild_cells(rows, layout) if layout.values[0].is_wild else _named_cells(rows, layout)


def _named_cells(rows: Rows, layout: Layout) -> Cells:
    paths = layout.values
    afford(len(rows) * len(paths))
    is_absent = np.zeros((len(rows), len(paths)), np.bool_)

    def values(number: int, path: Path) -> Floats:
        def fault(row: int, problem: str) -> None:
            if column[row] is UNSET:
                is_absent[row, number] = True
            else:
                rows.complain(row, f"`{path.text}`: {problem}")

        return to_values(column := rows.column(path), fault)

    table = np.column_stack([values(*each) for each in enumerate(paths)])
    if is_absent.any():
        is_empty = np.asarray(is_absent.all(axis=1))
        table = table[~is_empty]
        _drop_empty(rows, layout, is_empty)
    fields = [str(path.keys[-1]) if path.keys else path.text for path in paths]
    if len(set(fields)) < len(fields):
        fields = [path.text for path in paths]
    row = np.arange(len(rows)).repeat(len(paths))
    return Cells(row, fields, np.tile(np.arange(len(paths), dtype=np.int32), len(rows)), table.ravel())


def _wild_cells(rows: Rows, layout: Layout) -> Cells:
    """What is no number is no value."""
    (path,) = layout.values
    objects = rows.column(path)
    if kinds_of(objects) != {dict}:
        _drop_empty(rows, layout, np.array([type(each) is not dict for each in objects], np.bool_))
        objects = rows.column(path)
    counts = list(map(len, objects))
    afford(sum(counts))
    names, field = distinct(list(chain.from_iterable(objects)))
    values = to_values(list(chain.from_iterable(map(dict.values, objects))), lambda *_: None)
    row, used = np.arange(len(rows)).repeat(counts), layout.used[path]
    is_value = np.array([name not in used for name in names], np.bool_)[field]
    return Cells(row[is_value], list(map(str, names)), field[is_value], values[is_value])


def _drop_empty(rows: Rows, layout: Layout, is_empty: Bools) -> None:
    if layout.needs_value:
        wanted = " or ".join(f"`{path.text}`" for path in layout.values)
        for row in np.flatnonzero(is_empty).tolist():
            rows.complain(row, f"there is no {wanted}")
    rows.keep(~is_empty)
