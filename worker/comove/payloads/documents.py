"""Finding things in documents. An object is a dict, or a struct that has only the keys that paths need."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import Any

from msgspec import UNSET, Struct, defstruct, field

from comove.payloads.paths import Keys, Path

OBJECTS = (dict, Struct)


def follow(column: list[Any], keys: Keys) -> list[Any]:
    """What lies at the end of the keys in each document, or UNSET."""
    if keys and int not in map(type, keys):
        with suppress(AttributeError):
            return _of_structs(keys)(column)
    for key in keys:
        column = _step(column, key)
    return column


def shape_of(paths: Iterable[Path]) -> Any:
    """The type of a document or a list of them, with which the JSON parser skips all that no path needs."""
    ways = [(*(key for keys in p.arrays for key in (*keys, 0)), *p.keys) for p in paths if not p.source]
    return Any if (shape := _shape(ways)) is Any else shape | list[shape]  # type: ignore[valid-type]


def _step(column: list[Any], key: str | int) -> list[Any]:
    if isinstance(key, int):
        return [each[key] if type(each) is list and key < len(each) else UNSET for each in column]
    with suppress(KeyError, TypeError):
        return [each[key] for each in column]
    name = _attribute(key)
    return [each.get(key, UNSET) if type(each) is dict else getattr(each, name, UNSET) for each in column]


@cache
def _of_structs(keys: Keys) -> Callable[[list[Any]], list[Any]]:
    """Three times as quick as `attrgetter`. An attribute's name is hex digits, whatever the key."""
    way = "".join(f".{_attribute(key)}" for key in map(str, keys))
    return eval(f"lambda column: [each{way} for each in column]")  # type: ignore[no-any-return]


def _shape(ways: list[Keys]) -> Any:
    firsts = {way[0] if way else None for way in ways}
    if all(isinstance(key, str) and key.isprintable() and "\\" not in key for key in firsts):
        below = {str(key): _shape([way[1:] for way in ways if way[0] == key]) for key in firsts}
        fields = [(_attribute(key), shape, field(default=UNSET, name=key)) for key, shape in below.items()]
        return defstruct("Wanted", fields, gc=False)
    if all(isinstance(key, int) for key in firsts):
        return list[_shape([way[1:] for way in ways])]  # type: ignore[misc]
    return Any


def _attribute(key: str) -> str:
    return f"key_{key.encode().hex()}"
