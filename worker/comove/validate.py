"""Plain data to typed settings, with errors that name the key."""

import re
from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, TypeVar, get_args, get_type_hints

import msgspec

from comove.credentials import is_secret
from comove.errors import SettingsError

Shape = TypeVar("Shape", bound=msgspec.Struct)


def validate(given: Mapping[str, Any], shape: type[Shape], where: str = "") -> Shape:
    """`where` is the table that `given` stands in, with its dot. Numbers may be given as text."""
    for key in given:
        if key not in shape.__struct_fields__:
            close = get_close_matches(str(key), shape.__struct_fields__, n=1)
            advice = (
                f"did you mean {where}{close[0]}?"
                if close
                else f"known: {', '.join(shape.__struct_fields__)}"
            )
            raise SettingsError(f"unknown setting {where}{key}; {advice}")
    try:
        return msgspec.convert(with_numbers(given, shape), shape, strict=False)
    except msgspec.ValidationError as error:
        if match := re.fullmatch(r"(.*) - at `\$\.(\w+).*`", str(error), re.DOTALL):
            problem, key = match.groups()
            if problem.startswith("Invalid enum value"):
                problem = f"expected one of {', '.join(choices(get_type_hints(shape)[key]))}"
            elif number := re.fullmatch(r"Expected `(int|float)( \| null)?`, got .*", problem):
                problem = "expected a whole number" if number[1] == "int" else "expected a number such as 0.5"
            shown = "that" if is_secret(key, str(given[key])) else repr(given[key])
            raise SettingsError(f"{where}{key} cannot be {shown}: {problem}") from None
        raise SettingsError(f"{where}{error}") from None


def with_numbers(given: Mapping[str, Any], shape: type[msgspec.Struct]) -> dict[str, Any]:
    """Flags and the environment give numbers as text, and in more spellings than JSON has: .5, 5. and +2."""
    numeric = {key for key, kind in get_type_hints(shape).items() if {int, float} & set(_parts(kind))}
    return {
        key: _number(value) if key in numeric and isinstance(value, str) else value
        for key, value in given.items()
    }


def choices(kind: Any) -> list[str]:
    """The words that a type allows."""
    return [part for part in _parts(kind) if isinstance(part, str)]


def _parts(kind: Any) -> list[Any]:
    """The plain types and literal values that a type is made of."""
    return [part for inner in get_args(kind) for part in _parts(inner)] or [kind]


def _number(text: str) -> int | float | str:
    for kind in int, float:
        with suppress(ValueError):
            return kind(text)
    return text
