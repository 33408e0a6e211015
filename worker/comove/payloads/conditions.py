"""The filter: `input.where` and `input.unless`."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from fnmatch import translate
from typing import Any, NamedTuple

import numpy as np

from comove.arrays import Bools
from comove.errors import InputError, SettingsError
from comove.payloads.columns import distinct, kinds_of, to_text
from comove.payloads.paths import Path, parse_path
from comove.pipeline.readings import MAX_NAME_LENGTH


class Condition(NamedTuple):
    path: Path
    pattern: re.Pattern[str]
    wanted: bool  # whether a row must match, or must not

    def holds(self, column: list[Any]) -> Bools:
        if kinds_of(column) == {str}:
            texts, position = distinct(column)
            return np.array(list(map(self._holds, texts)))[position]
        return np.fromiter(map(self._holds, column), np.bool_, len(column))

    def _holds(self, written: Any) -> bool:
        with suppress(InputError):
            return bool(self.pattern.match(to_text(written)[: MAX_NAME_LENGTH + 1])) == self.wanted
        return not self.wanted


def conditions(
    table: dict[str, Any], setting: str, flat: Collection[str], prefix: str = ""
) -> Iterator[Condition]:
    """Each key is a path, and has a shell-style pattern or a list of them."""
    for key, given in table.items():
        if isinstance(given, dict):  # which is how TOML reads an unquoted tags.host
            yield from conditions(given, setting, flat, f"{prefix}{key}.")
            continue
        path = parse_path(prefix + key, setting, flat)
        patterns = given if isinstance(given, list) else [given]
        if path.is_wild or path.source == "$field":
            raise SettingsError(f"input.{setting} cannot test {path.text}; it takes the path of one field")
        if not patterns or not all(isinstance(pattern, str | int | float) for pattern in patterns):
            raise SettingsError(f"input.{setting} needs a pattern or a list of them for {path.text}")
        either = "|".join(translate(to_text(pattern)) for pattern in patterns)
        yield Condition(path, re.compile(either), setting == "where")
