"""Numbers for names, so that arrays can refer to them."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import filterfalse, repeat
from typing import Generic, TypeVar

import numpy as np

from comove.arrays import AnyArray, Indices

Name = TypeVar("Name", bound=Hashable)

UNKNOWN = -1


class Interner(Generic[Name]):
    """Numbers names from 0, in the order in which they are first seen.

    >>> streams = Interner(["b", "a"])
    >>> streams.intern(["a", "c"]).tolist(), streams.find(["c", "d"]).tolist(), streams.names
    ([1, 2], [2, -1], ['b', 'a', 'c'])
    """

    def __init__(self, names: Iterable[Name] = ()) -> None:
        self.names: list[Name] = []
        self.numbers: dict[Name, int] = {}
        self.add(dict.fromkeys(names))

    def __len__(self) -> int:
        return len(self.names)

    def intern(self, names: Sequence[Name]) -> Indices:
        """The number of each name. A new name gets the next one."""
        try:
            return np.fromiter(map(self.numbers.__getitem__, names), np.int32, len(names))
        except KeyError:
            self.add(dict.fromkeys(filterfalse(self.numbers.__contains__, names)))
            return self.intern(names)

    def find(self, names: Sequence[Name]) -> Indices:
        """The number of each name, or UNKNOWN."""
        return np.fromiter(map(self.numbers.get, names, repeat(UNKNOWN)), np.int32, len(names))

    def names_of(self, numbers: AnyArray) -> list[Name]:
        return list(map(self.names.__getitem__, numbers.tolist()))

    def add(self, new: Collection[Name]) -> None:
        """Number distinct names, none of which has a number."""
        self.numbers.update(zip(new, range(len(self.names), len(self.names) + len(new)), strict=True))
        self.names += new


def name_array(names: Sequence[Hashable]) -> AnyArray:
    """An array of the names themselves, so that many can be picked at once."""
    return np.fromiter(names, object, len(names))
