"""The exact finish of the search: Bron and Kerbosch's method, on one part's streams."""

import numpy as np

from comove.arrays import Bits, Columns, Indices
from comove.clusters.bitsets import ONE, bit_count, lowest_bit
from comove.clusters.candidates import NEW, Candidates, add, spend
from comove.kernel import kernel, subkernel

_CHOSEN, _OPEN, _DONE, _BRANCHES = range(4)  # their R, P and X, and what is left to try


@kernel
def add_cliques(
    neighbours: Bits,
    vertices: int,
    part: Columns,
    vertex_of: Indices,
    min_streams: int,
    start: int,
    found: Candidates,
) -> None:
    """Add each maximal clique, of a graph that `connect` made, that stands for `min_streams` streams."""
    words = (vertices + 63) >> 6
    stack = np.empty((vertices + 1, 4, words), np.uint64)
    for word in range(words):
        stack[0, _CHOSEN, word], stack[0, _OPEN, word], stack[0, _DONE, word] = (
            0,
            neighbours[vertices, word],
            0,
        )
    for vertex in range(vertices):
        neighbours[vertex, vertex >> 6] &= ~(ONE << np.uint64(vertex & 63))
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


@subkernel
def _plan(stack: Bits, depth: int, neighbours: Bits, fewest: int) -> bool:
    """Choose a node's branches around a pivot, and tell whether the node itself is a maximal clique.

    An open vertex with too few neighbours is dropped, and one that neighbours all others is chosen at once.
    """
    words = stack.shape[2]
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


@subkernel
def _branch(stack: Bits, depth: int, neighbours: Bits) -> bool:
    """Set up the node's next branch one level down, if it has one."""
    words = stack.shape[2]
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
