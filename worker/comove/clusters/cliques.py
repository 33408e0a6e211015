"""The exact end of the search: the maximal cliques among one part's streams.

Two streams are neighbours if they are within alpha at each of the last `min_ticks` ticks. Definition 2 asks
that of every pair of a cluster, so the maximal sets are this graph's maximal cliques. We list them with Bron
and Kerbosch's method, in place of the paper's joins of m-level candidates, which visit every subset.

A graph has the shape (vertices + 1 + MEMO_ROWS, words), and each row is a bitset of vertices. Row v has the
neighbours of vertex v, and row `vertices` has those vertices that have enough neighbours to be in a cluster.
"""

import numpy as np

from comove.arrays import Bits, Columns, Indices
from comove.clusters.bitsets import ALL, ONE, lowest_bit, popcount
from comove.clusters.candidates import NEW, Candidates, add, spend
from comove.clusters.ranks import RANK, REACH, within_alpha
from comove.clusters.scratch import Scratch, empty, zeros
from comove.clusters.sorting import sort_first
from comove.factorize import number_keys, table_size
from comove.jit import subkernel

MEMO_ROWS = 4  # rows that cache the neighbours of a rank at one tick, as ranks often repeat

# `gathered` has the shape (GATHERED_ROWS, streams + MEMO_ROWS). Its rows RANK and REACH have those of a
# part's streams at one tick, and its row _MEMO_RANK says which rank each memo row was made for.
GATHERED_ROWS = 3
_MEMO_RANK = 2
_NO_RANK = -1

# The search's stack has the shape (depth, 4, words): these four bitsets for each node on the current path.
_CHOSEN = 0  # Bron and Kerbosch's R: the clique so far
_OPEN = 1  # their P: vertices that could extend it
_DONE = 2  # their X: vertices that could, but whose cliques have been listed
_BRANCHES = 3  # the open vertices that are still to be tried


@subkernel
def add_cliques(
    neighbours: Bits,
    vertices: int,
    part: Columns,
    vertex_of: Indices,
    min_streams: int,
    start: int,
    found: Candidates,
    scratch: Scratch,
) -> None:
    """Add each maximal clique that has at least `min_streams` streams to `found`.

    `neighbours` is a graph from `build_adjacency`. The stream `part[i]` is the vertex `vertex_of[i]`, which
    it may share with its twins.
    """
    words = (vertices + 63) >> 6
    stack = empty(scratch, (vertices + 1, 4, words), np.uint64)
    for word in range(words):
        stack[0, _CHOSEN, word] = stack[0, _DONE, word] = 0
        stack[0, _OPEN, word] = neighbours[vertices, word]
    for vertex in range(vertices):
        neighbours[vertex, vertex >> 6] &= ~(ONE << np.uint64(vertex & 63))
    fewest = min_streams - (len(part) - vertices)  # this many vertices may do, if they have all the twins
    clique = empty(scratch, len(part), np.uint32)

    depth, entered = 0, True
    while depth >= 0:
        if entered:
            if not spend(found.counters, vertices * words):
                return
            if _plan(stack, depth, neighbours, fewest):
                size = 0
                for i in range(len(part)):
                    clique[size] = part[i]
                    word = stack[depth, _CHOSEN, vertex_of[i] >> 6]
                    size += int(word >> np.uint64(vertex_of[i] & 63) & ONE != 0)
                if spend(found.counters, len(part)) and size >= min_streams:
                    add(found, clique, size, start, NEW)
        entered = _branch(stack, depth, neighbours)
        depth += 1 if entered else -1


@subkernel
def _plan(stack: Bits, depth: int, neighbours: Bits, fewest: int) -> bool:
    """Choose a node's branches around a pivot, and tell whether the node itself is a maximal clique.

    An open vertex that neighbours all the others is chosen at once. One that cannot be in a clique of
    `fewest` is dropped, and so is the node if too few are left: that is the pruning of Propositions 1 and 3.
    """
    words = stack.shape[2]
    chosen = still_open = 0
    for word in range(words):
        chosen += popcount(stack[depth, _CHOSEN, word])
        still_open += popcount(stack[depth, _OPEN, word])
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
                    degree += popcount(neighbours[vertex, w] & stack[depth, _OPEN, w])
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


@subkernel
def build_adjacency(
    streams: Columns, recent: Indices, order: Indices, fewest: int, graph: Bits, gathered: Indices
) -> bool:
    """Fill `graph` with a vertex for each of `streams`, going through the ticks of `recent` in `order`.

    A vertex counts as its own neighbour here. Returns False as soon as no clique can have `fewest` vertices.
    """
    size = remaining = len(streams)
    words = (size + 63) >> 6
    for word in range(words):
        everyone = ALL >> np.uint64(max(0, 64 * (word + 1) - size))
        for a in range(size + 1):
            graph[a, word] = everyone
    for tick in order:
        if within_alpha(streams, recent[tick]):
            continue
        _gather(streams, recent[tick], gathered)
        for memo in range(MEMO_ROWS):
            gathered[_MEMO_RANK, memo] = _NO_RANK
        for a in range(size):
            if not graph[size, a >> 6] >> np.uint64(a & 63) & ONE:
                continue
            rank, count = gathered[RANK, a], 0
            memo = size + 1 + (rank & (MEMO_ROWS - 1))
            if gathered[_MEMO_RANK, rank & (MEMO_ROWS - 1)] != rank:
                gathered[_MEMO_RANK, rank & (MEMO_ROWS - 1)] = rank
                for word in range(words):
                    graph[memo, word] = _close_to(a, 64 * word, min(64, size - 64 * word), gathered)
            for word in range(words):
                graph[a, word] &= graph[memo, word] & graph[size, word]
                count += popcount(graph[a, word])
            if count < fewest:
                graph[size, a >> 6] ^= ONE << np.uint64(a & 63)
                remaining -= 1
                if remaining < fewest:
                    return False
    return True


@subkernel
def _close_to(a: int, first: int, count: int, gathered: Indices) -> np.uint64:
    """A bit for each of `count` streams from `first` on: whether it is within alpha of stream `a`."""
    rank, reach, close = gathered[RANK, a], gathered[REACH, a], np.uint64(0)
    for bit in range(np.uint64(count)):
        b = np.uint64(first) + bit
        close |= np.uint64((gathered[RANK, b] <= reach) & (rank <= gathered[REACH, b])) << bit
    return close


@subkernel
def merge_twins(
    streams: Columns, recent: Indices, gathered: Indices, scratch: Scratch
) -> tuple[Columns, Indices]:
    """Merge twins: streams that are within alpha of the same others at every tick.

    Twins are in the same cliques, so one vertex can stand for them all, and a large herd with a few strays
    makes a small graph. Returns one stream for each vertex, and the vertex of each of `streams`.
    """
    size = len(streams)
    keys, bounds, twin = (
        empty(scratch, size, np.int64),
        empty(scratch, size, np.int32),
        zeros(scratch, size, np.int32),
    )
    distinct, table = empty(scratch, size, np.int64), empty(scratch, table_size(size), np.int32)
    count = 1
    for tick in range(len(recent)):
        if within_alpha(streams, recent[tick]):
            continue
        _gather(streams, recent[tick], gathered)
        # A stream is too far from those whose reach is below its rank, and from those whose rank is above its
        # reach. Each of the two sets is told by its size, so the sizes refine the classes of twins.
        for own, other, inclusive in (RANK, REACH, 0), (REACH, RANK, 1):
            for i in range(size):
                bounds[i] = gathered[other, i]
            sort_first(bounds, size)
            for i in range(size):
                keys[i] = twin[i] * (size + 1) + _count_below(bounds, gathered[own, i] + inclusive)
            table.fill(0)
            count = number_keys(keys, twin, distinct, table)
    firsts = empty(scratch, count, np.uint32)
    for i in range(size):
        firsts[twin[i]] = streams[i]
    return firsts, twin


@subkernel
def _gather(streams: Columns, ranked: Indices, gathered: Indices) -> None:
    for i in range(len(streams)):
        gathered[RANK, i], gathered[REACH, i] = ranked[RANK, streams[i]], ranked[REACH, streams[i]]


@subkernel
def _count_below(rising: Indices, bound: int) -> int:
    lo, hi = 0, len(rising)
    while lo < hi:
        middle = (lo + hi) >> 1
        lo, hi = (middle + 1, hi) if rising[middle] < bound else (lo, middle)
    return lo
