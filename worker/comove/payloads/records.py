"""What a decoder is given."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol
from uuid import UUID

from comove.durations import MILLISECOND
from comove.pipeline.readings import Decoded
from comove.pipeline.times import LATEST


class Record(Protocol):
    """A Kafka record, as the client has it."""

    def topic(self) -> str | None: ...

    def key(self) -> bytes | None: ...

    def headers(self) -> Any: ...

    def timestamp(self) -> tuple[int, int]: ...


Payloads = Sequence[bytes | None]  # None is a tombstone
Records = Sequence[Record]  # one for each payload, or none for the lines of a file
Decoder = Callable[[Payloads, Records], Decoded]


class Schema(NamedTuple):
    kind: str  # AVRO, PROTOBUF or JSON
    text: str
    imports: dict[str, str]  # the text of each schema that it needs, before those that need it


# Raises InputError if there is no such schema.
LookUp = Callable[[int | UUID], Schema]


def record_time(records: Records, at: int) -> int | None:
    """The timestamp of one of the records in nanoseconds, if it has one."""
    ts = records[at].timestamp()[1] * MILLISECOND if records else -1
    return ts if 0 <= ts <= LATEST else None


def header(record: Record, name: str) -> bytes | None:
    """The last one of that name."""
    return dict(record.headers() or ()).get(name)
