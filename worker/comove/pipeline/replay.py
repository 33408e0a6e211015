"""The worker's pipeline on input that has an end."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from comove.clusters.state import Slice
from comove.pipeline.aligner import Aligner
from comove.pipeline.readings import Readings
from comove.pipeline.rules import Rulebook
from comove.pipeline.times import FOREVER


class Spool(Protocol):
    """Keeps batches outside memory."""

    def put(self, batch: int, readings: Readings) -> None: ...

    def get(self, batch: int) -> Readings: ...


def slices_of(batches: Iterable[Readings], rulebook: Rulebook, spool: Spool) -> Iterator[tuple[str, Slice]]:
    """Each group's slices, in order of time. No tick closes before the end, so no reading is late."""
    aligner = Aligner(rulebook, idle_timeout=0)
    for batch, readings in enumerate(batches):
        if aligner.is_full:
            spool.put(batch, readings)
        aligner.add(batch, readings, None, now=0)
    return aligner.close(aligner.everything(), lambda wanted: ((spool.get(n), FOREVER) for n in wanted))
