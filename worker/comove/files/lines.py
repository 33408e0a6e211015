"""A file of messages, such as JSON Lines."""

from collections.abc import Iterator

from comove.errors import InputError
from comove.payloads.batches import decode_all
from comove.payloads.formats import decoder
from comove.payloads.guess import FILTER_ADVICE, advice
from comove.payloads.options import InputSettings
from comove.pipeline.readings import Readings

_BATCH_BYTES = 2**19  # more no longer fit the cache
_BINARY = ("otlp", "registry")
_EXPECTED = 'each line must be a message such as {"stream":"p1","ts":1767225600,"value":20.5}; '


def read_messages(pieces: Iterator[str], settings: InputSettings) -> Iterator[Readings]:
    """One a line, as they would be on the input topic."""
    decode, line = decoder(InputSettings() if settings.format in _BINARY else settings), 1
    readings = filtered = 0
    for piece in pieces:
        lines = [text.strip() or None for text in piece.encode().split(b"\n")[:-1]]
        for stretch, decoded in decode_all(decode, lines, (), len(piece), _BATCH_BYTES):
            if decoded.unreadable:
                at, problem = min(decoded.unreadable.items())
                text = lines[stretch][at] or b""
                way_out = _EXPECTED if settings.is_native else ""
                raise InputError(
                    f"line {line + stretch.start + at}: {problem}, in {text.decode()!r:.80}: "
                    f"{way_out}{advice(text, None, settings)}"
                )
            readings, filtered = readings + len(decoded.readings), filtered + decoded.filtered
            yield decoded.readings
        line += len(lines)
    if filtered and not readings:
        raise InputError(f"nothing in it is asked for: {FILTER_ADVICE}")
