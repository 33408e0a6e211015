"""The exact finish of the search: the maximal sets within alpha among one part's streams."""

import numpy as np

from comove.arrays import Bits, Columns, Indices
from comove.clusters.bitsets import ONE, bit_count, lowest_bit
from comove.clusters.candidates import NEW, Candidates, add, spend
from comove.clusters.ranks import RANK, REACH
from comove.clusters.sorting import sort_first
from comove.kernel import kernel
from comove.numbering import number_distinct

_FEW = 64  # streams, for which looking for twins costs more than it saves
_CHOSEN, _OPEN, _DONE, _BRANCHES = range(4)  # Bron and Kerbosch's R, P and X, and what is left to try


@kernel
def add_cliques(part: Columns, recent: Indices, min_streams: int, start: int, found: Candidates) -> None:
    """Every stream of `part` has a value in each ranked slice of `recent`."""
    ticks, size = len(recent), len(part)
    if not spend(found.tally, ticks * size):
        return
    boxes = np.empty((2, ticks, size), np.int32)
    fits = True
    for tick in range(ticks):
        highest_rank, lowest_reach = 0, recent.shape[2]
        for i in range(size):
            rank = boxes[RANK, tick, i] = recent[tick, RANK, part[i]]
            reach = boxes[REACH, tick, i] = recent[tick, REACH, part[i]]
            highest_rank, lowest_reach = max(highest_rank, rank), min(lowest_reach, reach)
        fits &= highest_rank <= lowest_reach
    if fits:
        add(found, part, size, start, NEW)
        return

    vertex_of = np.arange(size, dtype=np.int32)
    if size > _FEW:
        boxes = _merge_twins(boxes, vertex_of)
    vertices = boxes.shape[2]
    if spend(found.tally, vertices * vertices * (ticks + 8) // 8):
        _bron_kerbosch(_neighbours(boxes), part, vertex_of, min_streams, start, found)


@kernel
def _merge_twins(boxes: Indices, vertex_of: Indices) -> Indices:
    """Give one vertex to streams that are out of reach of the same others at every tick.

    That keeps a large herd with a few strays from costing its pairs.
    """
    _, ticks, size = boxes.shape
    keys = np.empty(size, np.int64)
    vertex_of[:] = 0
    vertices = 1
    for tick in range(ticks):
        for own, others in ((RANK, REACH), (REACH, RANK)):
            bounds = boxes[others, tick].copy()
            sort_first(bounds, size)
            for i in range(size):
                # The reaches below its rank; then the ranks not above its reach.
                keys[i] = vertex_of[i] * (size + 1) + np.searchsorted(bounds, boxes[own, tick, i] + own)
            vertices = len(number_distinct(keys, vertex_of))
    merged = np.empty((2, ticks, vertices), np.int32)
    for row in range(2):
        for tick in range(ticks):
            for i in range(size):
                merged[row, tick, vertex_of[i]] = boxes[row, tick, i]
    return merged


@kernel
def _neighbours(boxes: Indices) -> Bits:
    """For each vertex, a bitset of the others that are within alpha of it at every tick."""
    _, ticks, size = boxes.shape
    neighbours = np.zeros((size, (size + 63) // 64), np.uint64)
    for a in range(size):
        for b in range(a):
            apart = 0
            for tick in range(ticks):
                apart |= boxes[REACH, tick, a] - boxes[RANK, tick, b]
                apart |= boxes[REACH, tick, b] - boxes[RANK, tick, a]
            close = np.uint64(apart >= 0)
            neighbours[a, b >> 6] |= close << np.uint64(b & 63)
            neighbours[b, a >> 6] |= close << np.uint64(a & 63)
    return neighbours


@kernel
def _bron_kerbosch(
    neighbours: Bits, part: Columns, vertex_of: Indices, min_streams: int, start: int, found: Candidates
) -> None:
    """Add each maximal clique that stands for at least `min_streams` streams."""
    vertices, words = neighbours.shape
    stack = np.empty((vertices + 1, 4, words), np.uint64)
    stack[0] = 0
    for vertex in range(vertices):
        stack[0, _OPEN, vertex >> 6] |= ONE << np.uint64(vertex & 63)
    fewest = min_streams - (len(part) - vertices)  # vertices that could be enough, counting their twins
    clique = np.empty(len(part), np.uint32)

    depth, entered = 0, True
    while depth >= 0:
        if entered:
            if not spend(found.tally, vertices * words):
                return
            if _plan(stack, depth, neighbours, fewest):
                size = 0
                for i in range(len(part)):
                    clique[size] = part[i]
                    word = stack[depth, _CHOSEN, vertex_of[i] >> 6]
                    size += int(word >> np.uint64(vertex_of[i] & 63) & ONE != 0)
                if spend(found.tally, len(part)) and size >= min_streams:
                    add(found, clique, size, start, NEW)
        entered = _branch(stack, depth, neighbours)
        depth += 1 if entered else -1


@kernel
def _plan(stack: Bits, depth: int, neighbours: Bits, fewest: int) -> bool:
    """Choose a node's branches around a pivot, and tell whether the node itself is a maximal clique.

    An open vertex with too few neighbours is dropped, and one that neighbours all others is chosen at once.
    """
    words = neighbours.shape[1]
    chosen = still_open = 0
    for word in range(words):
        chosen += bit_count(stack[depth, _CHOSEN, word])
        still_open += bit_count(stack[depth, _OPEN, word])
        stack[depth, _BRANCHES, word] = 0

    pivot, pivot_degree = 0, -1
    for row in (_OPEN, _DONE):
        for word in range(words):
            rest = stack[depth, row, word]
            while rest:
                vertex = 64 * word + lowest_bit(rest)
                bit = ONE << np.uint64(vertex & 63)
                rest ^= bit
                degree = 0
                for w in range(words):
                    degree += bit_count(neighbours[vertex, w] & stack[depth, _OPEN, w])
                if row == _OPEN and chosen + 1 + degree < fewest:
                    stack[depth, _OPEN, word] ^= bit
                    still_open -= 1
                elif row == _OPEN and degree == still_open - 1:
                    stack[depth, _OPEN, word] ^= bit
                    stack[depth, _CHOSEN, word] |= bit
                    still_open, chosen, pivot_degree = still_open - 1, chosen + 1, pivot_degree - 1
                    for w in range(words):
                        stack[depth, _DONE, w] &= neighbours[vertex, w]
                elif degree > pivot_degree:
                    pivot, pivot_degree = vertex, degree
            if chosen + still_open < fewest:
                return False

    maximal = True
    for word in range(words):
        stack[depth, _BRANCHES, word] = stack[depth, _OPEN, word] & ~neighbours[pivot, word]
        maximal &= not (stack[depth, _OPEN, word] | stack[depth, _DONE, word])
    return maximal


@kernel
def _branch(stack: Bits, depth: int, neighbours: Bits) -> bool:
    """Set up the node's next branch one level down, if it has one."""
    words = neighbours.shape[1]
    for word in range(words):
        if stack[depth, _BRANCHES, word]:
            vertex = 64 * word + lowest_bit(stack[depth, _BRANCHES, word])
            bit = ONE << np.uint64(vertex & 63)
            for w in range(words):
                stack[depth + 1, _CHOSEN, w] = stack[depth, _CHOSEN, w]
                stack[depth + 1, _OPEN, w] = stack[depth, _OPEN, w] & neighbours[vertex, w]
                stack[depth + 1, _DONE, w] = stack[depth, _DONE, w] & neighbours[vertex, w]
            stack[depth + 1, _CHOSEN, word] |= bit
            stack[depth, _BRANCHES, word] ^= bit
            stack[depth, _OPEN, word] ^= bit
            stack[depth, _DONE, word] |= bit
            return True
    return False
