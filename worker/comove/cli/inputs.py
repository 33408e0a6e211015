"""A file's slices, for every command that reads one."""

from collections.abc import Iterator
from tempfile import TemporaryFile

from comove.clusters.state import Slice
from comove.files.read import read
from comove.pipeline.replay import slices_of
from comove.settings import Settings

_EACH_DISTINCT_TIME = 1  # nanosecond


def file_slices(path: str, settings: Settings) -> Iterator[tuple[str, Slice]]:
    """The whole file is read first, so a fault in it is named before anything is printed."""
    with TemporaryFile() as spool:
        rulebook = settings.timing(tick=_EACH_DISTINCT_TIME)
        yield from slices_of(read(path, settings.file), rulebook, spool)
