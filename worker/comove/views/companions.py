"""Who moves with a stream."""

import numpy as np

from comove.views.scene import NotFound, Scene, View


def companions(scene: Scene, stream: str, limit: int) -> View:
    """The streams that shared a cluster with it, by the number of the window's ticks at which they did."""
    history, clusters = scene.history, scene.clusters_with(stream)
    families = [life.id for life in scene.lives.values() if stream in life.stays]
    if not (len(clusters) or families or _is_known(scene, stream)):
        raise NotFound(f"the group {scene.group!r} has no stream {stream!r}")

    # In order of start, a cluster adds the ticks that lie past all that the member has had so far.
    count, last = len(history.names), scene.window.stop
    ticks, reached, now = np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count, np.bool_)
    for c in clusters[scene.starts[clusters].argsort()].tolist():
        members = scene.clusters[c].members
        before = np.maximum(reached[members], scene.starts[c])
        reached[members] = after = np.maximum(before, scene.stops[c])
        ticks[members] += after - before
        if scene.clusters[c].growing and scene.stops[c] == last:
            now[members] = True
    ticks[history.numbers[stream]] = 0
    found = np.flatnonzero(ticks)
    least = np.sort(ticks[found])[-limit:].min(initial=len(scene.times))
    closest = sorted((-int(ticks[n]), history.names[n], n) for n in found[ticks[found] >= least].tolist())
    return {
        "group": scene.group,
        "stream": stream,
        "ts": history.times[-1],
        "families": families,
        "total": len(found),
        "peers": [{"stream": name, "ticks": -most, "now": bool(now[n])} for most, name, n in closest[:limit]],
    }


def _is_known(scene: Scene, stream: str) -> bool:
    history = scene.history
    if stream not in history.numbers:
        return False
    return stream in history.listed or not np.isnan(history.table([stream], scene.window)).all()
