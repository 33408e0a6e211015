"""Decoding any number of messages, in stretches that are not too large."""

from collections.abc import Iterator

from comove.payloads import native
from comove.payloads.records import Decoder, Payloads, Records
from comove.pipeline.readings import Decoded, TooLarge

MAX_MESSAGE_BYTES = 8 * 2**20


def size_of(payloads: Payloads) -> int:
    return sum(map(len, filter(None, payloads)))


def decode_all(
    decode: Decoder, payloads: Payloads, records: Records, size: int, most_bytes: int = MAX_MESSAGE_BYTES
) -> Iterator[tuple[slice, Decoded]]:
    """Each stretch, and what it holds. `size` is that of all the payloads."""
    stretches = [(0, len(payloads), size)]
    while stretches:
        start, end, size = stretches.pop()
        try:
            if size > (most_bytes if end - start > 1 else MAX_MESSAGE_BYTES):
                raise TooLarge(f"the message is larger than {MAX_MESSAGE_BYTES // 2**20} MiB")
            decoded = decode(payloads[start:end], records[start:end])
        except TooLarge as error:
            if end - start > 1:
                first = size_of(payloads[start : (middle := (start + end) // 2)])
                stretches += (middle, end, size - first), (start, middle, first)
                continue
            decoded = native.decode([])._replace(unreadable={0: str(error)})
        yield slice(start, end), decoded
