"""All the groups of a shard: how they start, are stored, follow changed settings and are retired."""

from collections.abc import Callable, Iterable
from itertools import compress

import numpy as np
from msgspec import Struct, structs

from comove.clusters.rules import ClusterRules
from comove.clusters.state import Slice
from comove.clusters.tracker import Tracker
from comove.durations import MILLISECOND, format_duration
from comove.errors import StateError
from comove.pipeline.group import Group, GroupState, Outcome, SliceRecord, slices_needed
from comove.pipeline.rules import Rulebook

# Gives the slices that are kept of these groups, in the order written.
StoredSlices = Callable[[set[str]], Iterable[SliceRecord]]


class GroupsState(Struct):
    rulebook: Rulebook
    groups: dict[str, GroupState]
    retired: dict[str, int]


class Groups(dict[str, Group]):
    """By name. A group starts when it is first looked up."""

    def __init__(self, rulebook: Rulebook) -> None:
        self._rulebook = rulebook  # after `load`, the stored one
        self._retired: dict[str, int] = {}  # the next `seq` of each

    def __missing__(self, name: str) -> Group:
        group = self[name] = Group(Tracker.of(name, self._rulebook[name].cluster, self._retired.pop(name, 0)))
        return group

    def regulars(self, name: str) -> set[str]:
        """The streams that had a value in the group's last tick."""
        if name not in self or not self[name].tracker.ticks:
            return set()
        latest = self[name].tracker.latest
        return set(map(str, compress(latest.streams, np.isfinite(latest.values).tolist())))

    def retire(self, names: Iterable[str]) -> list[Outcome]:
        outcomes = [self.pop(name).retire() for name in names if name in self]
        self._retired.update((outcome.tracker.group, outcome.tracker.seq) for outcome in outcomes)
        return outcomes

    def save(self) -> GroupsState:
        return GroupsState(
            self._rulebook, {name: group.save() for name, group in self.items()}, dict(self._retired)
        )

    def load(self, state: GroupsState) -> None:
        self._rulebook, self._retired = state.rulebook, state.retired
        for name, saved in state.groups.items():
            self[name] = Group.load(name, self._rulebook[name].cluster, saved)

    def redo(self, record: SliceRecord) -> int:
        """Track a stored slice again, and return the end of its tick."""
        group = self[record.group]
        if record.tick != group.tracker.ticks:
            raise StateError(
                f"the slices topic has lost tick {group.tracker.ticks} of the group {record.group!r}; "
                "stop every worker and run `comove reset`"
            )
        group.push(record.load(), settled=True)
        return record.ts * MILLISECOND + self._rulebook[record.group].tick

    def follow(self, rulebook: Rulebook, stored: StoredSlices) -> list[Outcome]:
        """Change to other rules."""
        for name in [*self, *self._retired]:
            if (before := self._rulebook[name].tick) != (after := rulebook[name].tick):
                raise StateError(
                    f"the group {name!r} was stored with tick = {format_duration(before)}, and its slices "
                    f"cannot be cut again for {format_duration(after)}; set it back, or run `comove reset`"
                )
        self._rulebook, changed = rulebook, {}
        for name, group in self.items():
            if not _same_but_for_limits(group.tracker.rules, rules := rulebook[name].cluster):
                changed[name] = rules
            elif group.tracker.rules != rules:
                self[name] = Group.load(name, rules, group.save())

        kept: dict[str, dict[int, SliceRecord]] = {name: {} for name in changed}
        for record in stored(set(changed)) if changed else ():
            if record.tick >= self[record.group].tracker.ticks - slices_needed(changed[record.group]):
                kept[record.group][record.tick] = record
        return [
            self[name].rebuild(rules, _unbroken(kept.pop(name), self[name].tracker.ticks))
            for name, rules in changed.items()
        ]


def _same_but_for_limits(a: ClusterRules, b: ClusterRules) -> bool:
    return b == structs.replace(
        a, max_clusters=b.max_clusters, max_members=b.max_members, max_work=b.max_work
    )


def _unbroken(records: dict[int, SliceRecord], ticks: int) -> list[Slice]:
    """The latest slices, as far back as none is missing."""
    first = ticks
    while first - 1 in records and (first == ticks or records[first - 1].ts < records[first].ts):
        first -= 1
    return [records[tick].load() for tick in range(first, ticks)]
