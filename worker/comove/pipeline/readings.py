"""A batch of readings, in columns."""

from dataclasses import dataclass

from comove.arrays import Floats, Indices, Ints

DEFAULT_GROUP = "default"
MAX_NAME_LENGTH = 1024


@dataclass(frozen=True, slots=True)
class Readings:
    """Reading `i` belongs to `streams[stream[i]]`, of the group `groups[group_of[stream[i]]]`.

    `streams` may name a stream more than once. Every value is finite: a missing one is left out.
    """

    groups: list[str]
    streams: list[str]
    group_of: Indices
    stream: Indices
    ts: Ints  # epoch nanoseconds
    value: Floats

    def __len__(self) -> int:
        return len(self.ts)
