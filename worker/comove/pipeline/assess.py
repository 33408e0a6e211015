"""How far one group's readings are complete, going by the streams that have been heard.

`consensus.py` says what time it is in the group. From there:

    grace is learned   a tick may close once the group's time is a grace past its end, and each regular
                       stream has passed it or has been overdue for the idle timeout
    grace is set       a tick may close once the streams are a grace past its end

Whether the input's partitions hold more for that tick is the concern of `watermarks.py`.
"""

import numpy as np

from comove.arrays import AnyArray, Ints
from comove.jit import kernel, subkernel
from comove.pipeline.consensus import CONSENSUS, drop_gone, find_edge, find_medians, is_old
from comove.pipeline.streams import STEADY_AFTER, Moment
from comove.pipeline.waits import (
    FIRST_WAIT_NS,
    LEAST_IDLE_TIMEOUT_NS,
    MAX_STRAGGLE_NS,
    end_round,
    is_round_over,
    learned_grace,
    learned_idle_timeout,
    note_lateness,
    restart_round,
)
from comove.selection import select
from comove.times import DAY, FOREVER, NEVER

_NEVER_SET_NS = 365 * DAY  # a clock this far behind the group's was never set

AFTER_BATCH, BEFORE_CLOSING, AT_POLL = range(3)  # the occasions on which groups are assessed


@kernel
def assess(
    watched_ns: int,
    occasion: int,
    moment: Moment,
    groups: AnyArray,
    progress: AnyArray,
    waits: AnyArray,
    streams: AnyArray,
    lanes: AnyArray,
) -> None:
    """Update the groups' `candidate` and `flush`, and the `front` of their lanes.

    At a poll of the end offsets that is done for all groups, which have then been watched for a further
    `watched_ns`. Otherwise it is done for those whose new readings pay for a pass over their streams.
    """
    consensus, lowest = np.zeros(1, CONSENSUS), np.empty(lanes.shape[1], np.int64)
    scratch = np.empty(0, np.int64)
    for number in range(len(groups)):
        group, state = groups[number], progress[number]
        enough = state["members"]
        if state["is_paused"]:
            enough = 1
        elif occasion == BEFORE_CLOSING and moment.is_caught_up and not group["learns_grace"]:
            enough //= 4 * lanes.shape[1]  # as a few readings may have completed a tick
        if occasion == AT_POLL or state["unassessed"] >= max(1, enough):
            own = streams[state["first"] : state["first"] + group["streams"]]
            if len(scratch) < len(own):
                scratch = np.empty(2 * len(own), np.int64)
            _assess(
                group,
                state,
                waits[number],
                own,
                lanes[number],
                moment,
                watched_ns,
                consensus,
                scratch,
                lowest,
            )


@kernel
def _assess(
    group: np.void,
    state: np.void,
    waits: np.void,
    streams: AnyArray,
    lanes: AnyArray,
    moment: Moment,
    watched_ns: int,
    one_consensus: AnyArray,
    scratch: Ints,
    lowest: Ints,
) -> None:
    """The last three are room to work in. `scratch` has a row for each stream, and `lowest` for each lane."""
    consensus = one_consensus[0]  # a record does not keep its array alive, so the caller holds that
    waits["grace"] = max(group["grace"], learned_grace(waits) if group["learns_grace"] else 0)
    if state["members"] or state["unassessed"]:
        drop_gone(group, state, waits, streams, lanes, moment)
    state["unassessed"] = 0
    if not state["members"]:
        is_held = moment.settled_ns <= state["hold_until"]
        state["candidate"], state["flush"] = NEVER, NEVER if is_held else moment.settled_ns - waits["grace"]
        state["is_paused"] = True
        return

    find_medians(group, state, waits, streams, moment, consensus, scratch)
    if moment.now_ns - state["rushed_at"] < LEAST_IDLE_TIMEOUT_NS:
        _unlearn(waits, streams)
    elif not consensus["is_backlog"]:
        _learn(state, waits, streams, watched_ns, scratch)
    if moment.learns_idle_timeout:
        waits["idle_timeout"] = learned_idle_timeout(waits)
    find_edge(state, waits, streams, moment, consensus)
    _follow_pauses(state, waits, moment, consensus)
    slowest = _await_regulars(group, state, waits, streams, moment, consensus)
    _move_fronts(state, streams, lanes, moment, consensus, lowest)

    if group["learns_grace"]:
        by_the_clock = moment.now_ns - state["delay"] - waits["grace"]
        state["candidate"] = min(by_the_clock, slowest, _tick_end(state["edge"], group))
    else:
        state["candidate"] = min(state["edge"], moment.now_ns) - waits["grace"]
        is_uneven = consensus["is_backlog"] and slowest < state["candidate"] - state["pace"]
        if is_uneven or not moment.is_caught_up or _follows_an_outage(waits, moment, LEAST_IDLE_TIMEOUT_NS):
            state["candidate"] = min(state["candidate"], slowest)
    state["is_prompt"] = group["learns_grace"] and not consensus["is_backlog"] and not is_old(state)
    state["flush"] = _flush(group, state, waits, streams, moment, consensus, slowest)


@kernel
def _learn(state: np.void, waits: np.void, streams: AnyArray, watched_ns: int, scratch: Ints) -> None:
    """At the end of a round, note the lateness that nine members in ten stayed within."""
    waits["watched"] += watched_ns
    if is_round_over(waits, state["pace"]):
        count = 0
        for stream in streams:
            scratch[count], count = stream["peak"], count + stream["is_member"]
            stream["is_peak_fresh"] = False
        note_lateness(waits, select(scratch, count, (count - 1) * 9 // 10))
        end_round(waits)
    for stream in streams:
        if stream["is_member"] and stream["peak"] <= waits["grace"] + MAX_STRAGGLE_NS:
            waits["worst"] = max(waits["worst"], stream["peak"])


@kernel
def _unlearn(waits: np.void, streams: AnyArray) -> None:
    """Senders that are catching up show nothing of their habits."""
    restart_round(waits)
    for stream in streams:
        stream["peak"] = 0


@subkernel
def _follow_pauses(state: np.void, waits: np.void, moment: Moment, consensus: np.void) -> None:
    """When a pause ends, the senders that are not back yet get the idle timeout to follow."""
    reporting = state["members"] - consensus["overdue"]
    was_paused, state["is_paused"] = state["is_paused"], reporting < max(2, consensus["overdue"] + 1)
    if was_paused and not state["is_paused"] and state["regulars"]:
        state["hold_until"] = moment.now_ns + waits["idle_timeout"]


@subkernel
def _await_regulars(
    group: np.void, state: np.void, waits: np.void, streams: AnyArray, moment: Moment, consensus: np.void
) -> int:
    """Decide which streams are waited for. Returns the time up to which they have all reported."""
    tick, timeout, group_now = group["tick"], waits["idle_timeout"], moment.settled_ns - state["delay"]
    is_held = moment.settled_ns <= state["hold_until"]
    awaits_all = is_held or _follows_an_outage(waits, moment, FIRST_WAIT_NS)
    patience = max(timeout, FIRST_WAIT_NS) if state["is_paused"] and moment.learns_idle_timeout else timeout
    slowest, regulars = FOREVER, 0
    for stream in streams:
        if not stream["is_member"]:
            continue
        ts, step, is_steady = stream["ts"], stream["step"], stream["steady"] == STEADY_AFTER
        overdue = group_now - ts - (step or state["pace"])
        if consensus["is_backlog"]:
            silence = moment.settled_ns - max(stream["heard"], moment.steady_since_ns)
            stream["is_awaited"] = silence <= timeout and ts > consensus["median"] - _NEVER_SET_NS
        else:
            is_regular = is_steady or step <= 3 * state["pace"] if step else is_held or not waits["rounds"]
            is_straggler = stream["peak"] > waits["grace"] + MAX_STRAGGLE_NS
            stream["is_awaited"] = is_regular and not is_straggler and (awaits_all or overdue <= patience)
        if stream["is_awaited"]:
            if overdue > timeout and not is_held:  # it holds up only the tick of its next reading
                ts += max(step, tick) if 2 * step > tick else step
            elif is_steady:
                ts += step - step // 10
            slowest = min(slowest, ts)
            regulars += step > 0
    if not is_held and not state["is_paused"]:
        state["regulars"] = regulars
    elif is_held and state["members"] < state["regulars"]:
        return NEVER
    return slowest


@subkernel
def _move_fronts(
    state: np.void, streams: AnyArray, lanes: AnyArray, moment: Moment, consensus: np.void, lowest: Ints
) -> None:
    """A lane's front is the time of its fastest stream, or of its slowest while the worker is behind.

    The partitions may then be hours apart. A clock that is ahead would make its lane seem less so.
    """
    for lane in range(len(lanes)):
        lowest[lane] = FOREVER
    for stream in streams:
        keeps_time, lane = stream["ts"] <= consensus["horizon"], stream["lane"]
        if moment.is_caught_up:
            if stream["is_member"] and keeps_time:
                lanes[lane]["front"] = max(lanes[lane]["front"], min(stream["last_ts"], state["edge"]))
        elif stream["is_awaited"] and (keeps_time or not state["is_spread"]):
            lowest[lane] = min(lowest[lane], stream["last_ts"], state["edge"])
    for lane in range(len(lanes)):
        if lowest[lane] != FOREVER:
            lanes[lane]["front"] = lowest[lane]


@subkernel
def _flush(
    group: np.void,
    state: np.void,
    waits: np.void,
    streams: AnyArray,
    moment: Moment,
    consensus: np.void,
    slowest: int,
) -> int:
    """How far the group is complete because its senders are silent, or NEVER if they are not."""
    silence = moment.settled_ns - max(consensus["heard"], moment.steady_since_ns)
    by_the_clock: int = moment.settled_ns - state["delay"] - waits["grace"]
    last_ts = max(consensus["last_ts"] if consensus["is_history"] else state["edge"], state["restored_edge"])
    to_the_end: int = min(moment.settled_ns - waits["grace"], max(by_the_clock, _tick_end(last_ts, group)))
    if not moment.learns_idle_timeout:
        return to_the_end if silence > waits["idle_timeout"] else NEVER
    if silence <= LEAST_IDLE_TIMEOUT_NS:
        return NEVER
    if not consensus["is_history"]:
        return min(by_the_clock, slowest)

    timeout = waits["idle_timeout"] if waits["rounds"] else LEAST_IDLE_TIMEOUT_NS
    if silence > max(timeout, FIRST_WAIT_NS):
        return to_the_end
    # A backfill ends with nearly all its streams in one tick. Agents that are between two flushes do not.
    last_start = _tick_end(last_ts, group) - group["tick"]
    present = _count_between(streams, last_start, last_ts)
    recent = _count_between(streams, last_start - state["pace"] - FIRST_WAIT_NS, last_ts)
    if silence <= timeout or 4 * present < 3 * recent:
        return NEVER
    is_whole = present == _count_between(streams, last_start - state["pace"], last_ts)
    return to_the_end if is_whole else min(to_the_end, last_start)


@subkernel
def _count_between(streams: AnyArray, earliest_ns: int, latest_ns: int) -> int:
    """How many members have their latest time in this range."""
    count = 0
    for stream in streams:
        count += stream["is_member"] and earliest_ns <= stream["ts"] <= latest_ns
    return count


@subkernel
def _follows_an_outage(waits: np.void, moment: Moment, unless_set_ns: int) -> bool:
    """Producers need a while to reconnect: the idle timeout if that is set, or else `unless_set_ns`."""
    wait = unless_set_ns if moment.learns_idle_timeout else waits["idle_timeout"]
    return moment.settled_ns - moment.steady_since_ns <= wait


@subkernel
def _tick_end(ts: int, group: np.void) -> int:
    end: int = ts - ts % group["tick"] + group["tick"]
    return end
