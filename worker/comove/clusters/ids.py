"""A cluster's id, which is made from the `seq` of its birth. Neither is ever used twice in a group."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from comove.arrays import Bytes, Ints
from comove.kernel import kernel

_ODD = np.uint64(0x9E3779B97F4A7C15)  # multiplying by an odd number maps 64-bit numbers one to one


class Ids:
    def __init__(self, group: str) -> None:
        self._salt = int.from_bytes(blake2b(group.encode(), digest_size=8).digest(), signed=True)

    def at(self, seq: int, offsets: Sequence[int]) -> list[str]:
        """The ids at these offsets from `seq`."""
        return _scrambled(self._salt, seq, np.array(offsets, np.int64)).tobytes().hex(" ", 8).split()


@kernel
def _scrambled(salt: int, seq: int, offsets: Ints) -> Bytes:
    """Eight bytes for each offset, the highest first."""
    scrambled = np.empty(8 * len(offsets), np.uint8)
    for i in range(len(offsets)):
        number = (np.uint64(salt) + np.uint64(seq + offsets[i])) * _ODD
        for byte in range(8):
            scrambled[8 * i + byte] = number >> np.uint64(56 - 8 * byte)
    return scrambled
