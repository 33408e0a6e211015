"""The decorators that compile a function with Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.types.misc import unliteral

from comove.logs import log

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code for later runs."""
    return _compiled(function, cache=True, _nrt=True)


def subkernel(function: Function) -> Function:
    """A kernel that only kernels call, and that neither makes nor returns an array.

    It does without counting references to its arrays, which can cost more than its work.
    """
    return _compiled(function, no_cpython_wrapper=True, _nrt=False)


def _compiled(function: Function, **options: bool) -> Function:
    """Numba would compile a function anew for each constant that a kernel passes it; this does so once."""
    dispatcher = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, keywords: template(tuple(map(unliteral, args)), keywords)
    return cast(Function, dispatcher)


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    told = False

    def on_start(self, _: object) -> None:
        if not self.told:
            self.told = True
            log.info("compiling for this machine; that takes up to half a minute, on the first run only")

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _FirstCompilation())
