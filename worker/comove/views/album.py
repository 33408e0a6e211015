"""The views that a report holds, made in advance: the most important first, as far as there is room."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat, zip_longest
from typing import TypeVar

import numpy as np

from comove.clusters.prepare import ticks_remembered
from comove.views.lines import Chart, values
from comove.views.pictures import KINDS, Pictures
from comove.views.scene import Scene, View

Item = TypeVar("Item")
_MOST_VIEWS = 10_000  # beside the timelines
_MOST_VALUES = 1_500_000
_MOST_WORK = 30_000_000  # members of the clusters that are looked through for streams' companions
_TILE = 64  # fewest ticks; values are stored once, in tiles, however many charts show them


class Album:
    """One group's part of a report."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._pictures = scene, Pictures(scene)
        self.views: dict[str, dict[str, View]] = {kind: {} for kind in KINDS}
        self.views["timeline"][""] = self._pictures.timeline()
        self._length = max(_TILE, ticks_remembered(scene.rules) if scene.rules else 0)
        self._tiles: dict[int, set[str]] = defaultdict(set)

    def wishes(self) -> Iterator[tuple[str, str]]:
        """The kind and id of each view. It must be made before the next one is asked for."""
        timeline, scene = self.views["timeline"][""], self._scene
        families = [("family", row["id"]) for row in timeline["families"]]
        yield from _in_turns(families, [("alert", row["id"]) for row in timeline["alerts"]])
        opened = [[("cluster", c["id"]) for c in f["clusters"]] for f in self.views["family"].values()]
        members = scene.members(np.arange(len(scene.clusters)))
        counts = np.bincount(members, minlength=len(scene.history.names)).tolist()
        streams = sorted(zip(counts, scene.history.names, strict=True), key=lambda s: (-s[0], s[1]))
        yield from _in_turns(_in_turns(*opened), (("stream", name) for _, name in streams))

    def work(self, kind: str, key: str) -> int:
        return int(self._scene.sizes[self._scene.clusters_with(key)].sum()) if kind == "stream" else 0

    def add(self, kind: str, key: str, room: int) -> int:
        """Returns how many values that took. Without room for those, the view goes without its chart."""
        view = self.views[kind][key] = KINDS[kind](self._pictures, key)
        chart: Chart = view["chart"]
        ticks, streams = chart.ticks(self._scene), {*chart.streams, *chart.others}
        tiles = range(ticks.start // self._length, (ticks.stop - 1) // self._length + 1)
        needed = sum(len(streams - self._tiles[tile]) * len(self._ticks(tile)) for tile in tiles)
        if needed > room:
            view["chart"] = None
            return 0
        for tile in tiles:
            self._tiles[tile] |= streams
        return needed

    def content(self) -> View:
        wanted = sorted((tile, sorted(streams)) for tile, streams in self._tiles.items() if streams)
        tiles = [values(self._scene, streams, self._ticks(tile)) for tile, streams in wanted]
        return {"views": self.views, "tiles": tiles}

    def _ticks(self, tile: int) -> range:
        return self._scene.window[tile * self._length : (tile + 1) * self._length]


def fill(albums: list[Album]) -> None:
    """The groups take turns."""
    room, effort = _MOST_VALUES, _MOST_WORK
    wishes = _in_turns(*(zip(repeat(album), album.wishes()) for album in albums))
    for album, (kind, key) in islice(wishes, _MOST_VIEWS):
        if (work := album.work(kind, key)) <= effort:
            effort -= work
            room -= album.add(kind, key, room)


def _in_turns(*sources: Iterable[Item]) -> Iterator[Item]:
    return filter(None, chain.from_iterable(zip_longest(*sources)))
