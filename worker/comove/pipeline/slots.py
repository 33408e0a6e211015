"""A shard's groups as compiled code sees them: each in a slot, with a row of STATUS."""

import numpy as np

from comove.arrays import AnyArray, Ints
from comove.clusters.cm_upall import NO_LIMIT, thread_workspace
from comove.clusters.delta_json import Lines, unload_lines
from comove.growable import GrowableArray
from comove.pipeline.group import Group
from comove.pipeline.stepping import STATUS, SlotList, new_buffers, new_slots, put, write_growing


class Slots:
    def __init__(self) -> None:
        self.groups: dict[str, Group] = {}
        self.slot_of: dict[str, int] = {}  # in the same order
        self.keys: list[bytes] = []  # by slot: the group's name
        self.compiled: SlotList = None  # until there is a group
        self.out = new_buffers()  # for kernels; `buffers` has its fields for Python
        self.buffers = self.out.fields()
        self.changed: set[int] = set()  # the slots with deltas since `growing_clusters` was last called
        self._status = GrowableArray(STATUS)
        self._free: list[int] = []

    @property
    def status(self) -> AnyArray:
        """By slot. It is another array once a group has been added."""
        return self._status.rows

    def in_use(self) -> Ints:
        """The slot of each of `groups`."""
        return np.fromiter(self.slot_of.values(), np.int64, len(self.slot_of))

    def ticks(self, name: str) -> int:
        return int(self.status[self.slot_of[name]]["ticks"])

    def add(self, group: Group) -> None:
        if not self._free:
            self._free.append(len(self.keys))
            self._status.grow(1)
            self.keys.append(b"")
        slot = self.slot_of[group.name] = self._free.pop()
        self.groups[group.name], self.keys[slot], self.status[slot] = group, group.name.encode(), 0
        self.refresh(group)

    def refresh(self, group: Group) -> None:
        """Call this whenever Python has changed a group."""
        if self.compiled is None:
            self.compiled = new_slots(*group.compiled)
        slot = self.slot_of[group.name]
        put(self.compiled, self.status, slot, *group.compiled)
        own, clustering = self.status[slot], group.clustering
        own["is_tuned"] = group.tuner is not None
        own["tidy_at"] = own["ticks"] + clustering.remembered if clustering.has_spare_columns else NO_LIMIT

    def remove(self, name: str, vacant: Group) -> None:
        """An empty group takes its place, so that its arrays are freed."""
        del self.groups[name]
        put(self.compiled, self.status, slot := self.slot_of.pop(name), *vacant.compiled)
        self.changed.discard(slot)
        self._free.append(slot)

    def growing_clusters(self) -> list[tuple[bytes, bytes]]:
        """The id and JSON of each growing cluster, of the groups that had deltas since the last call."""
        if not self.changed:
            return []
        write_growing(self.compiled, np.array(sorted(self.changed)), thread_workspace(), self.buffers.settled)
        self.changed.clear()
        return unload_pairs(self.buffers.settled)


def unload_pairs(clusters: Lines) -> list[tuple[bytes, bytes]]:
    """Take out what `write_clusters` has written."""
    lines = iter(unload_lines(clusters).split(b"\n"))
    return list(zip(lines, lines, strict=False))
