"""Numbers for groups and streams, so that the aligner can work on arrays."""

from itertools import chain

import numpy as np

from comove.arrays import AnyArray, Floats, Indices, Ints
from comove.kernel import kernel
from comove.pipeline.names import Numbering, join_names
from comove.pipeline.packed import Packed
from comove.pipeline.rules import Rulebook
from comove.pipeline.table import Table
from comove.pipeline.times import NEVER

GROUP = np.dtype(
    [
        ("tick", np.int64),
        ("grace", np.int64),
        ("closed", np.int64),  # the end of its last tick: a reading from before then is late
    ]
)
READING = np.dtype([("group", np.uint32), ("stream", np.uint32), ("ts", np.int64), ("value", np.float64)])


class Directory(dict[str, int]):
    """Each group's number. A group gets one when it is first looked up."""

    def __init__(self, rulebook: Rulebook) -> None:
        self.groups = Table(GROUP)
        self.names: list[str] = []
        self.sizes: list[int] = []  # of a slice with all the group's streams
        self.name_bytes = 0  # the sum of those
        self.released: dict[str, int] = {}  # groups that were freed, and the end of their last tick
        self._rulebook = rulebook
        self._unused: list[int] = []
        self._numbering = Numbering()
        self._streams: list[list[str]] = []
        self._listed: dict[int, tuple[str, ...]] = {}

    def __missing__(self, group: str) -> int:
        if not self._unused:
            self._unused.append(len(self.groups))
            self.groups.grow(1)
            self.names.append("")
            self._streams.append([])
            self.sizes.append(0)
        number = self[group] = self._unused.pop()
        rules, closed = self._rulebook[group], self.released.pop(group, NEVER)
        self.names[number], self.groups.rows[number] = group, (rules.tick, rules.grace, closed)
        return number

    @property
    def stream_count(self) -> int:
        return len(self._numbering)

    def streams(self, number: int) -> tuple[str, ...]:
        """A group's streams by number. While none is added, this is one and the same object."""
        if number not in self._listed:
            self._listed[number] = tuple(self._streams[number])
        return self._listed[number]

    def closed(self, group: str) -> int:
        return int(self.groups.rows[self[group]]["closed"])

    def in_use(self, numbers: list[int]) -> list[int]:
        return [number for number in numbers if self.get(self.names[number]) == number]

    def release(self, number: int) -> None:
        """Its streams stay numbered until `forget_streams`."""
        if (closed := self.closed(self.names[number])) != NEVER:
            self.released[self.names[number]] = closed
        del self[self.names[number]]
        self._unused.append(number)

    def forget_streams(self) -> None:
        self._numbering, self._streams, self._listed = Numbering(), [[] for _ in self._streams], {}
        self.sizes, self.name_bytes = [0] * len(self.sizes), 0

    def to_rows(self, readings: Packed) -> AnyArray:
        group_of, stream, ts, value = readings.columns
        groups = np.fromiter(map(self.__getitem__, readings.groups), np.int32, len(readings.groups))[group_of]
        streams, new = self._numbering.look_up(readings.streams, groups)
        for number, name in new:
            self._streams[number].append(name)
            self.sizes[number] += (size := slice_bytes(name))
            self.name_bytes += size
            self._listed.pop(number, None)
        return _to_rows(groups, streams, stream, ts, value)

    def to_packed(self, rows: AnyArray) -> Packed:
        """It names only the groups and streams that the rows have."""
        first = np.cumsum([0, *map(len, self._streams)])
        overall = first[rows["group"]] + rows["stream"]
        used = np.flatnonzero(np.bincount(overall))
        position = np.zeros(first[-1], np.int32)
        position[used] = np.arange(len(used))
        names = list(chain.from_iterable(self._streams))
        streams = join_names([names[i] for i in used.tolist()])
        numbers, group_of = np.unique(np.searchsorted(first, used, "right") - 1, return_inverse=True)
        groups = [self.names[number] for number in numbers.tolist()]
        return Packed.of(groups, streams, group_of, position[overall], rows["ts"], rows["value"])


def slice_bytes(stream: str) -> int:
    """What a stream adds to a stored slice: its name, a separator and a value."""
    return len(stream.encode()) + 9


@kernel
def _to_rows(groups: Indices, streams: Indices, named: Indices, ts: Ints, value: Floats) -> AnyArray:
    rows = np.empty(len(ts), READING)
    for i in range(len(rows)):
        row = rows[i]
        row["group"], row["stream"], row["ts"], row["value"] = (
            groups[named[i]],
            streams[named[i]],
            ts[i],
            value[i],
        )
    return rows
