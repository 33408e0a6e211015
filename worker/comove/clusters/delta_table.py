"""Deltas as rows of an array, which is how kernels give them."""

import numpy as np

from comove.arrays import AnyArray, Columns
from comove.clusters.deltas import REFUSALS, EndReason, ExpiryReason
from comove.jit import kernel, subkernel
from comove.jit_structs import CompiledStruct

TYPES = ("born", "expanded", "ended", "expired", "overflow")
BORN, EXPANDED, ENDED, EXPIRED, OVERFLOW = range(len(TYPES))
END_REASONS: tuple[EndReason, ...] = ("parted", "missing", "filtered")
PARTED, MISSING, FILTERED = range(len(END_REASONS))
EXPIRY_REASONS: tuple[ExpiryReason, ...] = ("aged_out", "subsumed")
AGED_OUT, SUBSUMED = range(len(EXPIRY_REASONS))
ACCEPTED, MAX_CLUSTERS, MAX_MEMBERS, MAX_WORK, SLICE_SIZE, MAX_GROWING, CLUSTER_MEMORY = range(len(REFUSALS))

DELTA = np.dtype(
    [
        ("seq", np.int64),  # these six as in the message
        ("id", np.uint64),
        ("start", np.int64),
        ("end", np.int64),
        ("ticks", np.int64),
        ("size", np.int64),
        ("lo", np.int64),  # a birth's or an ending's streams are the `size` columns from here on,
        ("hi", np.int64),  # and those that `left` follow, up to here
        ("cluster", np.int32),  # its row in the answer, which is the same for all its life
        ("type", np.uint8),
        ("reason", np.uint8),  # a position in END_REASONS, EXPIRY_REASONS or REFUSALS, by the type
        ("stops", np.bool_),  # whether the cluster grew until this delta, and now no longer does
    ],
    align=True,
)


class DeltaTable(CompiledStruct):
    """The deltas of one tick, and the streams that they name. The arrays may be longer than their counts."""

    deltas: AnyArray  # of DELTA
    count: int
    columns: Columns
    column_count: int


def new_delta_table() -> DeltaTable:
    return DeltaTable(deltas=np.empty(0, DELTA), count=0, columns=np.empty(0, np.uint32), column_count=0)


@subkernel
def clear(table: DeltaTable, deltas: int, columns: int) -> None:
    """Empty the table, and make room in it."""
    table.count = table.column_count = 0
    if len(table.deltas) < deltas or len(table.columns) < columns:
        _enlarge(table, deltas, columns)


@kernel
def _enlarge(table: DeltaTable, deltas: int, columns: int) -> None:
    if len(table.deltas) < deltas:
        table.deltas = np.empty(2 * deltas, DELTA)
    if len(table.columns) < columns:
        table.columns = np.empty(2 * columns, np.uint32)
