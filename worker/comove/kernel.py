"""The decorator that compiles a function with Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from comove.logs import log

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code for later runs."""
    return cast(Function, numba.njit(cache=True, error_model="numpy", no_cfunc_wrapper=True)(function))


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    told = False

    def on_start(self, _: object) -> None:
        if not self.told:
            self.told = True
            log.info("compiling for this machine; that takes up to half a minute, on the first run only")

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _FirstCompilation())
