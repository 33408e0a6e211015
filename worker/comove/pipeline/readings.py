"""A batch of readings, in columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from comove.arrays import Floats, Indices, Ints
from comove.errors import InputError

if TYPE_CHECKING:
    from comove.clusters.slices import Kind
    from comove.pipeline.series import NumberedReadings

DEFAULT_GROUP = "default"
MAX_NAME_LENGTH = 1024
MAX_LABELS_LENGTH = 16_384
MAX_BATCH_BYTES = 60 * 2**20  # of decoded readings with their names
_READING_BYTES, _CHARACTER_BYTES = 36, 4  # at most, in a routed batch

Reading = tuple[str, str, int, float]  # group, stream, nanoseconds, value


@dataclass(frozen=True, slots=True)
class Readings:
    """Reading `i` belongs to `streams[stream[i]]`, of the group `groups[group_of[stream[i]]]`.

    `groups` and `streams` may repeat a name. Every value is finite: a missing one is left out.
    """

    groups: list[str]
    streams: list[str]
    group_of: Indices
    stream: Indices
    ts: Ints  # epoch nanoseconds
    value: Floats
    labels: list[str] | None = (
        None  # the label text of each of `streams`, or "" where it has no other than its name
    )
    kinds: "dict[str, Kind]" = field(default_factory=dict)  # by group, where the format declares it

    def __len__(self) -> int:
        return len(self.ts)


class Decoded(NamedTuple):
    """What a batch of messages holds."""

    found: "Readings | NumberedReadings"  # in order of message
    message: Indices  # the position in the batch of each reading's message
    unreadable: dict[int, str]  # position in the batch -> what is wrong there; its other readings count
    tombstones: int = 0
    filtered: int = 0  # messages with nothing that was asked for
    warnings: tuple[str, ...] = ()  # about the settings; they have been logged

    @property
    def readings(self) -> Readings:
        """With their names as text."""
        return self.found if isinstance(self.found, Readings) else self.found.encode().decode()


class TooLarge(InputError):
    """A batch must be split, or refused if it is one message."""

    def __init__(
        self, problem: str = f"its readings and their names may take more than {MAX_BATCH_BYTES // 2**20} MiB"
    ) -> None:
        super().__init__(problem)


def check_batch_size(count: int, *names: Sequence[str], longest: int = MAX_NAME_LENGTH) -> None:
    """Refuse a batch of this many readings, with these names or parts of names, before memory is spent."""
    characters = (MAX_BATCH_BYTES - _READING_BYTES * count) // _CHARACTER_BYTES
    if characters < count * len(names) * longest and characters < sum(sum(map(len, n)) for n in names):
        raise TooLarge
