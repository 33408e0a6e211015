"""Overlapping clusters, folded into the few groupings that a person should read."""

from typing import Self

import numpy as np

from comove.arrays import AnyArray, Bits, Columns, Ints
from comove.clusters.columns import ABSENT
from comove.clusters.delta_table import BORN, DELTA, ENDED
from comove.clusters.deltas import Born, Delta, Ended, Expired, Stream
from comove.config.schema import ClusterConfig
from comove.families.membership import Membership
from comove.families.messages import Family
from comove.families.rounds import GROWING, FamilyChanges, Round, new_family_changes, unload_changes, update
from comove.families.state import FamiliesState
from comove.families.stream_ids import StreamInterner, joined
from comove.families.voting import VOTER
from comove.jit import kernel

_NO_DELTAS, _NO_COLUMNS = np.empty(0, DELTA), np.empty(0, np.uint32)
_SPARE_NUMBERS = 64  # so that not every new stream costs a copy
_FEW_NAMES = 50_000  # unused stream names are dropped once there are this many, and twice those in use


class Families:
    """Keeps one group's families. Its clusters vote every `min_ticks` ticks, until nothing changes.

    >>> from comove import Tracker
    >>> tracker = Tracker(alpha=0.2, min_streams=2, min_ticks=2)
    >>> families = Families(tracker.group, tracker.config)
    >>> for ts in range(4):
    ...     changes = families.update(ts, tracker.update({"a": ts, "b": ts + 0.1, "c": 9}))
    >>> [(family.status, family.streams) for family in changes]
    [('formed', ('a', 'b'))]
    """

    def __init__(self, group: str, config: ClusterConfig) -> None:
        self.group, self.config = group, config
        self._changes = new_family_changes()
        self._start(Membership(group, config), [])

    @property
    def current(self) -> list[Family]:
        """The last message of each family that stands, oldest family first."""
        return self._membership.current

    def update(self, ts: int, deltas: list[Delta]) -> list[Family]:
        """Take the deltas of the next tick, also if it has none, and return the families that changed."""
        table, columns = self._tabulate(deltas) if deltas else (_NO_DELTAS, _NO_COLUMNS)
        messages = []
        if _update(self._membership.round, table, columns, self._changes):
            changes, members = unload_changes(self._changes)
            names = list(map(self._interner.names.__getitem__, members.tolist()))
            for change in changes.tolist():
                lo, hi = change[-2:]
                messages.append(self._membership.message(ts, change, tuple(sorted(names[lo:hi]))))
        if len(self._interner) > self._most_names:
            self._forget_names()
        return messages

    def evict(self, ts: int) -> list[Family]:
        """Dissolve every family."""
        messages, state = self._membership.dissolutions(ts), self._membership.round.fields()
        self._start(Membership(self.group, self.config, state.ticks, state.seq), [])
        return messages

    def save(self) -> FamiliesState:
        return self._membership.save(list(self._interner.names))

    @classmethod
    def load(cls, group: str, config: ClusterConfig, state: FamiliesState) -> Self:
        families = cls(group, config)
        families._start(Membership.load(group, config, state), state.names)
        voters = np.frombuffer(state.voters, VOTER)
        families._growing = {f"{key:016x}" for key in voters["id"][voters["last"] == GROWING].tolist()}
        return families

    def __reduce__(self) -> tuple[object, ...]:
        return self.load, (self.group, self.config, self.save())

    def _start(self, membership: Membership, names: list[Stream]) -> None:
        self._membership = membership
        self._growing: set[str] = set()  # the clusters' ids
        self._number(names)

    def _number(self, names: list[Stream]) -> None:
        """These are the streams that the membership knows, by number."""
        self._interner = StreamInterner()
        self._interner.pack(names)
        self._numbered, self._most_names = len(names), max(_FEW_NAMES, 2 * len(names))

    def _forget_names(self) -> None:
        used = np.flatnonzero(self._membership.in_use()).astype(np.int32)
        self._membership.move(used)
        self._number([self._interner.names[number] for number in used.tolist()])

    def _tabulate(self, deltas: list[Delta]) -> tuple[AnyArray, Columns]:
        """The deltas at which a cluster begins or ceases to grow, in the form that the engine gives them."""
        growing, pack, born, stopped, members = self._growing, self._interner.pack, [], [], []
        facts: list[int] = []
        for delta in deltas:
            if type(delta) is Born:
                if delta.end == delta.ts:  # a rebuilt answer also announces clusters that ended long ago
                    born.append(delta.id)
                    facts += delta.seq, delta.start, delta.ticks, delta.size
                    members.append(pack(delta.streams))
            elif (type(delta) is Ended or type(delta) is Expired) and delta.id in growing:
                growing.remove(delta.id)
                stopped.append(delta.id)
        if not born and not stopped:
            return _NO_DELTAS, _NO_COLUMNS
        growing.update(born)
        if len(self._interner) > self._numbered:
            moved = np.arange(len(self._interner) * 9 // 8 + _SPARE_NUMBERS, dtype=np.int32)
            moved[self._numbered :], self._numbered = ABSENT, len(moved)
            self._membership.move(moved)
        ids = np.frombuffer(bytes.fromhex("".join(born + stopped)), ">u8").astype(np.uint64)
        return _delta_records(ids, np.array(facts, np.int64).reshape(-1, 4)), joined(members)


@kernel
def _delta_records(ids: Bits, births: Ints) -> AnyArray:
    """`births` has the `seq`, `start`, `ticks` and `size` of the first ids. The others have stopped."""
    deltas, filled = np.zeros(len(ids), DELTA), 0
    for i in range(len(ids)):
        delta = deltas[i]
        delta["id"], delta["type"], delta["stops"] = (
            ids[i],
            BORN if i < len(births) else ENDED,
            i >= len(births),
        )
        if i < len(births):
            delta["seq"], delta["start"], delta["ticks"] = births[i, 0], births[i, 1], births[i, 2]
            delta["lo"], delta["size"], filled = filled, births[i, 3], filled + births[i, 3]
    return deltas


@kernel
def _update(state: Round, deltas: AnyArray, columns: Columns, out: FamilyChanges) -> int:
    return update(state, deltas, columns, 0, out)
