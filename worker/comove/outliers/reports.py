"""A monitor's state, put into messages."""

import math
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec import json
from msgspec.structs import replace

from comove.arrays import AnyArray, Floats, Ints
from comove.jit import kernel
from comove.outliers.diagnosis import diagnose
from comove.outliers.history import History, joined, round_all, thinned
from comove.outliers.members import Members
from comove.outliers.messages import Alert, Evidence, GroupAlert, Model, PeerGroup, Picture, Severity
from comove.outliers.records import ACCEPTED, FORGOTTEN, NO_ALERT
from comove.times import DAY, MILLISECOND

EVIDENCE = 3  # readings shown with an alert
PEER_NAMES = 20  # that an alert lists
MISSING_NAMES = 100  # that a group alert lists
MOST_MEMBERS = 500  # that a model lists for each peer group
# A model lists at most so many peer groups, ticks and bytes of names, which keeps it under half a megabyte.
MODEL_PEER_GROUPS, MODEL_TICKS, MODEL_NAME_BYTES = 100, 100, 200_000
POINTS, STORM_POINTS = 100, 12  # in a picture
STORM = 20  # a group with more alerts than this at one tick gives them the smaller pictures
CRITICAL = 0.9  # a stream that is off by this share of the expected value, and by twice its limit

STORIES = {
    "silent": "has been silent since {since}, while its {peers} report",
    "stuck": "has been stuck at {value} since {since}, while its {peers} move",
    "step": "has {risen} to {value} since {since}, {instead}",
    "drift": "has drifted {up} to {value} since {since}, {instead}",
    "shape": "has been left behind since {since}: it reads {value}, {instead}",
    "level": "has read {value} since it appeared at {since}, {instead}",
    "noise": "has been erratic since {since}: it reads {value}, {instead}",
    "spike": "has been spiking since {since}: it reads {value}, {instead}",
}


class _Peers(NamedTuple):
    """What the alerts of one peer group share at one tick."""

    reporting: int
    in_line: Ints  # their rows
    names: list[str]  # the first of those
    bands: dict[int, Floats]  # by the tick at which they begin


class Reporter:
    """Writes the messages of one group at its latest tick. `alerts` is how many there will be."""

    def __init__(self, group: str, members: Members, threshold: float, alerts: int = 0) -> None:
        self._group, self._members, self._threshold = group, members, float(threshold)
        self._points = STORM_POINTS if alerts > STORM else POINTS
        record = members.arrays.group[0]
        self._ts, self._tick_ms = int(record["ts_ms"]), round(record["tick_ms"])
        self._rate = bool(record["counter"])
        self._peer_groups: dict[int, _Peers] = {}

    def firing(self, row: int) -> Alert:
        members, history = self._members, self._history
        position = members.position_of(row)
        kind, since = diagnose(members.arrays.streams[row], self._tick_ms, history, row)
        value, expected, score = self._reading(row)
        peer_id = int(members.arrays.peer_groups["id"][position])
        peers = self._peers(position).reporting - (value is not None)
        shared = members.label_values.get(peer_id)
        picture = self._picture(row, since, value, expected)
        shown = zip(picture.ts[::-1], picture.value[::-1], picture.expected[::-1], strict=True)
        evidence = (
            Evidence(ts, read, due) for ts, read, due in shown if read is not None and due is not None
        )
        return Alert(
            status="firing",
            group=self._group,
            stream=members.names[row],
            ts=self._ts,
            since=since,
            score=max(score, self._threshold),
            threshold=self._threshold,
            kind=kind,
            cluster=peer_id,
            peers=peers,
            evidence=[*islice(evidence, EVIDENCE)][::-1],
            summary=f"{members.names[row]} {self._story(kind, since, value, expected, peers)}",
            severity=self._severity(value, expected, score),
            labels=dict(members.labels(row)),
            value=value,
            expected=expected,
            rate=self._rate,
            peer_label=None if shared is None else f"{members.peer_label}={shared}",
            peer_names=self._peers(position).names,
            picture=thinned(picture, self._points, since),
        )

    def resolved(self, fired: Alert, event: int) -> Alert:
        story = "is reporting again" if fired.kind == "silent" else "is back in line with its peers"
        story = {ACCEPTED: "has settled at a new normal", FORGOTTEN: "has been forgotten"}.get(event, story)
        row = self._members.row_of(fired.stream)
        value, expected, score = self._reading(row)
        picture = fired.picture
        if len(self._history.ts_ms):
            latest = self._picture(row, fired.since, value, expected)
            picture = joined(picture, latest) if picture and fired.rate == self._rate else latest
        return replace(
            fired,
            status="resolved",
            ts=self._ts,
            score=score,
            threshold=self._threshold,
            evidence=[],
            summary=f"{fired.stream} {story}",
            value=value,
            expected=expected,
            rate=self._rate,
            picture=picture and thinned(picture, self._points, fired.since),
        )

    def vanished(self, rows: Ints, total: int, since: int, severity: Severity) -> GroupAlert:
        members = self._members
        shared = members.labels(rows[0]).items()
        for row in rows[1:].tolist():
            if shared:
                shared = dict(shared & members.labels(row).items()).items()
        labels = dict(sorted(shared))
        which = "".join(f" {key}={value}" for key, value in labels.items())
        return GroupAlert(
            status="firing",
            group=self._group,
            ts=self._ts,
            since=since,
            severity=severity,
            missing=len(rows),
            total=total,
            streams=sorted(members.names[rows].tolist())[:MISSING_NAMES],
            labels=labels,
            summary=f"{len(rows)} of {total} streams have been silent since {self._moment(since)}"
            + (which and f", all with{which}"),
        )

    def returned(self, fired: GroupAlert, reporting: int) -> GroupAlert:
        summary = f"{reporting} of the {fired.missing} streams that fell silent are reporting again"
        if not reporting:
            summary = f"the {fired.missing} streams that fell silent have been forgotten"
        return replace(fired, status="resolved", ts=self._ts, summary=summary)

    def replaced(self, fired: GroupAlert) -> GroupAlert:
        summary = "more streams have fallen silent, and a new alert takes this one's place"
        return replace(fired, status="resolved", ts=self._ts, summary=summary)

    def model(self, firing: int, window: int) -> Model:
        """The peer groups in MPC's terms, by its M-step (mpc/component.py) over the last `window` ticks."""
        members, clusters, window = self._members, [], min(window, MODEL_TICKS)
        history = self._history._replace(slots=self._history.slots[-window:])
        ids = members.arrays.peer_groups["id"].tolist()
        longest = len(json.encode(max(members.names.tolist(), key=len)))
        listed = min(MOST_MEMBERS, MODEL_NAME_BYTES // longest // min(len(ids), MODEL_PEER_GROUPS))
        for position in sorted(range(len(ids)), key=ids.__getitem__)[:MODEL_PEER_GROUPS]:
            rows = members.rows_of(position)
            centre, variance, weights = _m_step(history.values(rows))
            cluster = PeerGroup(
                id=ids[position],
                size=len(rows),
                members=sorted(members.names[rows].tolist())[:listed],
                mixing=round(len(rows) / len(members.names), 4),
                variance=_rounded(variance, variance),
                centre=centre.tolist(),
                weights=weights.tolist(),
            )
            clusters.append(cluster)
        return Model(
            group=self._group,
            ts=self._ts,
            streams=len(members.names),
            set_aside=0,
            firing=firing,
            ticks=self._history.ts_ms[-window:].tolist(),
            clusters=clusters,
            peer_label=members.peer_label,
        )

    @cached_property
    def _history(self) -> History:
        return History.of(self._members.arrays)

    def _peers(self, position: int) -> _Peers:
        if position not in self._peer_groups:
            members = self._members
            reporting, in_line = _in_line(members.arrays.streams, members.rows_of(position))
            names = members.names[in_line[:PEER_NAMES]].tolist()
            self._peer_groups[position] = _Peers(reporting, in_line, names, {})
        return self._peer_groups[position]

    def _picture(self, row: int, since: int, value: float | None, expected: float | None) -> Picture:
        history, peers = self._history, self._peers(self._members.position_of(row))
        if (first := history.first_shown(since)) not in peers.bands:
            peers.bands[first] = history.band(peers.in_line, first)
        picture = history.draw(row, peers.bands[first])
        picture.value[-1], picture.expected[-1] = value, expected  # exactly as the alert quotes them
        return picture

    def _reading(self, row: int) -> tuple[float | None, float | None, float]:
        """A stream's value at this tick, the expected value, and its score."""
        stream = self._members.arrays.streams[row]
        value, expected, limit = float(stream["value"]), float(stream["expected"]), float(stream["limit"])
        if stream["waited"] or math.isnan(value):
            return None, None, 0.0
        if math.isnan(expected):
            return value, None, 0.0
        apart = abs(value - expected)
        score = round(self._threshold * min(apart / limit if limit else float(apart > 0), 1e6), 2)
        return value, _rounded(expected, min(apart, abs(expected)) or apart), score

    def _severity(self, value: float | None, expected: float | None, score: float) -> Severity:
        if value is None or expected is None:
            return "info"
        is_far = abs(value - expected) >= CRITICAL * abs(expected) and score >= 2 * self._threshold
        return "critical" if is_far else "warning"

    def _story(self, kind: str, since: int, value: float | None, expected: float | None, peers: int) -> str:
        value, expected = value or 0.0, expected or 0.0
        apart = abs(value - expected)
        if kind == "silent":
            return STORIES[kind].format(since=self._moment(since), peers=f"{peers} peers")
        return STORIES[kind].format(
            since=self._moment(since),
            peers=f"{peers} peers",
            value=self._quantity(value, apart),
            instead=f"where about {self._quantity(expected, apart)} was expected from its {peers} peers",
            risen="risen" if value > expected else "fallen",
            up="up" if value > expected else "down",
        )

    def _quantity(self, number: float, apart: float) -> str:
        """Three significant digits, or as many more as it takes to show a difference of `apart`."""
        scale = min(abs(number), 10 * apart or math.inf)
        shown = _rounded(number, max(scale, apart / 1000), digits=3) + 0.0  # adding 0.0 turns -0 into 0
        return f"{shown:,.12g}" + (" a second" if self._rate else "")

    def _moment(self, ts: int) -> str:
        """In UTC. A time of the alert's own day needs no date, and ticks of whole days no time."""
        day_ms = DAY // MILLISECOND
        date, _, time = str(np.datetime64(ts // 1000, "s")).partition("T")
        if ts // day_ms == self._ts // day_ms and self._tick_ms < day_ms:
            return time
        return f"{date} {time}" if ts % day_ms or self._tick_ms < day_ms else date


@kernel
def _in_line(streams: AnyArray, rows: Ints) -> tuple[int, Ints]:
    """How many of these streams report, and the rows of those that are in line too. It overwrites `rows`."""
    reporting = count = 0
    for row in rows:
        stream = streams[row]
        if stream.waited < 2 * stream.usual_wait:
            rows[count], reporting = row, reporting + 1
            count += stream.alert == NO_ALERT and not stream.run_readings
    return reporting, rows[:count]


@kernel
def _m_step(values: Floats) -> tuple[Floats, float, Floats]:
    """The centre v, the variance sigma squared and the weights w of one cluster. The arrays are rounded."""
    ticks = values.shape[1]
    counts, centre, variances, weights = np.zeros(ticks), np.zeros(ticks), np.zeros(ticks), np.empty(ticks)
    mean_variance = precision = largest = 0.0
    for tick in range(ticks):
        for value in values[:, tick]:
            if not np.isnan(value):
                counts[tick], centre[tick] = counts[tick] + 1, centre[tick] + value
        centre[tick] /= max(counts[tick], 1)
        for value in values[:, tick]:
            if not np.isnan(value):
                variances[tick] += (value - centre[tick]) ** 2 / counts[tick]
        mean_variance, largest = mean_variance + variances[tick] / ticks, max(largest, abs(centre[tick]))
    for tick in range(ticks):
        weights[tick] = (counts[tick] > 0) / (variances[tick] + 1e-4 * mean_variance + 1e-100) + 1e-200
        precision += weights[tick]
    for tick in range(ticks):
        weights[tick] /= precision
    round_all(centre, largest, 6)
    round_all(weights, 1.0, 6)
    return centre, 1 / precision if mean_variance else 0.0, weights


def _rounded(value: float, scale: float, digits: int = 4) -> float:
    """To the decimal places that leave `scale` with this many significant digits, unless that is 0."""
    return round(value, digits - 1 - math.floor(math.log10(scale))) if scale > 0 else value
