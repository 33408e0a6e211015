"""After a review: which streams a family's message lists, and which families are left."""

import numpy as np

from comove.answers.review import NOWHERE
from comove.arrays import AnyArray, Bools, Columns
from comove.kernel import kernel

_PROBATION = 2  # rounds' worth of ticks together before a stream is listed: more than one chance cluster


@kernel
def list_members(
    streams: AnyArray, concerned: Columns, count: int, min_streams: int, length: int
) -> Bools | None:
    """Bring `told` up to date, and return for each of `count` families whether its list has changed.

    None if no list has.
    """
    listed, sizes = np.empty(len(streams), np.uint32), np.zeros(count, np.int64)
    for stream in concerned:
        own = streams[stream]
        listed[stream] = own["home"] * (
            (own["told"] == own["home"]) | (own["loyalty"] >= _PROBATION * length)
        )
        if listed[stream] != NOWHERE:
            sizes[listed[stream]] += 1
    changed, any_changed = np.zeros(count, np.bool_), False
    for stream in concerned:
        told = listed[stream] * (sizes[listed[stream]] >= min_streams)
        if told != streams[stream]["told"]:
            changed[told] = changed[streams[stream]["told"]] = any_changed = True
            streams[stream]["told"] = told
    changed[NOWHERE] = False
    return changed if any_changed else None


@kernel
def renumber(streams: AnyArray, concerned: Columns, families: AnyArray) -> Bools:
    """Move the families that have streams to the front, in the same order, and return which those were."""
    count = len(families)
    kept, numbers = np.zeros(count, np.bool_), np.zeros(count, np.int32)
    for stream in concerned:
        kept[np.uint32(streams[stream]["home"])] = True
    kept[NOWHERE] = True
    for family in range(1, count):
        numbers[family] = numbers[family - 1] + kept[family]
        if kept[family]:
            families[numbers[family]] = families[family]
    for stream in concerned:
        own = streams[stream]
        own["home"], own["told"] = numbers[np.uint32(own["home"])], numbers[np.uint32(own["told"])]
    return kept
