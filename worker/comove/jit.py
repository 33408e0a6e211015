"""The decorators that compile a function with Numba, and the cache of what they compiled.

Numba has no public way to do two things that are needed here: to key its cache on more than one file, and to
compile a function once for all constant arguments. So pyproject.toml bounds Numba's version, and
tests/test_jit.py shows whether another version will do.
"""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event
from numba.core.types.misc import unliteral

from comove.logs import log

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the machine code for later runs. Other threads run while it does."""
    return _cached(_compiled(function, nogil=True, _nrt=True))


def fastmath_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they vectorise. NaN keeps its meaning."""
    return _cached(_compiled(function, nogil=True, _nrt=True, fastmath={"reassoc", "contract"}))


def subkernel(function: Function) -> Function:
    """A kernel that only kernels call, and that allocates no array and returns none but from a `Scratch`.

    It does without counting references to its arrays, which can cost more than its work.
    """
    return _compiled(function, no_cpython_wrapper=True, _nrt=False)


def inlined(function: Function) -> Function:
    """Its body is compiled as a part of each kernel that calls it."""
    return _compiled(function, inline="always")


def _compiled(function: Function, **options: object) -> Function:
    dispatcher = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    # Numba would compile the function again for each constant that a kernel passes to it.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, keywords: template(tuple(map(unliteral, args)), keywords)
    return cast(Function, dispatcher)


def _cached(function: Function) -> Function:
    dispatcher = cast(Any, function)
    dispatcher._cache = _KernelCache(dispatcher.py_func)
    return function


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's own cache watches only the kernel's file, but the machine code includes all that it calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        name = self._impl.filename_base + ("-boundscheck" if numba.config.BOUNDSCHECK else "")
        stamp = numba.__version__, source_digest(function.__module__)
        self._cache_file = _KernelFiles(self.cache_path, name, stamp)


class _KernelFiles(caching.IndexDataCacheFile):  # type: ignore[misc]
    """A file for each signature and processor, replaced in one step.

    Numba numbers them in an index. Two processes that compile at once, as a worker and its sidecar do on
    their first run, can take one number for two signatures, and a later run would load the wrong code.
    """

    def save(self, key: object, data: object) -> None:
        self._save_data(self._file_name(key), (self._source_stamp, self._dump((key, data))))

    def load(self, key: object) -> object:
        try:
            stamp, pickled = self._load_data(self._file_name(key))
        except OSError:
            return None
        if stamp != self._source_stamp:  # it may name types that no longer exist, so it stays pickled
            return None
        saved_key, data = pickle.loads(pickled)
        return data if saved_key == key else None

    def _file_name(self, key: Any) -> str:
        signature, processor, _bytecode = key
        number = int.from_bytes(hashlib.sha256(repr((signature, processor)).encode()).digest()[:8])
        return str(self._data_name(number))


@cache
def source_digest(module: str) -> str:
    """A hash of a module's source, and of every module of its package that it imports, however indirectly."""
    package = module.partition(".")[0]
    root = Path(sys.modules[package].__path__[0]).parent
    sources: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        if (name := waiting.pop()) not in sources:
            sources[name], imports = _read_module(root, name)
            waiting += (imported for imported in imports if imported.startswith(f"{package}."))
    return hashlib.sha256(b"\0".join(sources[name] for name in sorted(sources))).hexdigest()


@cache
def _read_module(root: Path, name: str) -> tuple[bytes, list[str]]:
    """A module's source, and the names that it imports, any of which may be a module's."""
    path = root.joinpath(*name.split(".")).with_suffix(".py")
    source = path.read_bytes() if path.is_file() else b""
    text = source.decode()
    imports = re.findall(r"^import ([\w.]+)", text, re.MULTILINE)
    for parent, names in re.findall(r"^from ([\w.]+) import (\([^)]*\)|.*)", text, re.MULTILINE):
        imports += [parent, *(f"{parent}.{child}" for child in re.findall(r"\b[a-z]\w*", names))]
    return source, imports


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    told = False

    def on_start(self, _: object) -> None:
        if not self.told:
            self.told = True
            log.info("compiling for this machine; that takes up to a minute, on the first run only")

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _FirstCompilation())
