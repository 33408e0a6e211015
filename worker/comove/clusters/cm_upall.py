"""One tick of CM-UPALL (Figure 7) for one group, from reported values to deltas, all in compiled code."""

import threading
from typing import NamedTuple

import numpy as np

from comove.arrays import Bytes, Columns, Floats, Indices
from comove.clusters import delta_table as dt
from comove.clusters.answer import CLUSTER, Answer, Step, advance, size_after
from comove.clusters.candidates import COUNTERS, SET, Candidates, Counters, Sets, within_limits
from comove.clusters.delta_table import DeltaTable, new_delta_table
from comove.clusters.extend import INCOMPLETE, extend
from comove.clusters.maximal import keep_maximal
from comove.clusters.prepare import Steps, changes_values, forget, prepare
from comove.clusters.ranks import MISSING, rank_slice
from comove.clusters.scratch import Scratch, empty, new_scratch, reset, rewind, start_block, zeros
from comove.clusters.search import search
from comove.jit import kernel, subkernel
from comove.jit_structs import CompiledStruct

BY_STREAMS = 0  # as `max_growing` or `max_work`: it follows the number of streams with a value, as below
NO_LIMIT = 1 << 60
INTERRUPTED = -1  # in place of ACCEPTED or a refusal: the slice was not taken

# The defaults. The most that real data has needed is 34 growing clusters a stream, and 7,000 in all.
_GROWING_PER_STREAM, _LEAST_GROWING, _MOST_GROWING = 50, 1_000, 10_000
_LEAST_WORK, _WORK_PER_STREAM = 50_000_000, 200
# `max_growing` also bounds the sum of the growing clusters' sizes, which is what their deltas weigh.
_MEMBERS_PER_CLUSTER, _MEMBERS_PER_STREAM = 50, 200
# Many candidates turn out not to be maximal, so the search goes on until it has passed a limit by this much.
_CANDIDATES_PER_CLUSTER, _SPARE_CANDIDATES = 8, 1_000_000

_CLUSTER_BYTES, _SET_BYTES = CLUSTER.itemsize, SET.itemsize
_per_thread = threading.local()


class Settings(NamedTuple):
    """The settings of clustering, as numbers."""

    alpha: float
    min_streams: int
    max_clusters: int
    max_members: int
    max_growing: int
    max_work: int
    clustering: bool  # if not, a tick is only counted
    tuned: bool  # whether each slice comes with values that take the place of the reported ones


class Window(CompiledStruct):
    """What is kept of a group's latest slices. The last axis of an array has a column for each stream."""

    settings: Settings
    steps: Steps
    ticks: int
    ts: int  # of the latest tick
    positions: Indices  # (streams,) of each column among the values of a slice, or ABSENT
    reported: Floats  # (streams,) at the latest tick
    history: Floats  # (ticks_remembered + 1, streams): what went into preparation, with tick t at `t % len`
    refusals: Bytes  # of the same ticks
    memory: Floats  # of preparation
    recent: Indices  # (min_ticks, ROWS, streams): the ranked slices, with tick t at `t % len`
    max_size: int  # the most streams that a delta has room to name
    work: int  # that the latest tick took


class Workspace(CompiledStruct):
    """Buffers for one tick's `Candidates` and deltas. They are long, but only pages in use take memory."""

    sets: Sets
    members: Columns
    counters: Counters
    table: DeltaTable
    scratch: Scratch


def thread_workspace() -> Workspace:
    try:
        workspace: Workspace = _per_thread.workspace
    except AttributeError:
        sets, members, counters = np.empty(0, SET), np.empty(0, np.uint32), np.empty(1, COUNTERS)
        workspace = _per_thread.workspace = Workspace(
            sets=sets, members=members, counters=counters, table=new_delta_table(), scratch=new_scratch()
        )
    return workspace


@subkernel
def track(
    window: Window,
    answer: Answer,
    values: Floats,
    tuned_values: Floats,
    ts: int,
    refused: int,
    replaying: bool,
    max_bytes: int,
    patience: int,
    workspace: Workspace,
) -> tuple[int, int]:
    """Take the next slice. Returns why it was refused, and how many deltas it has left in `workspace.table`.

    `refused` is ACCEPTED unless the slice is refused from the outset. When `replaying` a stored slice, that
    is believed, and no limit is applied again. `max_bytes` is the most that the answer may take in memory.
    A slice that needs more work than `patience` is INTERRUPTED: the group is then as it was before.
    """
    tick, settings, scratch = window.ticks, window.settings, workspace.scratch
    kept = tick % len(window.refusals)
    window.ticks, window.work = tick + 1, 0
    _arrange(tuned_values if settings.tuned else values, window.positions, window.history[kept])
    if not settings.clustering:
        _note_latest(window, ts, values)
        return refused, 0

    reset(scratch)
    window.refusals[kept] = refused
    streams = _rank_tick(window, tick, scratch)
    if not refused:
        step, refused = _step(window, answer, tick, streams, replaying, max_bytes, patience, workspace)
    if refused == INTERRUPTED:
        window.ticks = tick
        rank_history(window, workspace)
        return refused, 0
    if refused:  # every stream counts as missing, so every growing cluster ends
        window.refusals[kept] = refused
        _blank(window.recent[tick % len(window.recent)])
        _free_buffers(workspace)
        fates, left = (
            empty(scratch, len(answer.sets), np.int32),
            zeros(scratch, len(answer.members), np.bool_),
        )
        fates.fill(INCOMPLETE)
        step = Step(fates, left, workspace.sets, workspace.members)
    _note_latest(window, ts, values)
    advance(answer, tick, ts, refused, step, window.reported, workspace.table, scratch)
    return refused, workspace.table.count


@kernel
def rank_history(window: Window, workspace: Workspace) -> None:
    """Work out `memory` and `recent` anew from `history`."""
    reset(workspace.scratch)
    forget(window.steps, window.memory)
    for ranked in window.recent:
        _blank(ranked)
    for tick in range(max(0, window.ticks - len(window.history) + 1), window.ticks):
        _rank_tick(window, tick, workspace.scratch)


@subkernel
def _note_latest(window: Window, ts: int, values: Floats) -> None:
    window.ts = ts
    _arrange(values, window.positions, window.reported)


@subkernel
def _rank_tick(window: Window, tick: int, scratch: Scratch) -> int:
    """Prepare and rank a tick that is in `history`, and count the streams that then have a value."""
    kept, ranked, used = tick % len(window.refusals), window.recent[tick % len(window.recent)], scratch.used
    values = window.history[kept]
    if changes_values(window.steps):
        space = empty(scratch, (3, len(values)), np.float64)
        prepare(window.steps, window.memory, values, tick, space[0], space[1], space[2])
        values = space[0]
    streams = rank_slice(values, window.settings.alpha, ranked, scratch)
    if window.refusals[kept]:
        _blank(ranked)
    rewind(scratch, used)
    return streams


@kernel
def _enlarge_buffers(workspace: Workspace, sets: int, members: int) -> None:
    workspace.sets = np.empty(max(sets, len(workspace.sets)), SET)
    workspace.members = np.empty(max(members, len(workspace.members)), np.uint32)


@kernel
def _free_buffers(workspace: Workspace) -> None:
    """A tick that was refused may have filled them. `sets` and `members` are then empty."""
    workspace.sets, workspace.members = np.empty(0, SET), np.empty(0, np.uint32)
    start_block(workspace.scratch, 0)
    reset(workspace.scratch)


@kernel
def answer_bytes(clusters: int, growing: int, growing_members: int) -> int:
    """About how much memory an answer of this size takes."""
    return clusters * _CLUSTER_BYTES + growing * _SET_BYTES + growing_members * 4


@subkernel
def _step(
    window: Window,
    answer: Answer,
    tick: int,
    streams: int,
    replaying: bool,
    max_bytes: int,
    patience: int,
    workspace: Workspace,
) -> tuple[Step, int]:
    """Extend the growing clusters, search for new ones, and keep those that are maximal.

    This changes nothing yet. Returns the step, and ACCEPTED or the limit that it passes.
    """
    settings, recent, scratch = window.settings, window.recent, workspace.scratch
    max_growing, max_growing_members, max_work = _tick_limits(settings, streams, replaying)
    may_interrupt, max_work = patience < max_work, min(patience, max_work)
    max_sets = min(_CANDIDATES_PER_CLUSTER * max_growing, settings.max_clusters + _SPARE_CANDIDATES)
    max_members = min(_CANDIDATES_PER_CLUSTER * max_growing_members, settings.max_members)
    if len(workspace.sets) < max_sets or len(workspace.members) < max_members:
        _enlarge_buffers(workspace, max_sets, max_members)
    found = Candidates(workspace.sets, workspace.members, workspace.counters)
    used = found.counters[0]
    used["sets"] = used["members"] = 0
    used["sets_left"], used["members_left"], used["work_left"] = max_sets, max_members, max_work

    fates, left = extend(
        answer.sets, answer.members, recent[tick % len(recent)], settings.min_streams, found, scratch
    )
    if streams >= settings.min_streams:
        before = scratch.used
        search(recent, settings.min_streams, tick - len(recent) + 1, found, scratch)
        rewind(scratch, before)
    sets, members = keep_maximal(found, recent.shape[2], tick - answer.window + 1, scratch)
    step, window.work = Step(fates, left, sets, members), max_work - used["work_left"]

    if may_interrupt and used["work_left"] < 0:
        return step, INTERRUPTED
    if not within_limits(found.counters):
        if used["sets_left"] < 0:
            return (
                step,
                dt.MAX_GROWING if max_sets < settings.max_clusters + _SPARE_CANDIDATES else dt.MAX_CLUSTERS,
            )
        if used["members_left"] < 0:
            return step, dt.MAX_GROWING if max_members < settings.max_members else dt.MAX_MEMBERS
        return step, dt.MAX_WORK
    if replaying:
        return step, dt.ACCEPTED
    if len(sets) > max_growing or len(members) > max_growing_members:
        return step, dt.MAX_GROWING
    for row in range(len(sets)):
        if sets[row]["hi"] - sets[row]["lo"] > window.max_size:
            return step, dt.SLICE_SIZE
    clusters, all_members = size_after(answer, tick, step)
    if clusters > settings.max_clusters:
        return step, dt.MAX_CLUSTERS
    if all_members > settings.max_members:
        return step, dt.MAX_MEMBERS
    fits = not len(sets) or answer_bytes(clusters, len(sets), len(members)) <= max_bytes
    return step, dt.ACCEPTED if fits else dt.CLUSTER_MEMORY


@subkernel
def _tick_limits(settings: Settings, streams: int, replaying: bool) -> tuple[int, int, int]:
    """The most growing clusters, members of those, and work, for a tick of so many streams."""
    if replaying:
        return settings.max_clusters + _SPARE_CANDIDATES, settings.max_members, NO_LIMIT
    growing, work = settings.max_growing, settings.max_work
    if growing == BY_STREAMS:
        growing = max(_LEAST_GROWING, min(_GROWING_PER_STREAM * streams, _MOST_GROWING), streams)
    if work == BY_STREAMS:
        work = _LEAST_WORK + _WORK_PER_STREAM * streams
    return growing, _MEMBERS_PER_CLUSTER * growing + _MEMBERS_PER_STREAM * streams, work


@subkernel
def _arrange(values: Floats, positions: Indices, by_column: Floats) -> None:
    for column in range(len(positions)):
        position = positions[column]
        by_column[column] = values[np.uint32(position)] if position >= 0 else np.nan


@subkernel
def _blank(ranked: Indices) -> None:
    for row in range(ranked.shape[0]):
        for column in range(ranked.shape[1]):
            ranked[row, column] = MISSING
