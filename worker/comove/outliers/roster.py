"""Which cluster each stream is in, under ids that last from fit to fit."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from comove.arrays import Ints


class Roster:
    def __init__(self, clusters: dict[str, int], next_id: int) -> None:
        self._clusters = clusters
        self.next_id = next_id

    def ids(self, names: Sequence[str]) -> Ints:
        """Each stream's last cluster, or -1."""
        return np.array([self._clusters.get(name, -1) for name in names], dtype=np.int64)

    def adopt(self, names: Sequence[str], labels: Ints) -> dict[int, int]:
        """Take on a fit's labels and return each one's id. A stream labelled -1 keeps the id it had.

        An id passes to the cluster that holds most of its former members. Ids are never used again.
        """
        former = self.ids(names)
        both = (labels >= 0) & (former >= 0)
        ids: dict[int, int] = {}
        for (label, old), _ in Counter(
            zip(labels[both].tolist(), former[both].tolist(), strict=True)
        ).most_common():
            if label not in ids and old not in ids.values():
                ids[label] = old
        for label in sorted(set(labels.tolist()) - {-1, *ids}):
            ids[label] = self.next_id
            self.next_id += 1
        living = set(ids.values())
        self._clusters = {
            name: ids.get(label, old if old in living else -1)
            for name, label, old in zip(names, labels.tolist(), former.tolist(), strict=True)
        }
        return ids

    def keep(self, names: Sequence[str]) -> None:
        self._clusters = {name: self._clusters[name] for name in names if name in self._clusters}
