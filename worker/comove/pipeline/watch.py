"""A group's slices, passed on to its outlier monitor."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from comove.clusters.deltas import Stream
from comove.clusters.state import Slice
from comove.outliers.messages import Alert, Model
from comove.outliers.monitor import Monitor
from comove.outliers.rules import OutlierRules
from comove.outliers.state import MonitorState


class Watch:
    """A slice lists its streams as they came, and a monitor takes them by name."""

    def __init__(self, group: str, rules: OutlierRules, state: MonitorState | None = None) -> None:
        self.monitor = Monitor.load(group, rules, state) if state else Monitor(group, rules)
        self._listed: Sequence[Stream] = ()
        self._names: tuple[str, ...] = ()
        self._order = np.empty(0, np.int64)

    def push(self, new: Slice) -> list[Alert | Model]:
        if new.refused == "slice_size":  # its values are not known, which is not to say that they are missing
            return []
        if new.streams is not self._listed and new.streams != self._listed:
            names = cast(Sequence[str], new.streams)
            order = sorted(range(len(names)), key=names.__getitem__)
            self._names, self._order = tuple(map(names.__getitem__, order)), np.array(order)
        self._listed = new.streams
        return self.monitor.update(new.ts, self._names, new.values[self._order])
