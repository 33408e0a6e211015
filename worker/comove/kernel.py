"""The decorator that compiles a function with Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code for later runs."""
    return cast(Function, numba.njit(cache=True, error_model="numpy")(function))
