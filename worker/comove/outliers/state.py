"""A monitor's storage format. Fields are stored by name: add new ones with defaults, and rename none."""

import numpy as np
from msgspec import Struct

from comove.arrays import AnyArray
from comove.config.schema import OutlierConfig
from comove.errors import StateError
from comove.outliers.members import SPARSE
from comove.outliers.messages import Alert
from comove.outliers.monitor import Monitor, Vanishing
from comove.outliers.records import GROUP, NO_TIME, PEER_GROUP, STREAM, MonitorArrays

Columns = dict[str, bytes]  # each field of an array of records, little-endian


class MonitorState(Struct, frozen=True, kw_only=True):
    names: list[str]
    label_texts: list[str] | None
    """None if they are the names."""
    group: Columns
    peer_groups: Columns
    streams: Columns
    history_ms: bytes
    history: bytes
    """Only the slots that are in use."""
    peer_label: str | None
    label_values: dict[int, str]
    next_id: int
    alerts: list[Alert]
    vanishing: Vanishing | None
    futile_fits: int
    skipped_fits: int
    model_tick: int


def save(monitor: Monitor) -> MonitorState:
    members, arrays = monitor.members, monitor.members.arrays
    names, label_texts = members.names.tolist(), members.label_texts.tolist()
    return MonitorState(
        names=names,
        label_texts=None if label_texts == names else label_texts,
        group=_columns(arrays.group),
        peer_groups=_columns(arrays.peer_groups),
        streams=_columns(arrays.streams),
        history_ms=arrays.history_ms.tobytes(),
        history=arrays.history[arrays.history_ms != NO_TIME].tobytes(),
        peer_label=members.peer_label,
        label_values=members.label_values,
        next_id=members.next_id,
        alerts=list(monitor.alerts.values()),
        vanishing=monitor.vanishing,
        futile_fits=monitor.futile_fits,
        skipped_fits=monitor.skipped_fits,
        model_tick=monitor.model_tick,
    )


def load(group: str, config: OutlierConfig, state: MonitorState) -> Monitor:
    """Carry on from `state`. The config may differ from the one that it was saved under."""
    monitor = Monitor(group, config)
    members = monitor.members
    try:
        members.arrays = _arrays(state, config.window)
    except (KeyError, ValueError) as error:
        raise StateError(f"the outlier state of {group!r} is damaged: {error}") from error
    members.set_names(state.names, state.label_texts or state.names)
    members.peer_label, members.label_values, members.next_id = (
        state.peer_label,
        state.label_values,
        state.next_id,
    )
    monitor.alerts, monitor.vanishing = {alert.stream: alert for alert in state.alerts}, state.vanishing
    monitor.futile_fits, monitor.skipped_fits = state.futile_fits, state.skipped_fits
    monitor.model_tick = state.model_tick
    monitor.apply_config()
    return monitor


def _arrays(state: MonitorState, window: int) -> MonitorArrays:
    group, count = _records(state.group, GROUP, 1), len(state.names)
    peer_groups = _records(state.peer_groups, PEER_GROUP, len(state.peer_groups["id"]) // 8)
    stored_ms = np.frombuffer(state.history_ms, np.int64)
    used = np.flatnonzero(stored_ms != NO_TIME)
    stored = np.frombuffer(state.history, np.float32).reshape(len(used), count, 2)
    history = np.full((window + SPARSE, count, 2), np.nan, np.float32)
    history_ms = np.full(window + SPARSE, NO_TIME)
    # The ring of the latest ticks may have changed its length. Each tick's slot follows from its number.
    stored_window, latest = len(stored_ms) - SPARSE, int(group["ticks"][0]) - 1
    age = (latest - used) % stored_window
    slots = np.where(used < stored_window, (latest - age) % window, used - stored_window + window)
    kept = (used >= stored_window) | (age < window)
    history[slots[kept]], history_ms[slots[kept]] = stored[kept], stored_ms[used[kept]]
    streams = _records(state.streams, STREAM, count)
    return MonitorArrays(group, peer_groups, streams, history, history_ms, np.empty(0, np.int32))


def _columns(records: AnyArray) -> Columns:
    return {name: records[name].tobytes() for name in records.dtype.names or ()}


def _records(columns: Columns, dtype: np.dtype[np.void], count: int) -> AnyArray:
    """A field that was not stored is zero."""
    records = np.zeros(count, dtype)
    for name in columns.keys() & set(dtype.names or ()):
        records[name] = np.frombuffer(columns[name], dtype[name].base).reshape(records[name].shape)
    return records
