"""Which column of the engine's arrays belongs to which stream."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import filterfalse

import numpy as np

from comove.arrays import AnyArray, Bools, Columns, Indices
from comove.clusters.deltas import Stream
from comove.errors import InputError
from comove.interner import UNKNOWN, Interner, name_array

ABSENT = UNKNOWN


class StreamIndex:
    """Columns are in order of name, so nothing depends on the order in which streams were first seen."""

    def __init__(self, names: Sequence[Stream] = ()) -> None:
        """`names` are distinct."""
        self.names, self._columns = name_array(names), Interner[Stream]()
        self._columns.add(names)

    def __len__(self) -> int:
        return len(self.names)

    def find(self, names: Sequence[Stream]) -> Indices:
        """Each stream's column, or ABSENT."""
        return self._columns.find(names)

    def changed(self, kept: Bools, added: Iterable[Stream]) -> tuple["StreamIndex", Indices]:
        """An index of the columns that are kept and the streams that are new, and each one's old column."""
        names = [*self.names[kept].tolist(), *filterfalse(self._columns.numbers.__contains__, added)]
        try:
            names.sort()
        except TypeError:
            raise InputError("streams must be all names or all positions") from None
        return StreamIndex(names), self.find(names)


def check_distinct(streams: Sequence[Stream]) -> None:
    if len(set(streams)) < len(streams):
        raise InputError(f"the stream {Counter(streams).most_common(1)[0][0]!r} is named twice")


def move_columns(array: AnyArray, moved: Indices, fill: float | AnyArray) -> AnyArray:
    """`array` with its last axis in a new order. `moved` has each column's old one, or ABSENT for `fill`."""
    padded = np.empty((*array.shape[:-1], array.shape[-1] + 1), array.dtype)
    padded[..., :-1], padded[..., -1:] = array, fill
    return padded.take(moved, axis=-1)


def renumber(members: Columns, moved: Indices, columns_before: int) -> Columns:
    """The new columns of streams that were kept."""
    new_column = np.empty(columns_before + 1, np.uint32)
    new_column[moved] = np.arange(len(moved))
    return new_column[members]
