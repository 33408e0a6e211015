"""CSV, with any usual separator and whatever stands above its header, as a table."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from statistics import median_low

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from comove.errors import InputError
from comove.files.layout import is_data
from comove.files.table import Block, Table

_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 100
_SAMPLE_CELLS = 100_000
_MOST_ARROW_COLUMNS = 1_000
_ROW_END = "\x1e"


def csv_table(first: str, rest: Iterator[str]) -> Table:
    """The text comes in pieces that end where a row does."""
    starts = [line[:2000] for line in first.split("\n", _SAMPLE_ROWS)[:_SAMPLE_ROWS]]
    separator = max(_SEPARATORS, key=lambda s: sum(map(is_data, chain(*_split(starts, s)))))
    rows = _first_rows(first, separator)
    line, header = _find_header(rows)
    sample = [row + [""] * (len(header) - len(row)) for at, row in rows if at > line]
    body = chain(first.split("\n", line)[line:], rest)
    blocks = _blocks(body, line + 1, separator, len(header))
    return Table(header, line, sample, blocks, likely_decimal="point" if separator == "," else None)


def _split(lines: Sequence[str], separator: str) -> Iterator[list[str]]:
    return ([cell.strip(' "') for cell in line.split(separator)] for line in lines)


def _first_rows(text: str, separator: str) -> list[tuple[int, list[str]]]:
    """The first rows that are not blank, without their empty ends, each with its last line."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows: list[tuple[int, list[str]]] = []
    try:
        for row in reader:
            cells = list(map(str.strip, row))
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append((reader.line_num, cells))
            if len(rows) >= _SAMPLE_ROWS or (len(rows) * len(cells) > _SAMPLE_CELLS and is_data(cells[0])):
                break
    except csv.Error:
        raise InputError(f"after line {rows[-1][0] if rows else 0}: a quote is never closed") from None
    return rows


def _find_header(rows: list[tuple[int, list[str]]]) -> tuple[int, list[str]]:
    """The first row that is as wide as most and has data under it. A title has not both."""
    width = max(2, median_low(len(row) for _, row in rows[len(rows) // 2 :]) if rows else 0)
    wide = [(line, row) for line, row in rows if len(row) >= width]
    if not wide:
        raise InputError("expected columns with commas, semicolons, tabs or bars between them, or JSON Lines")
    over_data = (above for above, (_, row) in pairwise(rows) if above in wide and any(map(is_data, row)))
    return next(over_data, wide[0])


def _blocks(pieces: Iterator[str], line: int, separator: str, width: int) -> Iterator[Block]:
    for piece in filter(None, pieces):
        data = piece.encode()
        block = _by_columns(data, line, separator, width) or _by_cells(data, line, separator, width)
        if len(block.lines):
            yield block
        line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def _by_columns(data: bytes, line: int, separator: str, width: int) -> Block | None:
    """The quick way, for rows that are all full and not very long."""
    if width > _MOST_ARROW_COLUMNS:
        return None
    try:
        table = _parse(data, separator, width)
    except pa.ArrowInvalid:
        return None
    if all(column.null_count for column in table.columns) or (b'"' in data and data.count(b'"') % 2):
        return None
    return Block(
        line + np.arange(len(table)),
        lambda columns: pa.concat_arrays([chunk for column in columns for chunk in table[column].chunks]),
    )


def _by_cells(data: bytes, line: int, separator: str, width: int) -> Block:
    """Parse the cells as one column, so that rows may be blank, uneven or very long.

    Arrow pays for each column of each block, which at 300,000 columns is a hundred times the parsing.
    """
    row_end = f"\n{_ROW_END}\n"
    stacked = data.replace(b"\n", row_end.encode()).replace(separator.encode(), b"\n")
    cells = _parse(stacked, separator, 1)[0].combine_chunks()
    ends = pc.indices_nonzero(pc.equal(cells, _ROW_END)).to_numpy().astype(np.int64)
    if cells[-1].as_py() != _ROW_END:
        raise InputError(f"line {line + len(ends)}: a quote is never closed")
    if b'"' in data:  # undo the stacking inside quotes
        cells = pc.replace_substring(pc.replace_substring(cells, row_end, _ROW_END), "\n", separator)
        cells = pc.replace_substring(cells, _ROW_END, "\n")

    starts = np.append(0, ends[:-1] + 1)
    filled = pc.invert(pc.ascii_is_space(cells)).fill_null(False).to_numpy(zero_copy_only=False)
    filled[ends] = False
    lengths = np.maximum.reduceat(np.where(filled, np.arange(1, len(cells) + 1), 0), starts) - starts
    if lengths[row := int((lengths > width).argmax())] > width:
        problem = f"{lengths[row]} cells under a header of {width}"
        raise InputError(
            f"line {line + row}: {problem}: name every column, and quote cells with {separator!r}"
        )
    rows = np.flatnonzero(lengths > 0)

    def pick(columns: Sequence[int]) -> pa.Array:
        at = np.add.outer(columns, starts[rows])
        return cells.take(pa.array(at.ravel(), mask=(at >= ends[rows]).ravel()))

    return Block(line + rows, pick)


def _parse(data: bytes, separator: str, width: int) -> pa.Table:
    names = list(map(str, range(width)))
    return arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(column_names=names),
        arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=b'"' in data, ignore_empty_lines=False
        ),
        arrow_csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
