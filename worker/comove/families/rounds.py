"""A group's families in compiled code: clusters gather through a round, and at its end they vote."""

import numpy as np

from comove.arrays import AnyArray, Bools, Columns, Ints
from comove.clusters.delta_table import BORN
from comove.factorize import factorize
from comove.families.voting import FAMILY, NO_FAMILY, VOTER, vote
from comove.jit import kernel, subkernel
from comove.jit_structs import CompiledStruct, with_room

GROWING = 1 << 62  # as a cluster's last tick
NOT_DUE = -1  # as the tick of the next vote, while nothing changes

STOP = np.dtype([("id", np.uint64), ("last", np.int64)])  # a cluster that grows no more, and its last tick
CHANGE = np.dtype(
    [
        ("slice", np.int64),  # the caller's number for the tick
        ("serial", np.int64),  # the family's
        ("since", np.int64),
        ("ticks", np.int64),  # these two as in `Round`, to make a new family's id from
        ("seq", np.int64),
        ("lo", np.int64),  # the family's message now lists `members[lo:hi]`
        ("hi", np.int64),
    ]
)

_PROBATION = 2  # rounds' worth of ticks together before a stream is listed: more than one chance cluster
_AGE_BITS = 36  # of a sort key, below the size
_VOTER_BYTES = VOTER.itemsize


class Round(CompiledStruct):
    """Who is in which family, and what has happened since the last vote. Streams are numbers."""

    min_streams: int
    length: int  # of a round, in ticks
    linger: int  # rounds for which a family stands without a cluster
    ticks: int
    due: int  # the tick of the next vote
    seq: int  # of the last birth

    streams: AnyArray  # of STREAM
    families: AnyArray  # of FAMILY, oldest first. Row 0 stands for NO_FAMILY
    serials: int  # how many have been given out

    voters: AnyArray  # of VOTER: the clusters that have grown in this round, in order of birth
    voter_count: int
    counted: int  # how many of them were in the last round too
    members: Columns
    member_count: int
    stops: AnyArray  # of STOP, not yet entered in `voters`
    stop_count: int


class FamilyChanges(CompiledStruct):
    """Kernels append to it. Whoever reads the changes sets both counts back to 0."""

    changes: AnyArray  # of CHANGE
    count: int
    members: Columns
    member_count: int


def new_family_changes() -> FamilyChanges:
    return FamilyChanges(changes=np.empty(0, CHANGE), count=0, members=np.empty(0, np.uint32), member_count=0)


@kernel
def unload_changes(out: FamilyChanges) -> tuple[AnyArray, Columns]:
    """The changes and their members, which are good until the next ones are appended."""
    unloaded = out.changes[: out.count], out.members[: out.member_count]
    out.count = out.member_count = 0
    return unloaded


@subkernel
def round_bytes(state: Round) -> int:
    """About how much memory the clusters of this round take."""
    return state.voter_count * _VOTER_BYTES + state.member_count * 4


@subkernel
def update(state: Round, deltas: AnyArray, columns: Columns, number: int, out: FamilyChanges) -> int:
    """Take a tick's deltas, as in a `DeltaTable`, and vote if that is due. Returns the count of `out`."""
    tick, news = state.ticks, False
    state.ticks += 1
    for i in range(len(deltas)):
        delta = deltas[i]
        if delta["type"] == BORN:
            _add_voter(state, delta, columns, tick)
        elif delta["stops"]:
            if state.stop_count == len(state.stops):
                _lengthen_stops(state)
            stop = state.stops[state.stop_count]
            stop["id"], stop["last"], state.stop_count = delta["id"], tick - 1, state.stop_count + 1
        news |= delta["type"] == BORN or delta["stops"]
    if news and state.due == NOT_DUE:
        state.due = tick + state.length
    if tick == state.due:
        _hold_vote(state, tick, number, out)
    return out.count


@kernel
def _lengthen_stops(state: Round) -> None:
    state.stops = with_room(state.stops, state.stop_count, 16)


@kernel
def _add_voter(state: Round, birth: np.void, columns: Columns, tick: int) -> None:
    lo, size = state.member_count, birth["size"]
    if state.voter_count == len(state.voters):
        state.voters = with_room(state.voters, state.voter_count, 16)
    if lo + size > len(state.members):
        state.members = with_room(state.members, lo, size + 64)
    voter, members = state.voters[state.voter_count], state.members
    voter["id"], voter["start"], voter["lo"], voter["hi"] = birth["id"], birth["start"], lo, lo + size
    voter["first"], voter["last"], voter["age"], voter["gain"] = tick - birth["ticks"] + 1, GROWING, 0, 0
    for i in range(np.uint64(size)):
        members[np.uint64(lo) + i] = columns[np.uint64(birth["lo"]) + i]
    state.voter_count, state.member_count, state.seq = state.voter_count + 1, lo + size, birth["seq"]


@kernel
def enter_stops(state: Round) -> None:
    """Give the voters that have stopped their last tick."""
    if not state.stop_count:
        return
    voters, stops = state.voters[: state.voter_count], state.stops[: state.stop_count]
    ids, rows = np.empty(len(voters) + len(stops), np.uint64), np.empty(len(voters) + len(stops), np.int32)
    for i in range(len(ids)):
        ids[i] = voters[i]["id"] if i < len(voters) else stops[i - len(voters)]["id"]
    factorize(ids.view(np.int64), rows)
    for i in range(len(stops)):
        voters[rows[len(voters) + i]]["last"] = stops[i]["last"]
    state.stop_count = 0


@kernel
def _hold_vote(state: Round, tick: int, number: int, out: FamilyChanges) -> None:
    """No further vote is due if this one was among the same clusters as the last, and changed nothing."""
    enter_stops(state)
    streams, before = state.streams, state.families
    voters, members = state.voters[: state.voter_count], state.members[: state.member_count]
    is_steady = len(voters) == state.counted
    for voter in voters:
        is_steady &= voter["last"] == GROWING
    streams_before = streams.view(np.uint8)[: len(streams) * streams.itemsize * is_steady].copy()
    families = np.zeros(len(before) + len(voters), FAMILY)
    for row in range(len(before)):
        families[row] = before[row]

    order = _largest_first(voters, tick, state.length, state.counted)
    settings = state.min_streams, state.length, state.linger
    touched = vote(streams, families, len(before), (members, voters, order), *settings)
    for row in range(len(before), len(families)):
        families[row]["serial"], state.serials = state.serials, state.serials + 1
    changed = _relist(streams, touched, len(families), state.min_streams, state.length)
    _append_changes(state, families, changed, touched, number, out)
    state.families = families[: _drop_empty(streams, touched, families)].copy()
    _keep_growing(state)

    is_steady &= _same(streams_before, streams.view(np.uint8)[: len(streams_before)])
    is_steady &= _same(before.view(np.uint8), state.families.view(np.uint8))
    state.due = NOT_DUE if is_steady else tick + state.length


@kernel
def _largest_first(voters: AnyArray, tick: int, length: int, counted: int) -> Ints:
    """Set each voter's `age` and `gain`, and return their order: largest, then oldest, then first born."""
    keys = np.empty(len(voters), np.int64)
    for row in range(len(voters)):
        voter, end = voters[row], min(voters[row]["last"], tick)
        voter["age"] = end - voter["first"] + 1
        voter["gain"] = end - (tick - length) if row < counted else voter["age"]
        keys[row] = -((voter["hi"] - voter["lo"]) << _AGE_BITS | voter["age"])
    return np.argsort(keys, kind="mergesort")


@kernel
def _relist(streams: AnyArray, touched: Columns, count: int, min_streams: int, length: int) -> Bools:
    """Bring `published_family` up to date. Returns for each of `count` families whether its list changed."""
    listed, sizes = np.empty(len(touched), np.uint32), np.zeros(count, np.int64)
    for i in range(len(touched)):
        own = streams[touched[i]]
        has_place = (own["published_family"] == own["family"]) | (own["support"] >= _PROBATION * length)
        listed[i] = own["family"] if has_place else NO_FAMILY
        sizes[listed[i]] += 1
    changed = np.zeros(count, np.bool_)
    for i in range(len(touched)):
        own, published = streams[touched[i]], listed[i] if sizes[listed[i]] >= min_streams else NO_FAMILY
        if published != own["published_family"]:
            changed[published] = changed[own["published_family"]] = True
            own["published_family"] = published
    changed[NO_FAMILY] = False
    return changed


@kernel
def _append_changes(
    state: Round, families: AnyArray, changed: Bools, touched: Columns, number: int, out: FamilyChanges
) -> None:
    streams, places = state.streams, np.zeros(len(families), np.int64)
    for stream in touched:
        places[streams[stream]["published_family"]] += 1
    filled = out.member_count
    for row in range(len(families)):
        if changed[row]:
            out.changes = with_room(out.changes, out.count, 1)
            change, family, out.count = out.changes[out.count], families[row], out.count + 1
            change["slice"], change["serial"], change["since"] = number, family["serial"], family["since"]
            change["ticks"], change["seq"] = state.ticks, state.seq
            change["lo"], change["hi"] = filled, filled + places[row]
            places[row], filled = change["lo"], change["hi"]
    members = out.members = with_room(out.members, out.member_count, filled - out.member_count)
    out.member_count = filled
    for stream in touched:
        row = streams[stream]["published_family"]
        if changed[row]:
            members[places[row]] = stream
            places[row] += 1


@kernel
def _drop_empty(streams: AnyArray, touched: Columns, families: AnyArray) -> int:
    """Move the families that have streams to the front, in the same order, and return the rows in use."""
    kept, rows = np.zeros(len(families), np.bool_), np.zeros(len(families), np.int32)
    for stream in touched:
        kept[np.uint32(streams[stream]["family"])] = True
    for row in range(1, len(families)):
        rows[row] = rows[row - 1] + kept[row]
        if kept[row]:
            families[rows[row]] = families[row]
    for stream in touched:
        own = streams[stream]
        own["family"] = rows[np.uint32(own["family"])]
        own["published_family"] = rows[np.uint32(own["published_family"])]
    return int(rows[-1] + 1)


@kernel
def _keep_growing(state: Round) -> None:
    """Begin the next round with the voters that still grow, in arrays that have little to spare."""
    count = filled = 0
    before, members_before = state.voters[: state.voter_count], state.members
    for voter in before:
        if voter["last"] == GROWING:
            count, filled = count + 1, filled + voter["hi"] - voter["lo"]
    voters, members = np.empty(count, VOTER), np.empty(filled, np.uint32)
    count = filled = 0
    for voter in before:
        if voter["last"] == GROWING:
            voters[count] = voter
            voters[count]["lo"], voters[count]["age"], voters[count]["gain"] = filled, 0, 0
            for at in range(np.uint64(voter["lo"]), np.uint64(voter["hi"])):
                members[np.uint64(filled)] = members_before[at]
                filled += 1
            voters[count]["hi"], count = filled, count + 1
    state.voters, state.members, state.stops = voters, members, np.empty(0, STOP)
    state.voter_count, state.counted, state.member_count = count, count, filled


@subkernel
def _same(a: AnyArray, b: AnyArray) -> bool:
    differences = len(a) != len(b)
    for i in range(min(len(a), len(b))):
        differences |= a[i] != b[i]
    return not differences
