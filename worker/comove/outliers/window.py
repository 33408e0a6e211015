"""The last ticks of the streams that have reported in them."""

from collections.abc import Sequence

import numpy as np

from comove.arrays import Floats, Ints
from comove.errors import InputError
from comove.mpc.numerics import HUGE


class Window:
    """A ring of ticks, with a column for each stream in order of name.

    A stream gets its column with its first value, so being absent and being NaN are the same thing.
    """

    def __init__(self, length: int, names: Sequence[str], stamps: Ints, values: Floats) -> None:
        """Start from ticks x names of history, oldest first, of which the last `length` are kept."""
        self.names = list(names)
        self._filled = min(len(stamps), length)
        self._next = self._filled % length
        self._stamps = np.zeros(length, dtype=np.int64)
        self._values = np.full((length, len(names)), np.nan)
        self._stamps[: self._filled] = stamps[-length:]
        self._values[: self._filled] = values[-length:]
        self._incoming: tuple[str, ...] = ()
        self._columns: Ints = np.empty(0, dtype=np.int64)

    def append(self, ts: int, names: Sequence[str], values: Floats) -> None:
        if values.shape != (len(names),):
            raise InputError(f"{len(names)} names need as many values, not shape {values.shape}")
        if names is not self._incoming:
            self._locate(tuple(names))
        present = np.flatnonzero(np.isfinite(values))
        newcomers = present[self._columns[present] < 0]
        if newcomers.size:
            self._keep(sorted({*self.names, *(names[i] for i in newcomers)}))
        self._stamps[self._next] = ts
        self._values[self._next] = np.nan
        self._values[self._next, self._columns[present]] = values[present].clip(-HUGE, HUGE)
        self._next = (self._next + 1) % len(self._stamps)
        self._filled = min(self._filled + 1, len(self._stamps))

    def history(self) -> tuple[Ints, Floats]:
        """The times, and ticks x names of values, oldest first."""
        order = np.arange(self._next - self._filled, self._next)
        return self._stamps[order], self._values[order]

    def drop_vanished(self) -> None:
        vanished = np.isnan(self._values).all(axis=0)
        if vanished.any():
            self._keep([self.names[i] for i in np.flatnonzero(~vanished)])

    def _keep(self, names: list[str]) -> None:
        columns = _positions(names, among=self.names)
        values = np.full((len(self._stamps), len(names)), np.nan)
        values[:, columns >= 0] = self._values[:, columns[columns >= 0]]
        self.names, self._values = names, values
        self._locate(self._incoming)

    def _locate(self, incoming: tuple[str, ...]) -> None:
        self._incoming, self._columns = incoming, _positions(incoming, among=self.names)


def _positions(names: Sequence[str], among: Sequence[str]) -> Ints:
    position = {name: i for i, name in enumerate(among)}
    return np.array([position.get(name, -1) for name in names], dtype=np.int64)
