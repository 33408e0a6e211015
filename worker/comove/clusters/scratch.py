"""Memory for the arrays that last only for one tick.

A small group's tick makes some thirty arrays. To allocate them and count their references would take longer
than its work. So they are cut from one block, which subkernels can do, and `reset` gives them all up at once.
Nothing keeps such an array alive: copy what must outlast the tick.
"""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic
from numba.np.arrayobj import np_cfarray

from comove.arrays import AnyArray, Bytes
from comove.jit import inlined, kernel, subkernel
from comove.jit_structs import CompiledStruct

_ALIGNMENT = 32


class Scratch(CompiledStruct):
    block: Bytes
    used: int  # bytes of it
    outgrown: Any  # a list of this tick's earlier blocks, whose arrays may still be in use
    has_outgrown: bool


def new_scratch() -> Scratch:
    return Scratch(block=np.empty(0, np.uint8), used=0, outgrown=_no_blocks(), has_outgrown=False)


@inlined
def empty(scratch: Scratch, shape: Any, dtype: Any) -> AnyArray:
    array: AnyArray = _array_at(_take(scratch, _array_at(0, shape, dtype).nbytes, False), shape, dtype)
    return array


@inlined
def zeros(scratch: Scratch, shape: Any, dtype: Any) -> AnyArray:
    array: AnyArray = _array_at(_take(scratch, _array_at(0, shape, dtype).nbytes, True), shape, dtype)
    return array


@subkernel
def rewind(scratch: Scratch, used: int) -> None:
    """Give up the arrays that were made since `scratch.used` had this value."""
    scratch.used = min(scratch.used, used)  # if the block is a new one, it has only such arrays


@subkernel
def reset(scratch: Scratch) -> None:
    """Give up all the arrays."""
    scratch.used = 0
    if scratch.has_outgrown:
        _free_outgrown(scratch)


@kernel
def start_block(scratch: Scratch, size: int) -> None:
    """Go on in a new block. The old one is freed at the next `reset`."""
    scratch.outgrown.append(scratch.block)
    scratch.block, scratch.used, scratch.has_outgrown = np.empty(size, np.uint8), 0, True


@subkernel
def _take(scratch: Scratch, size: int, is_zeroed: bool) -> int:
    """The address of so many bytes."""
    size = (size + _ALIGNMENT - 1) & -_ALIGNMENT
    if scratch.used + size > len(scratch.block):
        start_block(scratch, 2 * (len(scratch.block) + size))
    taken = scratch.block[scratch.used :]
    scratch.used += size
    for at in range(size * is_zeroed):
        taken[at] = 0
    return int(taken.ctypes.data)


@kernel
def _no_blocks() -> Any:
    return numba.typed.List.empty_list(_BLOCK)


@kernel
def _free_outgrown(scratch: Scratch) -> None:
    scratch.outgrown.clear()
    scratch.has_outgrown = False


_BLOCK = numba.uint8[::1]


@intrinsic  # type: ignore[untyped-decorator]
def _array_at(_: Any, address: Any, shape: Any, dtype: Any) -> Any:
    """What `numba.carray` gives, which subkernels cannot call."""
    array = numba.types.Array(dtype.dtype, getattr(shape, "count", 1), "C")

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], context.get_value_type(numba.types.voidptr))
        return np_cfarray(context, builder, signature, (pointer, arguments[1]))

    return array(numba.intp, shape, dtype), build
