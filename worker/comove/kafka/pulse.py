"""Whether the loops of this process still turn: the poll loop, and each shard's."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import get_ident

_turned_at: dict[int, tuple[float, str]] = {}  # by thread


@contextmanager
def pulse(loop: str) -> Iterator[Callable[[], None]]:
    """Watch this thread, which calls what it is given at each turn."""
    thread = get_ident()

    def beat() -> None:
        _turned_at[thread] = time.monotonic(), loop

    beat()
    try:
        yield beat
    finally:
        del _turned_at[thread]


def slowest_loop() -> tuple[float, str]:
    """The longest time for which a loop has not turned, and that loop."""
    at, loop = min(list(_turned_at.values()), default=(time.monotonic(), ""))
    return time.monotonic() - at, loop
