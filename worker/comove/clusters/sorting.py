"""Sorting in kernels. Numba's own sorts are several times slower on these inputs, and slow to compile."""

import numpy as np

from comove.arrays import Bits, Columns, Floats, Indices
from comove.clusters.scratch import Scratch, empty
from comove.jit import subkernel

_GAPS = np.array([1, 4, 10, 23, 57, 132, 301, 701, 1_750, 4_021, 18_298, 90_927, 510_774])
_FEW = 48  # values that are sorted by comparing each with all
_DIGITS = 3  # of the radix sort
_MOST_DIGIT_BITS = 11
_SIGN = np.uint64(1 << 63)


@subkernel
def sort_first(items: Indices, count: int) -> None:
    """Shell sort of `items[:count]`. It suits these lists, which are mostly short or nearly all one value."""
    passes = 1
    while passes < len(_GAPS) and 4 * _GAPS[passes] < count:
        passes += 1
    for gap in _GAPS[passes - 1 :: -1]:
        for i in range(gap, count):
            item, at = items[i], i
            while at >= gap and items[np.uint64(at - gap)] > item:
                items[np.uint64(at)] = items[np.uint64(at - gap)]
                at -= gap
            items[np.uint64(at)] = item


@subkernel
def argsort(values: Floats, order: Columns, scratch: Scratch) -> None:
    """Fill in the order that sorts distinct values, none of which is NaN.

    A radix sort orders them by the leading bits of their distance from the lowest. Values that agree in those
    bits form a run, which is sorted in the same way, or by comparison if it is short.
    """
    count = len(values)
    if count <= _FEW:
        for i in range(count):
            lower = 0
            for j in range(count):
                lower += values[j] < values[i]
            order[lower] = i
        return

    keys, bits = empty(scratch, count, np.uint64), values.view(np.uint64)
    for i in range(count):
        order[i], keys[i] = i, ~bits[i] if bits[i] & _SIGN else bits[i] | _SIGN  # which rise with the values
    space, counts = (
        empty(scratch, (2, count), np.uint64),
        empty(scratch, (_DIGITS, 1 << _MOST_DIGIT_BITS), np.uint32),
    )
    runs, waiting = empty(scratch, (count // _FEW + 1, 2), np.int64), 1
    runs[0, 0], runs[0, 1] = 0, count
    while waiting:
        waiting -= 1
        lo, hi = runs[waiting, 0], runs[waiting, 1]
        _radix_sort(order[lo:hi], keys, space[0], space[1], counts)
        first = 0
        for i in range(1, hi - lo + 1):
            if i < hi - lo and (space[1, i] ^ space[1, first]) >> np.uint64(32) == 0:
                continue
            if i - first > _FEW:
                runs[waiting, 0], runs[waiting, 1] = lo + first, lo + i
                waiting += 1
            elif i - first > 1:
                _insertion_sort(order[lo + first : lo + i], keys)
            first = i


@subkernel
def _radix_sort(order: Columns, keys: Bits, items: Bits, sorted_items: Bits, counts: Columns) -> None:
    """Sort `order` by its keys' leading bits. `sorted_items` gets those, above 32 bits of the index."""
    count, digit_bits = len(order), 1
    while digit_bits < _MOST_DIGIT_BITS and 2 << digit_bits < count:
        digit_bits += 1
    lowest = highest = keys[order[0]]
    for index in order:
        lowest, highest = min(lowest, keys[index]), max(highest, keys[index])
    dropped, mask = np.uint64(0), np.uint64((1 << digit_bits) - 1)
    while (highest - lowest) >> dropped >> np.uint64(min(_DIGITS * digit_bits, 32)):
        dropped += np.uint64(1)

    for digit in range(_DIGITS):
        for bucket in range(1 << digit_bits):
            counts[digit, bucket] = 0
    for i in range(count):
        leading = (keys[order[i]] - lowest) >> dropped
        items[i] = leading << np.uint64(32) | np.uint64(order[i])
        for digit in range(_DIGITS):
            counts[digit, leading >> np.uint64(digit * digit_bits) & mask] += 1
    for digit in range(_DIGITS):  # an odd number of passes, so the last one ends in `sorted_items`
        places, total, shift = counts[digit], 0, np.uint64(32 + digit * digit_bits)
        for bucket in range(1 << digit_bits):
            places[bucket], total = total, total + places[bucket]
        for item in items[:count]:
            place = places[item >> shift & mask]
            sorted_items[place], places[item >> shift & mask] = item, place + 1
        items, sorted_items = sorted_items, items
    for i in range(count):
        order[i] = np.uint32(items[i])


@subkernel
def _insertion_sort(order: Columns, keys: Bits) -> None:
    for i in range(1, len(order)):
        index, at = order[i], i
        while at and keys[order[np.uint64(at - 1)]] > keys[index]:
            order[np.uint64(at)] = order[np.uint64(at - 1)]
            at -= 1
        order[np.uint64(at)] = index
