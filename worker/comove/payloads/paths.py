"""Paths into messages, such as `tags.host`, `readings[].value`, `fields.*` or `$key`."""

import re
from collections.abc import Collection
from typing import NamedTuple

from comove.errors import SettingsError

Keys = tuple[str | int, ...]

_SOURCES = ("$key", "$headers", "$topic", "$field")
_STEP = re.compile(r'\.(?:"(?P<quoted>[^"]*)"|(?P<key>[^."\[\]]+))|\[(?P<index>\*|[0-9]{0,9})\]')


class Path(NamedTuple):
    text: str
    source: str  # one of `_SOURCES`, or "" for the message
    arrays: tuple[Keys, ...]  # the way to each array that it passes, from an element of the one before
    keys: Keys  # the rest of the way
    is_wild: bool  # whether it stands for all that is in the object at its end


def parse_path(text: str, setting: str, flat: Collection[str] = ()) -> Path:
    """Under the `flat` keys there are no further objects, so a dot there is part of a name."""
    source = next((s for s in _SOURCES if re.match(rf"\{s}($|[.\[])", text)), "")
    rest = text.removeprefix(source) if source else "." + text.removeprefix("$.")
    arrays: list[Keys] = []
    keys: list[str | int] = []
    is_wild, problem = False, None
    while rest and not is_wild and (step := _STEP.match(rest)):
        rest = rest[step.end() :]
        if step["key"] == "*":
            is_wild = True
        elif step["index"] in ("", "*"):
            arrays, keys = [*arrays, tuple(keys)], []
        else:
            keys.append(int(step["index"]) if step["index"] else step["key"] or step["quoted"])
    if source == "$headers" and keys:
        keys = [".".join(map(str, keys))]
    elif not source and len(keys) > 2 and keys[0] in flat:
        keys[1:] = [".".join(map(str, keys[1:]))]

    if rest:
        problem = (
            "write keys with dots between, [] after an array, [0] for one element, and * only at the end"
        )
    elif not source and re.match(r"\$\w", text):
        problem = f'a record has {", ".join(_SOURCES)}; put a key of that name in quotes, as "{text}"'
    elif (source and arrays) or (source in ("$topic", "$field") and (keys or is_wild)):
        problem = f"{source} has no such parts"
    elif source == "$headers" and (is_wild or not keys):
        problem = "name one header, as $headers.site"
    if problem:
        raise SettingsError(f"input.{setting} cannot be {text!r}: {problem}")
    return Path(text, source, tuple(arrays), tuple(keys), is_wild)
