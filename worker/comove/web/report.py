"""The page for a whole file, as one HTML file that needs nothing else."""

import gzip
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import msgspec
import numpy as np
from msgspec import structs

from comove.arrays import Floats
from comove.clusters.state import Slice
from comove.errors import InputError
from comove.outliers.messages import Alert, Model
from comove.pipeline.group import Outcome
from comove.views.album import Album, fill
from comove.views.listings import Summary, ranked_groups
from comove.views.recording import Recording
from comove.web.document import document

_MOST_WEIGHT = 20_000_000  # of the clusters that are held: about 100 MB
_MOST_BLOCK = 8_000_000  # values in one temporary file


class Report:
    def __init__(self, path: str, source: str) -> None:
        """A path that cannot be written is refused before the work. An old report stays until `write`."""
        self._path, self._title = Path(path), "standard input" if source == "-" else Path(source).name
        if self._path.exists() and Path(source).exists() and self._path.samefile(source):
            raise InputError(f"the report would overwrite its input, {source}")
        with self._writing():
            if self._path.exists():
                self._path.open("a").close()
            else:
                TemporaryFile(dir=self._path.parent).close()
        self._groups: dict[str, Recording] = {}
        self._space: Floats = np.empty(0)
        self._weight = self._block = 0

    def note(self, group: str, new: Slice, outcome: Outcome | None, fit: list[Alert | Model]) -> None:
        if group not in self._groups:
            self._groups[group] = Recording(group)
        recording = self._groups[group]
        recording.history.push(structs.replace(new, values=self._spooled(new.values)))
        recording.note_fit(fit)
        if outcome:
            self._weight += recording.note_outcome(outcome)
        while self._weight > _MOST_WEIGHT:
            self._weight -= max(self._groups.values(), key=lambda r: r.weight).thin_out()

    def write(self, has_alerts: bool) -> None:
        scenes = {group: recording.scene() for group, recording in self._groups.items()}
        summaries = ranked_groups(
            Summary(s.group, s.history.times[-1], len(s.history.names), len(s.lives), len(s.episodes))
            for s in scenes.values()
        )
        albums = [Album(scenes[summary.group]) for summary in summaries]
        fill(albums)
        index = {
            "title": self._title.encode(errors="replace").decode(),
            "has_alerts": has_alerts,
            "groups": summaries,
            "streams": [scenes[summary.group].history.names for summary in summaries],
            "dropped": [self._groups[summary.group].dropped for summary in summaries],
        }
        before, after = document(live=False)
        with self._writing(), self._path.open("w", encoding="utf-8", newline="\n") as file:
            file.write(before + _embedded(index))
            file.writelines(_embedded(album.content()) for album in albums)
            file.write(after)

    def _spooled(self, values: Floats) -> Floats:
        """A copy in a temporary file, so that a report's input need not fit in memory."""
        if len(values) > len(self._space):
            self._block = max(len(values), min(2 * self._block + 50_000, _MOST_BLOCK))
            with self._writing(), TemporaryFile() as file:
                file.write(bytes(8 * self._block))  # a full disk is then an error, and not a signal
                file.flush()
                self._space = np.asarray(np.memmap(file, np.float64, "r+"))
        copy, self._space = self._space[: len(values)], self._space[len(values) :]
        copy[:] = values
        return copy

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot write the report to {self._path}: {error.strerror}") from None


def _embedded(data: object) -> str:
    """Base64 has no character that means anything in HTML, so no name can end the element."""
    packed = b64encode(gzip.compress(msgspec.json.encode(data), 4, mtime=0)).decode()
    return f'<script type="application/gzip">{packed}</script>\n'
