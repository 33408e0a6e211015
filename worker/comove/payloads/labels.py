"""An object of labels as text, such as `cpu=0,host=a`."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from msgspec import UNSET

from comove.errors import InputError
from comove.payloads.columns import kinds_of, to_text

_ESCAPES = str.maketrans({char: "\\" + char for char in "\\,="})


def labels(column: list[Any], used: Collection[Any]) -> list[Any]:
    """The text of each object, without the keys that are `used`. What cannot be text stays as it is."""
    by_keys: defaultdict[tuple[Any, ...], list[Any]] = defaultdict(list)
    texts: dict[int, Any] = {id(None): ""}
    for each in dict(zip(ids := list(map(id, column)), column, strict=True)).values():  # rows may share one
        if type(each) is dict:
            by_keys[*each,].append(each)
    for keys, objects in by_keys.items():
        wanted = sorted(key for key in keys if key not in used)
        texts.update(zip(map(id, objects), _of_like_objects(objects, wanted), strict=True))
    return [texts.get(each, UNSET) for each in ids]


def _of_like_objects(objects: list[dict[Any, Any]], keys: list[Any]) -> list[Any]:
    columns = [[each[key] for each in objects] for key in keys]
    if keys and _is_plain(keys) and all(map(_is_plain, columns)):
        template = ",".join(f"{str(key).replace('%', '%%')}=%s" for key in keys)
        return list(map(template.__mod__, zip(*columns, strict=True)))
    return [_of_one(each, keys) for each in objects]


def _is_plain(column: list[Any]) -> bool:
    try:
        whole = "".join(column)
    except TypeError:
        return kinds_of(column) == {int}
    return not ("," in whole or "=" in whole or "\\" in whole)


def _of_one(pairs: dict[Any, Any], keys: list[Any]) -> Any:
    try:
        texts = [(to_text(key), to_text(pairs[key])) for key in keys if pairs[key] is not None]
    except InputError:
        return pairs
    return ",".join(f"{key.translate(_ESCAPES)}={value.translate(_ESCAPES)}" for key, value in texts)
