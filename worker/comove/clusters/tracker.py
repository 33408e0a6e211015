"""The paper's CM-UPALL: every maximal cluster of a sliding window, kept exact tick by tick."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from msgspec.structs import asdict, replace
from numpy.typing import ArrayLike

from comove.arrays import Bytes, Columns, Floats, Ints
from comove.clusters.answer import Answer
from comove.clusters.clustering import Clustering, described
from comove.clusters.cm_upall import NO_LIMIT, Window, Workspace, thread_workspace, track
from comove.clusters.delta_table import (
    BORN,
    END_REASONS,
    ENDED,
    EXPANDED,
    EXPIRED,
    EXPIRY_REASONS,
)
from comove.clusters.deltas import (
    REFUSALS,
    Born,
    Cluster,
    Delta,
    Ended,
    Expanded,
    Expired,
    Overflow,
    Stream,
    overflow_hint,
)
from comove.clusters.inputs import Time, as_floats, as_streams, as_table, as_ts, split_row
from comove.clusters.slices import Slice
from comove.clusters.state import TrackerState
from comove.config.schema import MAX_TICKS, ClusterConfig
from comove.config.sources import validate
from comove.errors import InputError
from comove.jit import kernel


class Tracker:
    """Keeps one group's clusters, and tells how each tick changes them.

    Parameters
    ----------
    alpha
        The largest difference allowed between two members at a tick, inclusive.
    group
        The name that the deltas carry.
    seq
        The `seq` of the first delta.
    **settings
        Those of `ClusterConfig`: above all `min_streams` (the paper's minRows), `min_ticks` (minCols) and
        `window` (W).

    Examples
    --------
    >>> tracker = Tracker(alpha=0.2, min_streams=2, min_ticks=2, window=10)
    >>> tracker.update({"a": 10.1, "b": 10.3, "c": 15.0})
    []
    >>> [(d.type, d.streams) for d in tracker.update({"a": 11.0, "b": 11.1, "c": 15.0})]
    [('born', ('a', 'b'))]
    """

    def __init__(self, alpha: float, *, group: str = "default", seq: int = 0, **settings: Any) -> None:
        self.group, self.config = group, _checked(alpha=alpha, **settings)
        self.ticks = 0
        self.seq = seq  # of the next delta
        self._calls = 0
        self._latest: Slice | None = None
        self._clustering = Clustering(group, self.config, seq)
        # By a cluster's row in the answer: its last delta, and its streams.
        self._last: list[Any] = []
        self._streams: list[tuple[Stream, ...]] = []

    @classmethod
    def of(cls, group: str, config: ClusterConfig, seq: int = 0) -> Self:
        return cls(group=group, seq=seq, **asdict(config))

    @classmethod
    def around(cls, empty: Clustering) -> Self:
        """A tracker that goes on from where a group has started again."""
        tracker = cls.of(empty.group, empty.config, empty.answer.seq)
        tracker._clustering, tracker.ticks = empty, empty.window.ticks
        return tracker

    @property
    def rules(self) -> ClusterConfig:
        """Another name for `config`."""
        return self.config

    @property
    def clusters(self) -> list[Cluster]:
        """The answer now: every maximal cluster of the window."""
        return self._listed(self._clustering.rows()[0].tolist(), growing=False) + self.growing

    @property
    def growing(self) -> list[Cluster]:
        """The clusters that reach the last tick."""
        return self._listed(self._clustering.answer.rows.tolist(), growing=True)

    @property
    def cluster_count(self) -> int:
        answer = self._clustering.answer.fields()
        return answer.ended + len(answer.sets)

    @property
    def latest(self) -> Slice:
        """The slice of the last tick."""
        if self._latest is None:
            raise IndexError("there has been no tick yet")
        return self._latest

    def update(self, values: ArrayLike | Mapping[Any, float | None], ts: Time | None = None) -> list[Delta]:
        """Take the next slice: `{name: value}`, a pandas Series, or an array in which a position is a stream.

        None, NaN and infinities are missing. With fewer than two values the call is no tick, and changes
        nothing. `ts` is the tick's time in the deltas: a whole number, or a date or time, which becomes epoch
        milliseconds. By default it counts the calls from 0.
        """
        if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind == "f":
            return self._update(range(len(values)), values.astype(np.float64), ts)  # the quick way
        return self.update_listed(*split_row(values), ts)

    def update_listed(
        self, streams: Sequence[Stream] | None, values: ArrayLike | list[float | None], ts: Time | None = None
    ) -> list[Delta]:
        """Like `update`, with the names and the values as two sequences, so that no mapping is built."""
        row = as_floats(values)
        if row.ndim != 1:
            raise InputError(f"a slice has one value for each stream, but this has the shape {row.shape}")
        streams = range(len(row)) if streams is None else as_streams(streams)
        if len(streams) != len(row):
            raise InputError(f"there are {len(row)} values for {len(streams)} streams")
        return self._update(streams, row, ts)

    def push(self, new: Slice) -> list[Delta]:
        """Take a slice that is known to be a tick."""
        return self._track(new, np.require(new.values, np.float64, ["C", "W"]))

    def save(self) -> TrackerState:
        ended = [self._streams[row] for row in self._clustering.rows()[0].tolist()]
        return replace(self._clustering.save(), ended_streams=ended, calls=self._calls)

    @classmethod
    def load(cls, group: str, config: ClusterConfig, state: TrackerState) -> Self:
        tracker = cls.of(group, config, state.seq)
        tracker.ticks, tracker._calls = state.ticks, max(state.calls, state.ticks)
        tracker._clustering = clustering = Clustering.load(group, config, state)
        window, answer = clustering.window.fields(), clustering.answer.fields()
        if state.ticks:
            refused = REFUSALS[state.refusals[-1]]
            tracker._latest = Slice(state.ts, tuple(state.streams), window.reported.copy(), refused)
        names = tuple(clustering.index.names.take(answer.members).tolist())
        tracker._streams = [
            names[lo:hi] for lo, hi in answer.sets[["lo", "hi"]].tolist()
        ] + state.ended_streams
        tracker._last = [Expanded(group, 0, state.ts, *fields) for fields in described(answer.clusters)]
        return tracker

    def __reduce__(self) -> tuple[Any, ...]:
        return self.load, (self.group, self.config, self.save())

    def _listed(self, rows: list[int], growing: bool) -> list[Cluster]:
        return [Cluster.of(self._last[row], self._streams[row], growing) for row in rows]

    def _update(self, streams: Sequence[Stream], row: Floats, ts: Time | None) -> list[Delta]:
        """`row` is the tracker's own to keep."""
        ts = self._calls if ts is None else as_ts(ts)
        if self._latest and ts < self._latest.ts:
            raise InputError(f"ts {ts} is before the last tick's, {self.latest.ts}")
        self._calls += 1
        return self._track(Slice(ts, streams, row), row) if _clean(row) >= 2 else []

    def _track(self, new: Slice, values: Floats) -> list[Delta]:
        clustering, listed = self._clustering, self._clustering.listed
        is_new = new.streams is not listed and new.streams != listed
        if is_new or (self.ticks % clustering.remembered == 0 and clustering.has_spare_columns):
            clustering.register(new.streams)
        workspace, refused = thread_workspace(), REFUSALS.index(new.refused)
        refused, deltas = _track(clustering.window, clustering.answer, values, new.ts, refused, workspace)
        self._latest = replace(new, refused=REFUSALS[refused]) if refused else new
        self.ticks += 1
        return self._messages(new.ts, workspace) if deltas else []

    def _messages(self, ts: int, workspace: Workspace) -> list[Delta]:
        """The tick's deltas as objects. Each shares what it can with its cluster's last one."""
        facts, named = _unload(workspace)
        group, last, streams_of, lo = self.group, self._last, self._streams, 0
        if named:
            ids, columns = named
            names = tuple(self._clustering.index.names.take(columns).tolist())
            next_id = iter(ids.tobytes().hex(" ", 8).split()).__next__
        deltas: list[Delta] = []
        delta: Delta
        for seq, kind, reason, row, start, ticks, hi in zip(*facts.tolist()):  # noqa: B905
            if kind == EXPANDED:
                c = last[row]
                delta = last[row] = Expanded(group, seq, ts, c.id, c.start, ts, ticks, c.size)
            elif kind == BORN:
                if row == len(last):
                    last.append(None)
                    streams_of.append(())
                streams = streams_of[row] = names[lo:hi]
                delta = last[row] = Born(group, seq, ts, next_id(), start, ts, ticks, hi - lo, streams)
            elif kind == ENDED:
                c, left = last[row], names[lo:hi] if hi > lo else ()
                why, streams = END_REASONS[reason], streams_of[row]
                delta = Ended(group, seq, ts, c.id, c.start, c.end, c.ticks, c.size, streams, why, left)
            elif kind == EXPIRED:
                c, last[row], streams_of[row] = last[row], None, ()
                delta = Expired(group, seq, ts, c.id, c.start, c.end, c.ticks, c.size, EXPIRY_REASONS[reason])
            else:
                limit = str(REFUSALS[reason])
                delta = Overflow(group, seq, ts, limit, overflow_hint(limit))
            deltas.append(delta)
            lo = hi
        self.seq += len(deltas)
        return deltas


def find_clusters(table: ArrayLike, alpha: float, **config: Any) -> list[Cluster]:
    """The clusters of a table whose rows are ticks, by start and then by streams.

    This feeds the rows to a `Tracker`. It gives the answer of the paper's CI (Figure 5), but is not that
    algorithm: we have no separate initialisation, as a tracker is exact from its first tick.

    Streams are column numbers, or a data frame's column names. `start` and `end` are the frame's own dates
    if it has any, and otherwise row numbers. The keyword arguments are those of `Tracker`, and the window is
    the whole table unless one is given.

    >>> table = [[1.0, 1.1, 7.0], [2.0, 2.2, 2.1], [3.0, 3.1, 9.0]]
    >>> [(c.streams, c.start, c.end) for c in find_clusters(table, alpha=0.2, min_streams=2, min_ticks=2)]
    [((0, 1), 0, 2)]
    """
    streams, rows, times = as_table(table)
    tracker = Tracker(alpha, **{"window": max(len(rows), MAX_TICKS), **config})
    for number, row in enumerate(rows):
        deltas = tracker.update_listed(streams, row)
        if deltas and isinstance(refusal := deltas[0], Overflow):
            raise InputError(f"row {times[number]} passes {refusal.limit}; {refusal.hint}")
    found = sorted(tracker.clusters, key=lambda cluster: (cluster.start, cluster.streams))
    return [replace(cluster, start=times[cluster.start], end=times[cluster.end]) for cluster in found]


def _checked(**config: Any) -> ClusterConfig:
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in config.items()}
    return validate(plain, ClusterConfig)


@kernel
def _clean(values: Floats) -> int:
    """Make infinities NaN, and count the values that are left."""
    count = 0
    for i in range(len(values)):
        finite = abs(values[i]) < np.inf
        values[i] = values[i] if finite else np.nan
        count += finite
    return count


@kernel
def _track(
    window: Window, answer: Answer, values: Floats, ts: int, refused: int, workspace: Workspace
) -> tuple[int, int]:
    return track(window, answer, values, values, ts, refused, False, NO_LIMIT, NO_LIMIT, workspace)


@kernel
def _unload(workspace: Workspace) -> tuple[Ints, tuple[Bytes, Columns] | None]:
    """Reduce the tick's deltas to what Python does not have yet, as each number that it takes costs time.

    Returns a row each of the deltas' `seq`, type, reason, cluster, start and ticks, and of where their
    streams end. Then, if there are any: the births' ids with the highest byte first, and the streams that
    were born or left.
    """
    table = workspace.table
    deltas, columns, births, filled = table.deltas[: table.count], table.columns, 0, 0
    facts, ids = np.zeros((7, len(deltas)), np.int64), np.empty(8 * len(deltas), np.uint8)
    for i in range(len(deltas)):
        delta = deltas[i]
        facts[0, i], facts[1, i], facts[3, i] = delta["seq"], delta["type"], delta["cluster"]
        if delta["type"] == BORN or delta["type"] == EXPANDED:
            facts[5, i] = delta["ticks"]
        else:
            facts[2, i] = delta["reason"]
        if delta["type"] == BORN:
            facts[4, i] = delta["start"]
            for byte in range(8):
                ids[8 * births + byte] = delta["id"] >> np.uint64(56 - 8 * byte)
            births += 1
        if delta["type"] == BORN or delta["type"] == ENDED:
            for at in range(delta["lo"] + delta["size"] * (delta["type"] == ENDED), delta["hi"]):
                columns[np.uint64(filled)] = columns[np.uint64(at)]
                filled += 1
        facts[6, i] = filled
    named = None
    if filled:
        named = ids[: 8 * births], columns[:filled]
    return facts, named
