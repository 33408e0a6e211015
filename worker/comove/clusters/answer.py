"""A group's answer: its clusters with their ids, and the deltas that tell how a tick changes them.

A cluster keeps one row of `clusters` for life. Once it has ended its streams are of no more use here, and its
tick of expiry is known. It then waits for that tick in a timing wheel, and costs no work meanwhile.
"""

from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from comove.arrays import AnyArray, Bits, Bools, Columns, Floats, Indices, Ints
from comove.clusters import delta_table as dt
from comove.clusters import extend
from comove.clusters.candidates import NEW, SET, Sets
from comove.clusters.delta_table import DeltaTable, clear
from comove.clusters.scratch import Scratch, empty, zeros
from comove.jit import kernel, subkernel
from comove.jit_structs import CompiledStruct, with_room

# Snapshots hold these records as they are.
CLUSTER = np.dtype(
    [
        ("id", np.uint64),  # these five as in a delta
        ("start", np.int64),
        ("end", np.int64),
        ("ticks", np.int64),
        ("size", np.int32),
        ("next", np.int32),  # the next row in its list: a spoke of the wheel, or the free rows
        ("expiry", np.int64),  # once it has ended: the tick at which it expires, and why
        ("reason", np.uint8),
    ]
)
_SPOKE = np.dtype([("first", np.int32), ("last", np.int32)])
NO_ROW = -1
_ODD = np.uint64(0x9E3779B97F4A7C15)  # multiplying by an odd number maps 64-bit numbers one to one


class Answer(CompiledStruct):
    salt: int  # makes the ids of different groups differ
    seq: int  # of the next delta
    window: int
    min_ticks: int

    sets: Sets  # the growing clusters, in the order of their deltas
    members: Columns
    rows: Indices  # each one's row in `clusters`

    clusters: AnyArray  # of CLUSTER
    rows_used: int  # the rows from here on have never been used
    free: int  # the first of the rows that are free again
    wheel: AnyArray  # of _SPOKE: a list of the ended clusters for each value of `expiry % len(wheel)`
    ended: int  # how many there are
    ended_members: int  # the sum of their sizes

    times: Ints  # of the window's ticks: that of tick t is at `(t - first_tick) % window`
    first_tick: int


class Step(NamedTuple):
    """What a tick does to the growing clusters."""

    fates: Indices  # of those that grew a tick ago, and `left` of their members: see `extend`
    left: Bools
    sets: Sets  # those that grow now
    members: Columns


def new_answer(group: str, seq: int, window: int, min_ticks: int, first_tick: int) -> Answer:
    return Answer(
        salt=int.from_bytes(blake2b(group.encode(), digest_size=8).digest(), signed=True),
        seq=seq,
        window=window,
        min_ticks=min_ticks,
        sets=np.empty(0, SET),
        members=np.empty(0, np.uint32),
        rows=np.empty(0, np.int32),
        clusters=np.empty(0, CLUSTER),
        rows_used=0,
        free=NO_ROW,
        wheel=np.full(1, NO_ROW, _SPOKE),
        ended=0,
        ended_members=0,
        times=np.empty(0, np.int64),
        first_tick=first_tick,
    )


@kernel
def cluster_ids(salt: int, births: Ints) -> Bits:
    ids = np.empty(len(births), np.uint64)
    for i in range(len(births)):
        ids[i] = _cluster_id(salt, births[i])
    return ids


@subkernel
def _cluster_id(salt: int, seq: int) -> np.uint64:
    """The id of the cluster whose birth has this `seq`. So no id is used twice in a group."""
    return (np.uint64(salt) + np.uint64(seq)) * _ODD


@subkernel
def size_after(answer: Answer, tick: int, step: Step) -> tuple[int, int]:
    """How many clusters the answer would have after the step, and the sum of their sizes."""
    count, members = answer.ended + len(step.sets), answer.ended_members + len(step.members)
    sets, clusters, wheel = answer.sets, answer.clusters, answer.wheel
    for row in range(len(sets)):
        if (
            step.fates[row] != extend.EXPANDED
            and _expiry(sets[row], tick, answer.window, answer.min_ticks) > tick
        ):
            count, members = count + 1, members + sets[row]["hi"] - sets[row]["lo"]
    row = wheel[tick % len(wheel)]["first"]
    while row != NO_ROW:
        if clusters[row]["expiry"] == tick:
            count, members = count - 1, members - clusters[row]["size"]
        row = clusters[row]["next"]
    return count, members


@subkernel
def advance(
    answer: Answer,
    tick: int,
    ts: int,
    refused: int,
    step: Step,
    reported: Floats,
    table: DeltaTable,
    scratch: Scratch,
) -> None:
    """Take a step, and put its deltas in the table: an overflow, endings, expiries, growth and births."""
    at = (tick - answer.first_tick) % answer.window
    if at == len(answer.times):
        _lengthen_times(answer)
    answer.times[at] = ts
    if not (refused or answer.ended or len(answer.sets) or len(step.sets)):
        table.count = table.column_count = 0
        return

    most_deltas = 1 + answer.ended + 2 * len(answer.sets) + len(step.sets)
    clear(table, most_deltas, 2 * len(answer.members) + len(step.members) + 1)
    if refused:
        overflow = table.deltas[0]
        overflow["type"], overflow["reason"], overflow["stops"] = dt.OVERFLOW, refused, False
        table.count += 1
    _end(answer, tick, refused != dt.ACCEPTED, step, reported, table)
    _expire(answer, tick, step, table, scratch)
    _grow(answer, tick, ts, step, table, scratch)
    deltas = table.deltas
    for row in range(table.count):
        deltas[row]["seq"], answer.seq = answer.seq, answer.seq + 1


@subkernel
def _end(answer: Answer, tick: int, refused: bool, step: Step, reported: Floats, table: DeltaTable) -> None:
    """Tell of the clusters that did not hold, and put them in the wheel."""
    sets, members, rows, clusters = answer.sets, answer.members, answer.rows, answer.clusters
    deltas, columns, wheel = table.deltas, table.columns, answer.wheel
    window, min_ticks = answer.window, answer.min_ticks
    for before in range(len(sets)):
        if step.fates[before] == extend.EXPANDED:
            continue
        cluster, delta = clusters[rows[before]], deltas[table.count]
        lo, hi, filled = np.uint64(sets[before]["lo"]), np.uint64(sets[before]["hi"]), table.column_count
        _describe(delta, dt.ENDED, rows[before], cluster)
        delta["lo"], delta["stops"], silent = filled, True, refused
        for at in range(lo, hi):
            silent |= np.isnan(reported[members[at]])
            columns[np.uint64(filled)] = members[at]
            filled += 1
        for at in range(lo, hi):
            columns[np.uint64(filled)] = members[at]
            filled += step.left[at]
        parted = step.fates[before] == extend.PARTED
        delta["hi"], delta["reason"] = filled, dt.PARTED if parted else dt.MISSING if silent else dt.FILTERED
        table.count, table.column_count = table.count + 1, filled

        cluster["expiry"] = _expiry(sets[before], tick, window, min_ticks)
        cluster["reason"] = dt.AGED_OUT if cluster["expiry"] == tick + window - min_ticks else dt.SUBSUMED
        _append(wheel, clusters, rows[before])
        answer.ended += 1
        answer.ended_members += cluster["size"]
    if len(wheel) < min(answer.ended, window):
        _enlarge_wheel(answer)


@subkernel
def _expiry(ended: np.void, tick: int, window: int, min_ticks: int) -> int:
    """When a set that ends at this tick will expire.

    That is when too few of its ticks are left in the window (line 4 of Figure 7), or sooner if the window's
    edge reaches the start of a superset. Any such superset was growing beside it, so it is known by now.
    """
    return int(min(ended["superset_start"] + window - 1, tick + window - min_ticks))


@subkernel
def _expire(answer: Answer, tick: int, step: Step, table: DeltaTable, scratch: Scratch) -> None:
    """Drop the ended clusters that are due, and then those that held but are no longer maximal."""
    clusters, deltas, wheel, rows, count = (
        answer.clusters,
        table.deltas,
        answer.wheel,
        answer.rows,
        table.count,
    )
    spoke = wheel[tick % len(wheel)]
    row, spoke["first"] = spoke["first"], NO_ROW
    while row != NO_ROW:
        cluster, following = clusters[row], clusters[row]["next"]
        if cluster["expiry"] == tick:
            _describe(deltas[count], dt.EXPIRED, row, cluster)
            deltas[count]["reason"] = cluster["reason"]
            answer.ended, answer.ended_members = answer.ended - 1, answer.ended_members - cluster["size"]
            cluster["next"], answer.free, count = answer.free, row, count + 1
        else:
            _append(wheel, clusters, row)
        row = following

    goes_on = zeros(scratch, len(rows), np.bool_)
    for now in range(len(step.sets)):
        if step.sets[now]["parent"] != NEW:
            goes_on[step.sets[now]["parent"]] = True
    for before in range(len(rows)):
        if step.fates[before] == extend.EXPANDED and not goes_on[before]:
            row = rows[before]
            _describe(deltas[count], dt.EXPIRED, row, clusters[row])
            deltas[count]["reason"], deltas[count]["stops"] = dt.SUBSUMED, True
            clusters[row]["next"], answer.free, count = answer.free, row, count + 1
    table.count = count


@subkernel
def _grow(answer: Answer, tick: int, ts: int, step: Step, table: DeltaTable, scratch: Scratch) -> None:
    """Tell of each cluster that grows now."""
    sets, members, rows_before, times = step.sets, step.members, answer.rows, answer.times
    rows, deltas, columns = empty(scratch, len(sets), np.int32), table.deltas, table.columns
    if answer.rows_used + len(sets) > len(answer.clusters):
        _add_rows(answer, len(sets))
    clusters = answer.clusters
    for now in range(len(sets)):
        found, delta = sets[now], deltas[table.count]
        if found["parent"] != NEW:
            rows[now] = rows_before[found["parent"]]
            cluster = clusters[rows[now]]
            cluster["end"], cluster["ticks"] = ts, cluster["ticks"] + 1
            _describe(delta, dt.EXPANDED, rows[now], cluster)
        else:
            if answer.free == NO_ROW:
                rows[now], answer.rows_used = answer.rows_used, answer.rows_used + 1
            else:
                rows[now], answer.free = answer.free, clusters[answer.free]["next"]
            cluster, size, filled = clusters[rows[now]], found["hi"] - found["lo"], table.column_count
            cluster["id"], cluster["size"] = _cluster_id(answer.salt, answer.seq + table.count), size
            cluster["start"] = times[(found["start"] - answer.first_tick) % answer.window]
            cluster["end"], cluster["ticks"] = ts, tick - found["start"] + 1
            cluster["expiry"] = cluster["reason"] = 0
            _describe(delta, dt.BORN, rows[now], cluster)
            for i in range(np.uint64(size)):
                columns[np.uint64(filled) + i] = members[np.uint64(found["lo"]) + i]
            delta["lo"], delta["hi"], table.column_count = filled, filled + size, filled + size
        table.count += 1
    _keep_growing(answer, step, rows)


@subkernel
def _keep_growing(answer: Answer, step: Step, rows: Indices) -> None:
    """Copy the growing clusters out of the tick's scratch space."""
    if len(answer.sets) != len(step.sets) or len(answer.members) != len(step.members):
        _resize_growing(answer, len(step.sets), len(step.members))
    sets, members, kept_rows = answer.sets, answer.members, answer.rows
    for now in range(len(sets)):
        sets[now], kept_rows[now] = step.sets[now], rows[now]
    for at in range(len(members)):
        members[at] = step.members[at]


# These four allocate, which the subkernels that call them cannot.


@kernel
def _resize_growing(answer: Answer, sets: int, members: int) -> None:
    answer.sets, answer.rows = np.empty(sets, SET), np.empty(sets, np.int32)
    answer.members = np.empty(members, np.uint32)


@kernel
def _add_rows(answer: Answer, count: int) -> None:
    answer.clusters = with_room(answer.clusters, answer.rows_used, count)


@kernel
def _lengthen_times(answer: Answer) -> None:
    answer.times = with_room(answer.times, len(answer.times), 16)


@kernel
def _enlarge_wheel(answer: Answer) -> None:
    file_ended(answer, ended_rows(answer))


@subkernel
def _describe(delta: np.void, kind: int, row: int, cluster: np.void) -> None:
    delta["type"], delta["cluster"], delta["stops"], delta["id"] = kind, row, False, cluster["id"]
    delta["start"], delta["end"] = cluster["start"], cluster["end"]
    delta["ticks"], delta["size"] = cluster["ticks"], cluster["size"]


@kernel
def list_growing(answer: Answer, table: DeltaTable) -> AnyArray:
    """A DELTA for each growing cluster, whose streams are in `answer.members`. It borrows the table."""
    sets, rows, clusters = answer.sets, answer.rows, answer.clusters
    clear(table, len(sets), 0)
    deltas = table.deltas[: len(sets)]
    for now in range(len(sets)):
        _describe(deltas[now], dt.EXPANDED, rows[now], clusters[rows[now]])
        deltas[now]["lo"] = sets[now]["lo"]
    return deltas


@kernel
def ended_rows(answer: Answer) -> Indices:
    """The rows of the ended clusters. Those of one expiry are in the order in which they ended."""
    rows, clusters, count = np.empty(answer.ended, np.int32), answer.clusters, 0
    for spoke in answer.wheel:
        row = spoke["first"]
        while row != NO_ROW:
            rows[count], row, count = row, clusters[row]["next"], count + 1
    return rows


@kernel
def file_ended(answer: Answer, rows: Indices) -> None:
    """Make a new wheel of these rows, with so many spokes that few clusters are met before they are due."""
    wheel, clusters = np.empty(max(1, min(2 * len(rows), answer.window)), _SPOKE), answer.clusters
    for spoke in wheel:
        spoke["first"] = NO_ROW
    for row in rows:
        _append(wheel, clusters, row)
    answer.wheel = wheel


@subkernel
def _append(wheel: AnyArray, clusters: AnyArray, row: int) -> None:
    spoke = wheel[clusters[row]["expiry"] % len(wheel)]
    if spoke["first"] == NO_ROW:
        spoke["first"] = row
    else:
        clusters[spoke["last"]]["next"] = row
    spoke["last"], clusters[row]["next"] = row, NO_ROW
