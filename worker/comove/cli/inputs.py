"""A file's slices, for every command that reads one, and what is said of the refused ones."""

from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile

from comove.clusters.state import Slice
from comove.files.read import read
from comove.logs import log
from comove.pipeline.readings import Readings
from comove.pipeline.replay import slices_of
from comove.pipeline.rules import Rulebook
from comove.settings import Settings

_EACH_DISTINCT_TIME = 1  # nanosecond


def file_slices(path: str, settings: Settings) -> Iterator[tuple[str, Slice]]:
    """The whole file is read first, so a fault in it is named before anything is printed."""
    return spooled_slices(
        read(path, settings.file, settings.input), settings.timing(tick=_EACH_DISTINCT_TIME)
    )


def spooled_slices(batches: Iterable[Readings], rulebook: Rulebook) -> Iterator[tuple[str, Slice]]:
    with TemporaryFile() as spool:
        yield from slices_of(batches, rulebook, spool)


def warn_of_overflows(ticks: int) -> None:
    if ticks:
        log.warning("%d ticks overflowed and do not count: lower alpha, or raise min_ticks", ticks)
