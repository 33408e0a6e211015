"""Which clusters belong to which family, and which families matter most."""

import numpy as np

from comove.arrays import Ints
from comove.views.scene import NO_FAMILY, Scene

_AT_ONCE = 1_000_000  # members


def ranked_families(scene: Scene) -> dict[str, Ints]:
    """Each family's clusters. First comes the family whose largest cluster, summed over ticks, is largest."""
    keys, family_of = [*scene.lives, NO_FAMILY], _family_of(scene)
    order = family_of.argsort(kind="stable")
    found = dict(zip(keys, np.split(order, family_of[order].searchsorted(range(1, len(keys)))), strict=True))
    loose = found.pop(NO_FAMILY)
    ranked = sorted(found, key=lambda key: (-together(scene, found[key])[1].sum(), key))
    return {key: found[key] for key in ranked} | ({NO_FAMILY: loose} if len(loose) else {})


def together(scene: Scene, clusters: Ints) -> tuple[int, Ints]:
    """The first tick of these clusters, and from there on the size of the largest at each tick."""
    if not len(clusters):
        return scene.window.start, np.empty(0, np.int64)
    clusters = clusters[scene.sizes[clusters].argsort()]
    first = int(scene.starts[clusters].min())
    starts, stops = (scene.starts[clusters] - first).tolist(), (scene.stops[clusters] - first).tolist()
    sizes = np.zeros(max(stops), np.int64)
    for start, stop, size in zip(starts, stops, scene.sizes[clusters].tolist(), strict=True):
        sizes[start:stop] = size
    return first, sizes


def _family_of(scene: Scene) -> Ints:
    """For each cluster, the position of the family that holds half of it, or else the number of families.

    A stream counts for the family that it was in when the cluster ended, or else for the next that it joined.
    """
    lives, ticks = list(scene.lives.values()), len(scene.times) + 1
    nowhere = len(lives)
    family_of = np.full(len(scene.clusters), nowhere)
    if not lives or not scene.clusters:
        return family_of
    streams = np.concatenate([scene.history.number(list(life.stays)) for life in lives]).astype(np.int64)
    left = scene.times.searchsorted([ts for life in lives for ts in life.stays.values()])
    homes = np.arange(nowhere).repeat([len(life.stays) for life in lives])
    order = np.lexsort((left, streams))
    stays = (streams * ticks + left)[order]
    streams, homes = np.append(streams[order], -1), np.append(homes[order], nowhere)
    since = np.append(scene.times.searchsorted([life.since for life in lives]), 0)

    parts = np.flatnonzero(np.diff(scene.sizes.cumsum() // _AT_ONCE)) + 1
    for clusters in np.split(np.arange(len(family_of)), parts):
        members, cluster = scene.members(clusters).astype(np.int64), clusters.repeat(scene.sizes[clusters])
        stop = scene.stops[cluster]
        stay = stays.searchsorted(members * ticks + stop)
        counts = (streams[stay] == members) & (since[homes[stay]] < stop)
        pairs, votes = np.unique(cluster[counts] * nowhere + homes[stay[counts]], return_counts=True)
        cluster, family = np.divmod(pairs, nowhere)
        won = 2 * votes >= scene.sizes[cluster]
        np.minimum.at(family_of, cluster[won], family[won])
    return family_of
