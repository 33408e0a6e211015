"""The state that comove 0.2.0 stored for a group, and a monitor that carries on from it."""

from typing import Any

import numpy as np
from msgspec import Struct

from comove.clusters.slices import Slice, SliceHeader
from comove.config.schema import OutlierConfig
from comove.errors import StateError
from comove.outliers.baseline import LEARNING_READINGS
from comove.outliers.messages import Alert
from comove.outliers.monitor import Monitor
from comove.outliers.monitors import Monitors
from comove.outliers.records import ASTRAY, NO_ALERT, SILENT, STUCK


class Episode(Struct, frozen=True):
    """An alert that was firing."""

    kind: str
    since: int
    cluster: int
    normal: float = 0.0
    """Before a step or a drift, the stream's offset from its peers."""


class WindowState(Struct, frozen=True):
    names: list[str]
    stamps: bytes
    """Little-endian 64-bit integers, oldest first: the time of each tick in the window."""
    values: bytes
    """Little-endian doubles, ticks x names. NaN is missing."""
    next_cluster: int
    episodes: dict[str, Episode]


def upgrade(group: str, config: OutlierConfig, state: WindowState) -> Monitor:
    """Learn from the stored window. The alerts that were firing go on, and no others have fired yet."""
    try:
        stamps = np.frombuffer(state.stamps, "<i8")
        values = np.frombuffer(state.values, "<f8").reshape(len(stamps), len(state.names))
    except ValueError as error:
        raise StateError(f"the outlier state of {group!r} is damaged: {error}") from error
    monitors, monitor = Monitors(lambda _: config), Monitor(group, config)
    monitor.members.next_id = state.next_cluster
    monitors.add(monitor)
    for ts, readings in zip(stamps.tolist(), values, strict=True):
        monitors.push(group, Slice(ts, state.names, readings))

    members = monitor.members
    if absent := sorted(state.episodes.keys() - set(members.names)):
        members.bind(SliceHeader(group, absent), np.zeros(len(absent)))
    members.arrays.streams["alert"], monitor.alerts, monitor.vanishing = NO_ALERT, {}, None
    monitor.model_tick, partition = -1, members.partition
    for name, episode in sorted(state.episodes.items()):
        row = members.row_of(name)
        stream = members.arrays.streams[row]
        _resume(stream, members.arrays.peer_groups[partition[row]], episode)
        stream["fired_ms"] = stream["last_far_ms"] = monitor.record["ts_ms"]
        monitor.alerts[name] = Alert(
            status="firing",
            group=group,
            stream=name,
            ts=int(monitor.record["ts_ms"]),
            since=episode.since,
            score=config.threshold,
            threshold=config.threshold,
            kind=episode.kind,
            cluster=episode.cluster,
            peers=len(members.rows_of(partition[row])) - 1,
            evidence=[],
            summary=f"{name} has left its peers ({episode.kind})",
            severity="info" if episode.kind == "silent" else "warning",
            labels=dict(members.labels(row)),
        )
    return monitor


def _resume(stream: Any, peers: Any, episode: Episode) -> None:
    """The window may hold nothing but the fault, so give a STREAM record the model that it had before."""
    stream["alert"] = {"silent": SILENT, "stuck": STUCK}.get(episode.kind, ASTRAY)
    if not stream["readings"]:
        stream["readings"] = stream["usual_wait"] = stream["longest_wait"] = stream["waited"] = 1
    if stream["alert"] == STUCK:  # its healthy level is not known, so it starts again as a newcomer
        stream["readings"], stream["learned"] = 1, 0
    if stream["alert"] != ASTRAY:
        return
    if episode.kind in ("step", "drift", "level"):
        stream["mean"] = peers["typical"] + episode.normal
    stream["gain"], stream["newcomer"], stream["measured"] = 1.0, False, LEARNING_READINGS**2
    stream["noise"], stream["wander"] = peers["noise"], peers["wander"]
    stream["variance_above"] = stream["variance_below"] = peers["noise"] ** 2
    stream["habit_above"] = stream["habit_below"] = stream["excursion_readings"] = stream["lull"] = 0
