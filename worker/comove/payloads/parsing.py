"""Payloads to documents. One that cannot be parsed costs only itself."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from comove.errors import InputError
from comove.payloads.records import Payloads

Document = TypeVar("Document")
Parser = Callable[[Payloads], list[Any]]  # each result is a document, a list of them, or an InputError

_parse_json = msgspec.json.Decoder(float_hook=float).decode
_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|[-+]?(?:nan|inf(?:inity)?)', re.IGNORECASE | re.DOTALL)


def parse_all(
    payloads: Payloads, parse: Callable[[Any], Document], recover: Callable[[int, Exception], Document]
) -> list[Document]:
    """Where `parse` fails, as it must on a tombstone, `recover` is given the position and the error."""
    documents: list[Document] = []
    rest = iter(payloads)
    while len(documents) < len(payloads):
        try:
            documents.extend(map(parse, rest))
        except (ValueError, TypeError, RecursionError) as error:
            documents.append(recover(len(documents), error))
    return documents


def parser(parse: Callable[[bytes], Any], slowly: Callable[[bytes], Any] | None = None) -> Parser:
    """`slowly` has a second try at what `parse` fails on."""

    def parse_batch(payloads: Payloads) -> list[Any]:
        def recover(at: int, error: Exception) -> Any:
            if (payload := payloads[at]) is None:
                return []
            try:
                return slowly(payload) if slowly else unreadable(error)
            except (ValueError, RecursionError) as second:
                return unreadable(second)

        return parse_all(payloads, parse, recover)

    return parse_batch


def unreadable(error: Exception) -> InputError:
    return InputError("it is nested too deeply" if isinstance(error, RecursionError) else str(error))


def parse_json(payload: bytes) -> Any:
    """Many languages write NaN and infinities bare. That is no JSON, but it is a missing value."""
    try:
        return _parse_json(payload)
    except msgspec.DecodeError as error:
        try:
            return _parse_json(_STRING_OR_NAN.sub(lambda match: match[1] or b"null", payload))
        except msgspec.DecodeError:
            raise error from None
