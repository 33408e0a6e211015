"""Numbering distinct integers with a hash table, from Python or from a kernel."""

import numpy as np

from comove.arrays import Indices, Ints
from comove.jit import kernel, subkernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, for Fibonacci hashing


@kernel
def factorize(keys: Ints, numbers: Indices) -> Ints:
    """Return the distinct keys in order of first appearance.

    keys: (n,)
    numbers: (n,), filled in with each key's position in the result
    """
    distinct = np.empty(len(keys), np.int64)
    return distinct[: number_keys(keys, numbers, distinct, np.zeros(table_size(len(keys)), np.int32))]


@subkernel
def table_size(keys: int) -> int:
    size = 16
    while size < 2 * keys:
        size *= 2
    return size


@subkernel
def number_keys(keys: Ints, numbers: Indices, distinct: Ints, table: Indices) -> int:
    """`factorize` without allocating. Returns how many of `distinct` it has filled.

    table: (table_size(n),) zeros. A slot gets a key's number plus one.
    """
    bits = 4
    while 1 << bits < len(table):
        bits += 1
    count = 0
    for i in range(len(keys)):
        key = keys[i]
        mixed = np.uint64(key) ^ (np.uint64(key) >> np.uint64(32))
        slot = (mixed * _GOLDEN) >> np.uint64(64 - bits)
        while table[slot] and distinct[np.uint32(table[slot] - 1)] != key:
            slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
        if not table[slot]:
            distinct[count] = key
            count += 1
            table[slot] = count
        numbers[i] = table[slot] - 1
    return count
