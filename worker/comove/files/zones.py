"""Times without a zone to UTC, through the hour that repeats when the clocks go back."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from comove.arrays import Bools, Indices, Ints
from comove.durations import SECOND
from comove.errors import InputError
from comove.files.table import CellError, reject
from comove.pipeline.times import NEVER

HOUR = 3600 * SECOND
DAY = 24 * HOUR


class Zone:
    """The order of a file's rows tells the two passes through a repeated hour apart."""

    def __init__(self, name: str | None) -> None:
        self._name = name
        self._previous = NEVER  # the time on the row before
        self._in_order = True  # whether the rows reached this repeated hour from an earlier time
        self._second_pass = False
        self._seen: set[tuple[str, int]] = set()

    def to_utc(self, wall: Ints, stream: Indices, names: list[str]) -> Ints:
        """Row `i` shows the time `wall[i]`, for the stream `names[stream[i]]`."""
        early, late = self._bounds(wall)
        rows = np.flatnonzero(early != late if self._name else _may_repeat(wall))
        before = np.append(self._previous, wall[:-1])
        for row in rows.tolist():
            if self._is_second_pass(row, names[stream[row]], int(wall[row]), int(before[row])):
                early[row] = late[row]
        self._previous = int(wall[-1])
        return early

    def _bounds(self, wall: Ints) -> tuple[Ints, Ints]:
        if not self._name:
            return wall, wall
        naive = pa.array(wall, pa.timestamp("ns"))
        try:
            early, late = (
                pc.assume_timezone(naive, self._name, ambiguous=side, nonexistent=side).cast(pa.int64())
                for side in ("earliest", "latest")
            )
        except pa.ArrowInvalid:
            raise InputError(f"--timezone {self._name!r} is no zone such as Europe/Berlin or UTC") from None
        skipped = pc.equal(pc.subtract(late, early), 1)  # the two sides of the moment of a jump forward
        reject(skipped, naive, f"does not exist in {self._name}: check --timezone")
        return early.to_numpy().copy(), late.to_numpy()

    def _is_second_pass(self, row: int, stream: str, wall: int, before: int) -> bool:
        entering = not self._seen or (before // HOUR != wall // HOUR and (stream, wall) not in self._seen)
        if entering:
            self._in_order, self._second_pass, self._seen = before <= wall, False, set()
        again = (stream, wall) in self._seen or (self._in_order and wall < before)
        if again and not self._name:
            problem = f"{_show(wall)} comes round again, as local time does when the clocks go back"
            raise CellError(row, f"{problem}: pass --timezone with the file's zone (Europe/Berlin, UTC, ...)")
        if self._name and (not self._in_order or (again and self._second_pass)):
            problem = f"{_show(wall)} happens twice in {self._name}, and the rows' order does not tell which"
            raise CellError(row, f"{problem}: put them in time order, or write the times with their offsets")
        if again:
            self._second_pass, self._seen = True, set()
        self._seen.add((stream, wall))
        return self._second_pass


def _show(wall: int) -> str:
    return str(np.datetime64(wall // SECOND, "s"))


def _may_repeat(wall: Ints) -> Bools:
    """Europe, North America and Oceania set clocks back early on a Sunday in April, October or November."""
    hour_of_week = (wall - 3 * DAY) // HOUR % (7 * 24)
    doubtful = (hour_of_week >= 1) & (hour_of_week <= 3)
    month = wall[doubtful].astype("datetime64[ns]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    doubtful[doubtful] = np.isin(month, (4, 10, 11))
    return doubtful
