"""The worker's pipeline on input that has an end."""

from collections.abc import Iterable, Iterator
from typing import IO

from comove.clusters.state import Slice
from comove.pipeline.aligner import Aligner
from comove.pipeline.formats import from_bytes, to_bytes
from comove.pipeline.packed import Packed, pack
from comove.pipeline.readings import Readings
from comove.pipeline.rules import Rulebook
from comove.pipeline.times import FOREVER


def slices_of(
    batches: Iterable[Readings], rulebook: Rulebook, spool: IO[bytes]
) -> Iterator[tuple[str, Slice]]:
    """Each group's slices, in order of time. No tick closes before the end, so no reading is late.

    Batches that do not fit in memory wait in `spool`, an empty file.
    """
    aligner = Aligner(rulebook, idle_timeout=0)
    places: dict[int, tuple[int, int]] = {}
    for batch, readings in enumerate(map(pack, batches)):
        if aligner.is_full:
            places[batch] = spool.tell(), spool.write(to_bytes(readings))
        aligner.add(batch, readings, None, now=0)

    def fetch(wanted: list[int]) -> Iterator[tuple[Packed, int]]:
        for at, length in map(places.__getitem__, wanted):
            spool.seek(at)
            yield from_bytes(spool.read(length), Packed), FOREVER

    return aligner.close(aligner.everything(), fetch)
