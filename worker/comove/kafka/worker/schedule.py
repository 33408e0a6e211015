"""When a shard's commit also holds a snapshot."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from comove.pipeline.group import Outcome, slots

_MOST_WORK = 0.4  # seconds of processor time, which a restore would have to spend again
_WORK_PER_SNAPSHOT = 10  # times a snapshot's own cost, where that is more
_MOST_AGE = 60.0  # seconds; packs are kept until a snapshot no longer needs them


class SnapshotSchedule:
    """The first commit has one, so that the stored settings are those in use."""

    def __init__(self) -> None:
        self._forced = True
        self._slices: Counter[str] = Counter()
        self._due_at_work = self._due_at = 0.0

    @property
    def is_due(self) -> bool:
        return self._forced or time.thread_time() >= self._due_at_work or time.monotonic() >= self._due_at

    def note(self, outcome: Outcome) -> None:
        """Only ticks can be replayed, and only until their slices' keys come round again."""
        self._slices[outcome.tracker.group] += 1
        self._forced |= not outcome.record or self._slices[outcome.tracker.group] >= slots(
            outcome.tracker.rules
        )

    @contextmanager
    def taking(self) -> Iterator[None]:
        began = time.thread_time()
        yield
        cost = time.thread_time() - began
        self._due_at_work = time.thread_time() + max(_MOST_WORK, _WORK_PER_SNAPSHOT * cost)
        self._due_at, self._forced = time.monotonic() + _MOST_AGE, False
        self._slices.clear()
