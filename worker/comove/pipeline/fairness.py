"""How groups share a shard's time and a worker's memory, so that one whose clusters explode suffers alone."""

import threading

import numpy as np

from comove.arrays import AnyArray, Indices, Ints

STEP_COST = 25_000_000  # of one call into compiled code, in roughly nanoseconds
_TURN_COST = 1_000_000  # a group's cheap ticks are taken several in a row, while its arrays are in the cache
_TUNED_COST = 25_000  # that a tick of a tuned group may take outside the kernel
_COSTLY = 200_000  # a tick that costs more is rationed
_RATION_COST = 400_000_000  # of all the rationed ticks that are closed at once
_NO_LIMIT = 1 << 60


def plan_steps(status: AnyArray, slots: Indices) -> list[Ints]:
    """Order slices by weighted fair queueing, and cut them into steps. Returns positions in `slots`.

    A slice's place is the service that its group will have had at the end of the slice's turn, going by the
    cost of the group's recent ticks. So cheap groups come first, and costly ones take turns.
    """
    cost = status["peak_cost"][slots] + _TUNED_COST * status["is_tuned"][slots] + 1
    if cost.sum() <= STEP_COST and status["ticks"][slots].all():
        return [np.arange(len(slots))]
    by_group = slots.argsort(kind="stable")
    firsts = np.flatnonzero(np.diff(slots[by_group], prepend=-1))
    earlier = np.empty(len(slots), np.int64)  # slices of the same group
    earlier[by_group] = np.arange(len(slots)) - firsts.repeat(np.diff(firsts, append=len(slots)))
    turn = np.maximum(_TURN_COST // cost, 1)
    tracked = np.minimum((earlier // turn + 1) * turn, np.bincount(slots)[slots])  # once its turn is over
    place = status["service"][slots] + tracked * cost
    order = by_group[place[by_group].argsort(kind="stable")]
    step = (cost[order].cumsum() - 1) // STEP_COST
    return np.split(order, np.flatnonzero(np.diff(step)) + 1)


def rations(peak_costs: Ints) -> tuple[Ints, Ints]:
    """Which of these groups are costly, and for how many ticks of each it is worth making slices at once."""
    costly = np.flatnonzero(peak_costs > _COSTLY)
    return costly, 1 + _RATION_COST // (len(costly) * peak_costs[costly])


def end_round(status: AnyArray, waiting: Indices) -> None:
    """Count service from that of the least served group that still waits, so that idling earns no credit."""
    service = status["service"]
    service[:] = np.maximum(service - service[waiting].min(), 0) if len(waiting) else 0


class ClusterMemory:
    """One budget for the clusters of all the shards of a worker. Their threads share it."""

    def __init__(self, megabytes: int) -> None:
        self._budget = megabytes * 10**6
        self._excess: dict[object, Ints] = {}  # the bytes of each shard's groups that have any
        self._lock = threading.Lock()

    def allowance(self, shard: object, excess_bytes: Ints) -> int:
        """Note what a shard's groups hold, and return the most that one may hold after its next tick.

        While the budget is passed, that is half the level to which the largest groups must come down to
        keep it. Half, as the smaller groups may grow meanwhile, and the largest shrink only as their windows
        move.
        """
        with self._lock:
            self._excess[shard] = excess_bytes[excess_bytes > 0]
            sizes = np.concatenate(list(self._excess.values()))
        if sizes.sum() <= self._budget:
            return _NO_LIMIT
        sizes.sort()
        levels = (self._budget - (sizes.cumsum() - sizes)) // np.arange(len(sizes), 0, -1)
        return int(levels[np.argmax(levels < sizes)]) // 2

    def release(self, shard: object) -> None:
        with self._lock:
            self._excess.pop(shard, None)
