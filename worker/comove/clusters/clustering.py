"""The Python side of one group's clustering: naming its columns, and making and storing its state."""

from collections.abc import Callable, Iterable, Sequence
from typing import Self

import msgspec
import numpy as np

from comove.arrays import AnyArray, Bools, Indices
from comove.clusters.answer import CLUSTER, NO_ROW, Answer, ended_rows, file_ended, new_answer
from comove.clusters.candidates import SET
from comove.clusters.cm_upall import BY_STREAMS, NO_LIMIT, Settings, Window, rank_history, thread_workspace
from comove.clusters.columns import ABSENT, StreamIndex, check_distinct, move_columns, renumber
from comove.clusters.deltas import Cluster, Delta, Expired, ExpiryReason, Stream
from comove.clusters.prepare import Steps, ticks_remembered
from comove.clusters.ranks import MISSING, ROWS
from comove.clusters.state import TrackerState
from comove.config.schema import ClusterConfig

_UNNAMED_BYTES = 16_384  # of a delta's record, at most: its key, its group and its numbers


class Clustering:
    """`cm_upall.track` moves its `window` and `answer` on. This does what is needed between ticks."""

    def __init__(
        self,
        group: str,
        config: ClusterConfig,
        seq: int = 0,
        ticks: int = 0,
        max_message_bytes: int | None = None,
        *,
        ts: int = 0,
        enabled: bool = True,
        tuned: bool = False,
    ) -> None:
        """It starts empty, and goes on from a group that has had so many deltas and ticks."""
        self.group, self.config, self.enabled = group, config, enabled
        self.index, self._max_message_bytes = StreamIndex(), max_message_bytes
        self.listed: Sequence[Stream] = ()  # the streams of the slices that it is ready for
        self.remembered = ticks_remembered(config) if enabled else 1
        steps = Steps.of(config)
        self._no_memory = steps.no_memory() if enabled else np.empty((0, 1))
        self.answer: Answer = new_answer(group, seq, config.window, config.min_ticks, ticks)
        self.window = Window(
            settings=Settings(
                alpha=float(config.alpha),
                min_streams=config.min_streams,
                max_clusters=config.max_clusters,
                max_members=config.max_members,
                max_growing=config.max_growing or BY_STREAMS,
                max_work=config.max_work or BY_STREAMS,
                clustering=enabled,
                tuned=tuned,
            ),
            steps=steps,
            ticks=ticks,
            ts=ts,
            positions=np.empty(0, np.int32),
            reported=np.empty(0),
            history=np.empty((self.remembered + 1, 0)),
            refusals=np.zeros(self.remembered + 1, np.uint8),
            memory=np.empty((len(self._no_memory), 0)),
            recent=np.empty((config.min_ticks * enabled, ROWS, 0), np.int32),
            max_size=NO_LIMIT,
            work=0,
        )

    @property
    def has_spare_columns(self) -> bool:
        """Whether it has columns for streams that the slices no longer list."""
        return len(self.index) > len(self.listed)

    def register(
        self, streams: Sequence[Stream], pinned: Callable[[], Bools] | None = None
    ) -> Indices | None:
        """Get ready for slices of these streams, and drop the columns that are of no more use.

        `pinned` tells which columns are needed elsewhere. If columns move, returns each one's old column.
        """
        check_distinct(streams)
        window, columns, moved = self.window.fields(), self.index.find(streams), None
        kept = np.zeros(len(self.index) + 1, np.bool_)
        kept[columns] = True
        kept, has_new = kept[:-1], bool(kept[ABSENT])
        if not kept.all():
            kept |= ~np.isnan(window.history).all(axis=0) | ~np.isnan(window.reported)
            if pinned:
                kept |= pinned()
        if has_new or not kept.all():
            moved = self._move(window, kept, streams)
            columns = self.index.find(streams)
        window.positions = np.full(len(self.index), ABSENT, np.int32)
        window.positions[columns] = np.arange(len(columns))
        self.window.assign(window)
        self.listed = streams
        return moved

    def add_columns(self, streams: Iterable[Stream]) -> None:
        """Give these streams a column too. Call `register` before the next slice."""
        window = self.window.fields()
        self._move(window, np.ones(len(self.index), np.bool_), streams)
        self.window.assign(window)

    def rows(self) -> tuple[Indices, Indices]:
        """The rows in the answer of the ended clusters, in order of expiry, and of the growing ones."""
        answer, ended = self.answer.fields(), ended_rows(self.answer)
        return ended[answer.clusters["expiry"][ended].argsort(kind="stable")], answer.rows

    def growing(self) -> list[Cluster]:
        answer = self.answer.fields()
        names, bounds = (
            tuple(self.index.names.take(answer.members).tolist()),
            answer.sets[["lo", "hi"]].tolist(),
        )
        return [
            Cluster(self.group, *fields, names[lo:hi], growing=True)
            for fields, (lo, hi) in zip(described(answer.clusters.take(answer.rows)), bounds, strict=True)
        ]

    def compact(self) -> None:
        """Give back the memory of the answer's free rows. The clusters get other rows."""
        (ended, growing), answer = self.rows(), self.answer.fields()
        _fill_answer(self.answer, answer, answer.clusters.take(np.concatenate([growing, ended])))

    def expiries(self, reason: ExpiryReason) -> list[Delta]:
        """The deltas that would end the answer. It is left as it is."""
        answer, ts = self.answer.fields(), self.window.ts
        clusters = answer.clusters.take(np.concatenate(self.rows()))
        return [
            Expired(self.group, seq, ts, *fields, reason)
            for seq, fields in enumerate(described(clusters), answer.seq)
        ]

    def save(self) -> TrackerState:
        window, answer = self.window.fields(), self.answer.fields()
        kept = np.arange(max(0, window.ticks - self.remembered), window.ticks) % len(window.history)
        timed = (window.ticks - answer.first_tick) * self.enabled
        times, oldest = answer.times[: min(timed, answer.window)], timed % answer.window
        ended = answer.clusters.take(self.rows()[0]) if answer.ended else answer.clusters[:0]
        return TrackerState(
            ticks=window.ticks,
            ts=window.ts,
            seq=answer.seq,
            streams=self.index.names.tolist(),
            reported=window.reported.tobytes(),
            history=window.history.take(kept, axis=0).tobytes(),
            refusals=window.refusals.take(kept).tobytes(),
            times=times[oldest:].tobytes() + times[:oldest].tobytes(),
            growing=_unlinked(answer.clusters.take(answer.rows)),
            members=answer.members.tobytes(),
            superset_starts=answer.sets["superset_start"].tobytes(),
            ended=_unlinked(ended),
        )

    @classmethod
    def load(
        cls,
        group: str,
        config: ClusterConfig,
        state: TrackerState,
        max_message_bytes: int | None = None,
        *,
        enabled: bool = True,
        tuned: bool = False,
    ) -> Self:
        """The growing clusters get the first rows of the answer, and the ended ones follow, each in order."""
        loaded = cls(group, config, state.seq, state.ticks, max_message_bytes, enabled=enabled, tuned=tuned)
        window = loaded.window.fields()
        loaded._move(window, np.empty(0, np.bool_), state.streams)
        ticks = range(state.ticks - len(state.refusals), state.ticks)
        kept = np.arange(ticks.start, ticks.stop) % len(window.history)
        window.history[kept] = np.frombuffer(state.history).reshape(len(ticks), len(state.streams))
        window.refusals[kept] = np.frombuffer(state.refusals, np.uint8)
        window.ts, window.reported = state.ts, _array(state.reported, np.float64)
        loaded.window.assign(window)
        if enabled:
            rank_history(loaded.window, thread_workspace())
            _load_answer(loaded.answer, state)
        return loaded

    def _move(self, window: Window, kept: Bools, added: Iterable[Stream]) -> Indices:
        """Columns keep their order, so each cluster's members stay sorted."""
        self.index, moved = self.index.changed(kept, added)
        window.reported = move_columns(window.reported, moved, np.nan)
        window.history = move_columns(window.history, moved, np.nan)
        window.memory = move_columns(window.memory, moved, self._no_memory)
        window.recent = move_columns(window.recent, moved, MISSING)
        if self._max_message_bytes:
            window.max_size = _most_named(self.index.names.tolist(), self._max_message_bytes)
        if kept.any():
            answer = self.answer.fields()
            answer.members = renumber(answer.members, moved, len(kept))
            self.answer.assign(answer)
        self.listed = ()
        return moved


def described(clusters: AnyArray) -> Iterable[tuple[str, int, int, int, int]]:
    """The `id`, `start`, `end`, `ticks` and `size` of each CLUSTER."""
    ids = clusters["id"].astype(">u8").tobytes().hex(" ", 8).split()
    return zip(ids, *(clusters[field].tolist() for field in ("start", "end", "ticks", "size")), strict=True)


def _most_named(streams: list[Stream], max_message_bytes: int) -> int:
    """How many of these streams a cluster may have. Its ending names them all, and up to half once more."""
    room = (max_message_bytes - _UNNAMED_BYTES) * 2 // 3
    if len(msgspec.json.encode(streams)) <= room:
        return NO_LIMIT
    lengths = np.sort([len(msgspec.json.encode(stream)) + 1 for stream in streams])
    return int(lengths[::-1].cumsum().searchsorted(room, "right"))


def _load_answer(answer: Answer, state: TrackerState) -> None:
    fields, count = answer.fields(), len(state.growing) // CLUSTER.itemsize
    fields.times = _array(state.times, np.int64)
    fields.first_tick = state.ticks - len(fields.times)
    clusters = _array(state.growing + state.ended, CLUSTER)
    growing = clusters[:count]
    fields.sets, fields.members = np.zeros(count, SET), _array(state.members, np.uint32)
    fields.sets["hi"] = growing["size"].cumsum()
    fields.sets["lo"] = fields.sets["hi"] - growing["size"]
    fields.sets["start"] = state.ticks - growing["ticks"]
    fields.sets["superset_start"] = np.frombuffer(state.superset_starts, np.int64)
    _fill_answer(answer, fields, clusters)


def _fill_answer(answer: Answer, fields: Answer, clusters: AnyArray) -> None:
    """`clusters` has the growing ones, in the order of `fields.sets`, and then those that have ended."""
    growing, rows = len(fields.sets), np.arange(len(clusters), dtype=np.int32)
    fields.clusters, fields.rows, fields.rows_used, fields.free = (
        clusters,
        rows[:growing].copy(),
        len(rows),
        NO_ROW,
    )
    fields.ended, fields.ended_members = len(rows) - growing, int(clusters["size"][growing:].sum())
    answer.assign(fields)
    file_ended(answer, rows[growing:])


def _unlinked(clusters: AnyArray) -> bytes:
    """Links between rows mean nothing once the clusters have been stored."""
    clusters["next"] = 0
    return clusters.tobytes()


def _array(stored: bytes, dtype: np.dtype | type) -> AnyArray:
    return np.frombuffer(bytearray(stored), dtype)
