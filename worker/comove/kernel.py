"""The decorators that compile a function with Numba."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from comove.logs import log

Function = TypeVar("Function", bound=Callable[..., Any])

_compile = partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True)


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code for later runs."""
    return cast(Function, _compile(function, cache=True, _nrt=True))


def subkernel(function: Function) -> Function:
    """A kernel that only kernels call, and that neither makes nor returns an array.

    It does without counting references to its arrays, which can cost more than its work.
    """
    return cast(Function, _compile(function, no_cpython_wrapper=True, _nrt=False))


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    told = False

    def on_start(self, _: object) -> None:
        if not self.told:
            self.told = True
            log.info("compiling for this machine; that takes up to half a minute, on the first run only")

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _FirstCompilation())
