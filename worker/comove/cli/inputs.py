"""A file's slices, for every command that reads one."""

import pickle
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import IO

from comove.clusters.state import Slice
from comove.files.read import read
from comove.pipeline.readings import Readings
from comove.pipeline.replay import slices_of
from comove.settings import Settings

_EACH_DISTINCT_TIME = 1  # nanosecond


class _TemporarySpool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._places: dict[int, int] = {}

    def put(self, batch: int, readings: Readings) -> None:
        self._places[batch] = self._file.tell()
        pickle.dump(readings, self._file, pickle.HIGHEST_PROTOCOL)

    def get(self, batch: int) -> Readings:
        self._file.seek(self._places[batch])
        readings: Readings = pickle.load(self._file)
        return readings


def file_slices(path: str, settings: Settings) -> Iterator[tuple[str, Slice]]:
    """The whole file is read first, so a fault in it is named before anything is printed."""
    with TemporaryFile() as spool:
        rulebook = settings.rulebook(tick=_EACH_DISTINCT_TIME)
        yield from slices_of(read(path, settings.file), rulebook, _TemporarySpool(spool))
