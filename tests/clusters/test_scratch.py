"""The memory for one tick's arrays."""

import numba
import numpy as np

from comove.clusters.scratch import empty, new_scratch, reset, rewind, zeros


@numba.njit
def all_keep_their_values(scratch, sizes):
    """Between two arrays that must last, one is made and given up. Any of them may outgrow the block."""
    reset(scratch)
    lasting, began_as_zeros = [], True
    for number, size in enumerate(sizes):
        lasting.append(zeros(scratch, size, np.int32))
        began_as_zeros &= not lasting[-1].any()
        lasting[-1].fill(number)
        used = scratch.used
        empty(scratch, (2, sizes[-1 - number]), np.float64).fill(np.nan)
        rewind(scratch, used)
    for number, array in enumerate(lasting):
        if (array != number).any():
            return False
    return began_as_zeros


def test_arrays_do_not_overlap_and_survive_the_growth_of_the_block():
    rng = np.random.default_rng(0)
    for _ in range(50):
        scratch = new_scratch()
        for _ in range(3):
            assert all_keep_their_values(scratch, rng.lognormal(3, 2.5, 20).astype(np.int64))


def test_the_block_stops_growing_when_the_ticks_do():
    scratch, sizes, lengths = new_scratch(), np.arange(1_000), []
    for _ in range(10):
        all_keep_their_values(scratch, sizes)
        lengths.append(len(scratch.block))
    assert lengths[2:] == lengths[2:3] * 8
