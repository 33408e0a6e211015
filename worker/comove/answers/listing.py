"""After a review: which streams a family's message lists, and which families are left."""

import numpy as np

from comove.answers.review import NOWHERE
from comove.arrays import AnyArray, Bools
from comove.kernel import kernel

_PROBATION = 2  # rounds' worth of ticks together before a stream is listed: more than one chance cluster


@kernel
def list_members(streams: AnyArray, count: int, min_streams: int, length: int) -> Bools:
    """Bring `told` up to date, and return for each of `count` families whether its list has changed."""
    listed, sizes = np.empty(len(streams), np.uint32), np.zeros(count, np.int64)
    for stream in range(len(streams)):
        own = streams[stream]
        listed[stream] = own["home"] * (
            (own["told"] == own["home"]) | (own["loyalty"] >= _PROBATION * length)
        )
        if listed[stream] != NOWHERE:
            sizes[listed[stream]] += 1
    changed = np.zeros(count, np.bool_)
    for stream in range(len(streams)):
        told = listed[stream] * (sizes[listed[stream]] >= min_streams)
        if told != streams[stream]["told"]:
            changed[told] = changed[streams[stream]["told"]] = True
            streams[stream]["told"] = told
    changed[NOWHERE] = False
    return changed


@kernel
def renumber(streams: AnyArray, count: int) -> Bools:
    """Number the families that have streams anew, in the same order, and return which those were."""
    kept, numbers = np.zeros(count, np.bool_), np.zeros(count, np.int32)
    for stream in range(len(streams)):
        kept[np.uint32(streams[stream]["home"])] = True
    kept[NOWHERE] = True
    for family in range(1, count):
        numbers[family] = numbers[family - 1] + kept[family]
    for stream in range(len(streams)):
        own = streams[stream]
        own["home"], own["told"] = numbers[np.uint32(own["home"])], numbers[np.uint32(own["told"])]
    return kept
