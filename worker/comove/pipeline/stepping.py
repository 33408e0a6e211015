"""Ticks of many groups in one call into compiled code: clusters, families and the messages' JSON.

Each group has a slot: a place in a `SlotList`, and a row of STATUS.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import typed

from comove.arrays import AnyArray, Bytes, Floats, Indices, Ints
from comove.clusters import delta_table as dt
from comove.clusters.answer import Answer, list_growing
from comove.clusters.cm_upall import INTERRUPTED, NO_LIMIT, Window, Workspace, answer_bytes, track
from comove.clusters.delta_json import (
    JsonNames,
    Lines,
    new_lines,
    write_born_ids,
    write_clusters,
    write_deltas,
)
from comove.families.rounds import FamilyChanges, Round, new_family_changes, round_bytes, update
from comove.jit import kernel, subkernel
from comove.jit_structs import CompiledStruct

STATUS = np.dtype(
    [
        ("ticks", np.int64),
        ("seq", np.int64),
        ("clusters", np.int64),
        ("rows", np.int64),  # that its answer has room for
        ("excess_bytes", np.int64),  # of clusters, beyond what any group of its size may have
        ("peak_cost", np.int64),  # of its recent ticks
        ("service", np.int64),  # the cost of its ticks so far: see `fairness`
        ("tidy_at", np.int64),  # the tick at which to look for columns to drop
        ("is_tuned", np.bool_),
    ],
    align=True,
)
OUTCOME = np.dtype([(name, np.int64) for name in ("position", "tick", "deltas", "cost", "refused")])

FREE_BYTES_PER_STREAM = 512

# A tick's cost, in roughly nanoseconds, is its counted work and these. It decides only whose turn it is.
_TICK_COST, _STREAM_COST, _DELTA_COST, _BYTE_COST = 3_000, 40, 2_000, 4
# A tick may be interrupted once its work passes this much, plus some multiple of its group's peak cost.
_PATIENCE, _SURPRISE = 500_000, 4

Compiled = tuple[Window, Answer, Round, JsonNames]  # one group
# Numba's typed list of those. Only kernels touch it, as its methods would be compiled at every start.
SlotList = Any
_Slices = tuple[Indices, Ints, Ints, Floats, Bytes]
_Limits = tuple[int, int, bool, bool]


class Wanted(NamedTuple):
    """Which results are made."""

    deltas: bool = True
    families: bool = True
    clusters: bool = False  # the changes to the table of clusters


class Buffers(CompiledStruct):
    """Where the kernels leave results."""

    changes: FamilyChanges
    deltas: Lines
    settled: Lines  # see `write_clusters`
    born: Lines
    counts: Ints  # of deltas, by type


def new_buffers() -> Buffers:
    return Buffers(
        changes=new_family_changes(),
        deltas=new_lines(),
        settled=new_lines(),
        born=new_lines(),
        counts=np.zeros(len(dt.TYPES), np.int64),
    )


@kernel
def new_slots(window: Window, answer: Answer, families: Round, names: JsonNames) -> SlotList:
    """A list with one slot."""
    slots = typed.List()
    slots.append((window, answer, families, names))
    return slots


@kernel
def put(
    slots: SlotList,
    status: AnyArray,
    slot: int,
    window: Window,
    answer: Answer,
    families: Round,
    names: JsonNames,
) -> None:
    """Put a group in a slot, which may be the first that does not exist yet."""
    if slot == len(slots):
        slots.append((window, answer, families, names))
    slots[slot] = window, answer, families, names
    _update_status(status[slot], window, answer, families)


@kernel
def step(
    slots: SlotList,
    status: AnyArray,
    slices: _Slices,
    tuned: tuple[Floats, Ints],
    order: Ints,
    limits: _Limits,
    wanted: Wanted,
    workspace: Workspace,
    out: Buffers,
) -> AnyArray:
    """Track the slices at the positions in `order`, until their cost reaches a budget. Returns each OUTCOME.

    `slices` has their slots, and their `ts`, `bounds`, `values` and `refused` as in a batch.
    `tuned` has what the tuners made of slices, end to end, and where each slice's begins and ends.
    `limits` has the budget, the most excess bytes that a group may come to, whether this is a replay,
    and whether it may interrupt. If so, a group whose tick costs far more than its last ones is left out from
    that tick on, so that even many groups that explode at once do not hold up the others.
    """
    outcomes, is_interrupted = np.empty(len(order), OUTCOME), np.zeros(len(status), np.bool_)
    slot_of, budget, done = slices[0], limits[0], 0
    for position in order:
        if budget <= 0:
            break
        slot, outcome = slot_of[position], outcomes[done]
        if is_interrupted[slot]:
            continue
        outcome["position"] = position
        _tick(slots[slot], status[slot], outcome, slices, tuned, limits, wanted, workspace, out)
        budget -= outcome["cost"]
        if outcome["refused"] == INTERRUPTED:
            is_interrupted[slot] = True
        else:
            done += 1
    return outcomes[:done]


@subkernel
def _tick(
    group: Compiled,
    own: np.void,
    outcome: np.void,
    slices: _Slices,
    tuned: tuple[Floats, Ints],
    limits: _Limits,
    wanted: Wanted,
    workspace: Workspace,
    out: Buffers,
) -> None:
    """Track the slice at the outcome's `position`, and fill in the outcome. `own` is the group's STATUS."""
    (window, answer, families, names), (_, times, bounds, values, refusals) = group, slices
    _, max_excess, replaying, may_interrupt = limits
    i, table, length = outcome["position"], workspace.table, out.deltas.length
    max_bytes = max_excess + FREE_BYTES_PER_STREAM * len(window.positions) - round_bytes(families)
    patience = _PATIENCE + _SURPRISE * own["peak_cost"] + _STREAM_COST * window.history.size
    reported = bands = values[bounds[i] : bounds[i + 1]]
    if window.settings.tuned:
        tuned_values, spans = tuned
        both = tuned_values[spans[i, 0] : spans[i, 1]]
        reported, bands = both[: len(both) // 2], both[len(both) // 2 :]
    outcome["tick"] = window.ticks
    outcome["refused"], outcome["deltas"] = track(
        window,
        answer,
        reported,
        bands,
        times[i],
        int(np.int64(refusals[i])),
        replaying,
        max_bytes,
        patience if may_interrupt else NO_LIMIT,
        workspace,
    )
    if outcome["refused"] == INTERRUPTED:
        outcome["cost"], own["peak_cost"] = patience, _SURPRISE * patience
        return
    deltas, columns = table.deltas[: outcome["deltas"]], table.columns[: table.column_count]
    if wanted.families and window.settings.clustering:
        update(families, deltas, columns, i, out.changes)
    if wanted.deltas and len(deltas):
        write_deltas(deltas, columns, times[i], names, out.deltas)
        for row in range(len(deltas)):
            out.counts[deltas[row]["type"]] += 1
    if wanted.clusters and len(deltas):
        write_clusters(deltas, columns, False, names, out.settled)
        write_born_ids(deltas, out.born)

    cost = window.work + _TICK_COST + _STREAM_COST * len(window.positions)
    outcome["cost"] = cost = cost + _DELTA_COST * len(deltas) + _BYTE_COST * (out.deltas.length - length)
    own["peak_cost"] = max(cost, own["peak_cost"] - own["peak_cost"] // 32)
    own["service"] += cost
    _update_status(own, window, answer, families)


@kernel
def write_growing(slots: SlotList, chosen: Ints, workspace: Workspace, out: Lines) -> None:
    """Write the growing clusters of the chosen slots, as `write_clusters` does."""
    for slot in chosen:
        _, answer, _, names = slots[slot]
        write_clusters(list_growing(answer, workspace.table), answer.members, True, names, out)


@subkernel
def _update_status(own: np.void, window: Window, answer: Answer, families: Round) -> None:
    own["ticks"], own["seq"], own["rows"] = window.ticks, answer.seq, len(answer.clusters)
    own["clusters"] = answer.ended + len(answer.sets)
    held = answer_bytes(own["clusters"], len(answer.sets), len(answer.members)) + round_bytes(families)
    own["excess_bytes"] = max(0, held - FREE_BYTES_PER_STREAM * len(window.positions))
