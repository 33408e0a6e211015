"""What a shard holds at most. The excess is handed back, and the rest goes on."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from comove.arrays import AnyArray, Bools, Ints
from comove.pipeline.directory import Directory, slice_bytes
from comove.pipeline.held import MAX_SLICE_BYTES, Held
from comove.pipeline.names import join_names
from comove.pipeline.packed import Packed
from comove.pipeline.rules import Limits

_KEPT = 0.75  # of `open_readings`, so that the next excess takes a while


class Excess(NamedTuple):
    detail: str
    readings: Packed


class Limiter:
    def __init__(
        self, limits: Limits, regulars: Callable[[str], Collection[str]], refuse: Callable[[Excess], None]
    ) -> None:
        """`regulars` gives the streams of a group's last tick, which come first in the next."""
        self._limits, self._regulars, self._refuse = limits, regulars, refuse

    def admit(self, readings: Packed, directory: Directory) -> tuple[Packed, Bools | slice]:
        """The readings of the groups that there is room for, and which ones those are."""
        room = max(0, self._limits.groups - len(directory))
        if len(readings.groups) > room:
            is_new = np.array([group not in directory for group in readings.groups])
            if (is_over := is_new & (is_new.cumsum() > room)).any():
                detail = f"the shard has limits.groups ({self._limits.groups}) other groups"
                self._refuse(Excess(detail, readings.of_groups(is_over)[0]))
                return readings.of_groups(~is_over)
        return readings, slice(None)

    def shed_streams(self, held: Held, directory: Directory) -> bool:
        """Make every open tick fit. Returns whether any group has more names than a tick may."""
        most = self._limits.streams
        if directory.stream_count <= most and directory.name_bytes <= MAX_SLICE_BYTES:
            return False
        rows, is_crowded = held.table.rows, False
        is_over = np.zeros(len(rows), np.bool_)
        for group, number in directory.items():
            if len(streams := directory.streams(number)) > most or directory.sizes[number] > MAX_SLICE_BYTES:
                own, is_crowded = np.flatnonzero(rows["group"] == number), True
                ticks = rows["ts"][own] // directory.groups.rows["tick"][number]
                is_over[own] = _crowded_out(ticks, rows["stream"][own], streams, self._regulars(group), most)
        detail = (
            f"its tick has limits.streams ({most}) other streams, or {MAX_SLICE_BYTES // 2**20} MiB of them"
        )
        self._shed(held, directory, is_over, detail)
        return is_crowded

    def shed_ticks(self, held: Held, directory: Directory) -> None:
        """Give up the ticks that are furthest from closing, but no group's next."""
        rows, most = held.table.rows, self._limits.open_readings
        if len(rows) > most:
            tick = directory.groups.rows["tick"]
            ahead = rows["ts"] // tick[rows["group"]] - (held.earliest // tick)[rows["group"]]
            first_over = max(1, np.partition(ahead, kept := int(_KEPT * most))[kept])
            detail = f"the open ticks before it hold about limits.open_readings ({most}) readings"
            self._shed(held, directory, ahead >= first_over, detail)

    def _shed(self, held: Held, directory: Directory, is_over: Bools, detail: str) -> None:
        if is_over.any():
            self._refuse(Excess(detail, directory.to_packed(held.table.rows.compress(is_over))))
            held.table.replace(held.table.rows.compress(~is_over))


def _crowded_out(
    ticks: Ints, stream: AnyArray, names: tuple[str, ...], regulars: Collection[str], most: int
) -> Bools:
    """Which readings of one group find their tick full, when regulars enter first and then the oldest."""
    is_newcomer = ~np.fromiter(map(regulars.__contains__, names), np.bool_, len(names))
    order = np.lexsort((stream, is_newcomer[stream], ticks))
    ticks, stream = ticks[order], stream[order]
    enters = np.ones(len(order), np.bool_)
    enters[1:] = (ticks[1:] != ticks[:-1]) | (stream[1:] != stream[:-1])
    first = ticks.searchsorted(ticks)

    def running(amounts: AnyArray) -> AnyArray:
        totals = amounts.cumsum()
        return np.asarray(totals - (totals - amounts)[first])

    sizes = slice_bytes(join_names(names))
    is_over = np.empty(len(order), np.bool_)
    is_over[order] = (running(enters) > most) | (running(enters * sizes[stream]) > MAX_SLICE_BYTES)
    return is_over
