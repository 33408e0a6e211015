"""The names of streams and groups, from one field or several. Different fields never give the same name."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from msgspec import UNSET

from comove.errors import InputError
from comove.payloads.columns import Fault, is_uniform, kinds_of, to_text
from comove.payloads.labels import labels
from comove.payloads.paths import Path
from comove.payloads.rows import Rows
from comove.pipeline.readings import MAX_NAME_LENGTH, afford

_NO_LABELS = "-"
_TOO_LONG = f"is longer than {MAX_NAME_LENGTH} characters"


def name_parts(
    rows: Rows, paths: Sequence[Path], used: dict[Path, set[Any]], needed: bool = True
) -> list[list[str]]:
    """A column of text for each path. Wildcards in a row make one, without the keys that are `used`."""

    def texts(path: Path) -> list[str]:
        column = labels(rows.column(path), used[path]) if path.is_wild else rows.column(path)
        if not needed and not all(column):
            column = ["" if each is UNSET else each for each in column]
        return checked(column, f"`{path.text}`", rows.fault)

    parts = []
    for is_wild, run in groupby(paths, lambda path: path.is_wild):
        columns = list(map(texts, run))
        if is_wild and (len(columns) > 1 or not all(columns[0])):
            afford(len(rows), *columns)
            columns = [[",".join(filter(None, each)) or _NO_LABELS for each in zip(*columns, strict=True)]]
        parts += columns
    return parts


def escaped(part: list[str]) -> list[str]:
    """So that another part may follow after a slash."""
    if "/" in (whole := "".join(part)) or "\\" in whole:
        return [text.replace("\\", "\\\\").replace("/", "\\/") for text in part]
    return part


def joined(parts: list[list[str]], what: str, fault: Fault) -> list[str]:
    if len(parts) == 1:
        return parts[0]
    afford(len(parts[0]), *parts)
    names = list(map("/".join, zip(*map(escaped, parts[:-1]), parts[-1], strict=True)))
    if max(map(len, names), default=0) > MAX_NAME_LENGTH:
        return checked(names, f"the name of the {what}", fault)
    return names


def filled(streams: list[str], fault: Fault) -> list[str]:
    if not all(streams):
        for at, name in enumerate(streams):
            if not name:
                fault(at, "the name of the stream is empty")
    return streams


def checked(column: list[Any], what: str, fault: Fault) -> list[str]:
    """As text, with none too long."""
    unlike = column[:1] if is_uniform(column) and type(column[0]) is str else column
    if (kinds := kinds_of(unlike)) == {int}:
        column = unlike = list(map(str, column))
    if kinds in ({str}, {int}) and max(map(len, unlike)) <= MAX_NAME_LENGTH:
        return column
    texts = []
    for at, written in enumerate(column):
        try:
            if len(text := to_text(written)) > MAX_NAME_LENGTH:
                raise InputError(_TOO_LONG)
        except InputError as error:
            fault(at, f"{what} {error}")
            text = ""
        texts.append(text)
    return texts
