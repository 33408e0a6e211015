"""The router and the tasks take turns to compute.

NumPy and the kernels let go of the interpreter's lock at nearly every call. If another thread is waiting for
that lock, the two swap, which costs more than most of those calls do. A thread that waits for its turn here
is not waiting for the lock, so threads swap once a turn.
"""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from threading import Event, Lock, get_ident
from typing import TypeVar

TURN_S = 0.02  # after which a thread should let the next one go
_LONGEST_TURN_S = 0.25

_Item = TypeVar("_Item")


class Turns:
    """A context manager that lets in one thread at a time, in the order in which they came.

    It saves time and guards nothing: a thread that stays too long, say for Kafka, is joined by the next.
    """

    def __init__(self, longest_s: float = _LONGEST_TURN_S) -> None:
        self._longest_s, self._lock = longest_s, Lock()
        self._queue: deque[tuple[int, Event]] = deque()  # the first has the turn
        self._since_s = 0.0

    def __enter__(self) -> None:
        thread, is_due = get_ident(), Event()
        with self._lock:
            self._queue.append((thread, is_due))
            if self._queue[0][0] == thread:
                self._since_s = time.monotonic()
                return
        while not is_due.wait(self._since_s + self._longest_s - time.monotonic()):
            with self._lock:
                if not is_due.is_set() and time.monotonic() >= self._since_s + self._longest_s:
                    self._pass_on()

    def __exit__(self, *_: object) -> None:
        with self._lock:
            if self._queue and self._queue[0][0] == get_ident():
                self._pass_on()

    def each(self, items: Iterable[_Item]) -> Iterator[_Item]:
        """The items, which are made and used in as many turns as that takes."""
        rest = iter(items)
        while True:
            with self:
                until_s = time.monotonic() + TURN_S
                for item in rest:
                    yield item
                    if time.monotonic() >= until_s:
                        break
                else:
                    return

    def _pass_on(self) -> None:
        self._queue.popleft()
        self._since_s = time.monotonic()
        if self._queue:
            self._queue[0][1].set()


TURNS = Turns()  # one for the process, like the interpreter's lock
