"""One group's monitor: what is done in Python, seldom, when the kernel asks for it."""

from statistics import median
from typing import Any

import numpy as np
from msgspec import Struct

from comove.arrays import AnyArray, Bools, Floats, Ints
from comove.clusters.slices import SliceHeader
from comove.config.schema import OutlierConfig
from comove.jit import kernel
from comove.outliers import peer_groups
from comove.outliers.baseline import LEARNING_READINGS, MIN_PEERS
from comove.outliers.history import History
from comove.outliers.members import Members
from comove.outliers.messages import Alert, AnyAlert, GroupAlert, Model
from comove.outliers.records import (
    FIRED,
    FIRST_REVIEW,
    FORGOTTEN,
    NO_ALERT,
    NO_EVENT,
    SILENT,
    VANISHED,
    MonitorArrays,
)
from comove.outliers.reports import Reporter
from comove.outliers.rules import LEAST_HOLD
from comove.series.labels import known_candidates
from comove.series.rates import DECLARED_COUNTER, NAMED_COUNTER, counter_hint
from comove.times import DAY, MILLISECOND

Message = Alert | GroupAlert | Model

FORGET_TICKS = 600  # unless `forget` is set; a lasting change is then accepted after a day, if that is longer
LEAST_READINGS = FIRST_REVIEW + LEAST_HOLD
REVIEW_GROWTH = 3  # a young group is reviewed whenever its age has grown by this factor
# Peers predict loosely if, after LOOSE_TICKS, their noise is still LOOSE_SHARE of their level.
LOOSE_TICKS, LOOSE_SHARE = 100, 0.03
MOST_SKIPPED_FITS = 16  # after fits that did not pay, this many reviews at most go without one
# Many streams vanish at once if they are MANY and a MANY_SHARE of the group, or VERY_MANY, or most of it.
MANY, MANY_SHARE, VERY_MANY = 5, 0.01, 50


class Vanishing(Struct, frozen=True):
    """A group alert that is firing, and all the streams that it stands for."""

    alert: GroupAlert
    streams: list[str]


class Monitor:
    """Its messages depend only on the slices that it was given, however often it was saved and loaded."""

    def __init__(self, group: str, config: OutlierConfig) -> None:
        self.group, self.config = group, config
        self.members = Members(config.window)
        self.alerts: dict[str, Alert] = {}
        """The firing alerts, by stream."""
        self.vanishing: Vanishing | None = None
        self.futile_fits = 0
        """How many MPC fits in a row have not paid."""
        self.skipped_fits = 0
        """How many reviews since the last of them have gone without a fit for that reason."""
        self.model_tick = -1
        """The group's tick count at its last model message, or -1."""
        self.record["review_tick"] = FIRST_REVIEW
        self.apply_config()

    @property
    def record(self) -> Any:
        """The group's GROUP record."""
        return self.members.arrays.group[0]

    @property
    def firing(self) -> list[AnyAlert]:
        return [*self.alerts.values(), *([self.vanishing.alert] if self.vanishing else [])]

    def latest(self, stream: str) -> tuple[float, float]:
        """A stream's value at the latest tick, and the expected value. Either is NaN if it is not known."""
        record = self.members.arrays.streams[self.members.row_of(stream)]
        return np.nan if record["waited"] else float(record["value"]), float(record["expected"])

    def why_unjudged(self) -> str | None:
        """Why no stream can have fired so far, if that is so."""
        if len(self.members.names) < MIN_PEERS:
            return f"too few streams to judge; alerts need {MIN_PEERS} in a group"
        if self.members.arrays.streams["judged"].max() < LEAST_READINGS:
            return (
                f"too short to judge; alerts need {LEAST_READINGS} ticks at which {MIN_PEERS} streams report"
            )
        return None

    def apply_config(self) -> None:
        config, record = self.config, self.record
        record["strictness"] = config.threshold / OutlierConfig().threshold
        record["min_change"] = config.min_change
        record["direction"] = {"up": 1, "down": -1, "both": 0}[config.direction]
        record["forget_ticks"] = FORGET_TICKS if config.forget is None else config.forget
        record["accept_ms"] = DAY // MILLISECOND if config.forget is None else 0

    def bind(self, header: SliceHeader, readings: Floats) -> None:
        """Get ready for slices with this header, the first of which has these `readings`."""
        record, known = self.record, len(self.members.names)
        self.members.bind(header, readings)
        record["hint"] = counter_hint(header.kind, self.group)
        if not record["ticks"]:
            record["counter"] = record["hint"] in (NAMED_COUNTER, DECLARED_COUNTER)
        elif len(self.members.names) > known:  # the newcomers may belong elsewhere
            record["review_tick"] = min(record["review_tick"], record["ticks"] + self.config.window)

    def attend(self) -> list[Message]:
        """Act on the latest tick: resolved alerts, then firing ones, then a model if one is due."""
        record = self.record
        messages: list[Message] = [*self._report_events()] if record["has_events"] else []
        if record["ticks"] >= record["review_tick"]:
            messages += self._review()
        return messages

    def close(self) -> list[AnyAlert]:
        """Resolve every alert, for a group that is being dropped."""
        reporter = self._reporter(len(self.alerts))
        resolved: list[AnyAlert] = [
            reporter.resolved(self.alerts[name], FORGOTTEN) for name in sorted(self.alerts)
        ]
        if self.vanishing:
            resolved.append(reporter.returned(self.vanishing.alert, 0))
        self.alerts, self.vanishing = {}, None
        return resolved

    def _reporter(self, alerts: int = 0) -> Reporter:
        return Reporter(self.group, self.members, self.config.threshold, alerts)

    def _report_events(self) -> list[AnyAlert]:
        streams, names = self.members.arrays.streams, self.members.names
        events = streams["event"]
        rows = sorted(events.nonzero()[0].tolist(), key=names.__getitem__)
        reporter, messages = self._reporter(len(rows)), list[AnyAlert]()
        for row in rows:
            if events[row] != FIRED and (fired := self.alerts.pop(names[row], None)):
                messages.append(reporter.resolved(fired, events[row]))
        messages += self._end_vanishing(reporter)
        messages += self._begin_vanishing(reporter)
        for row in rows:
            if events[row] == FIRED and streams["alert"][row] != VANISHED:
                self.alerts[names[row]] = reporter.firing(row)
                messages.append(self.alerts[names[row]])
        events[:], self.record["has_events"] = NO_EVENT, False
        return messages

    def _begin_vanishing(self, reporter: Reporter) -> list[GroupAlert]:
        """When a stream is found silent, count those that are about to be. If many, one alert covers them.

        A group has one such alert at a time, so a new one ends the former, and takes over its streams if it
        had paged.
        """
        streams = self.members.arrays.streams
        rows, total = _falling_silent(streams)
        if not _are_many(len(rows), total):
            return []
        former = self.vanishing
        is_grave = 2 * len(rows) > total - int(np.count_nonzero(streams["alert"] == VANISHED))
        since = int(median(streams["seen_ms"][rows].tolist()) + self.record["tick_ms"])
        if former is not None:
            since = max(since, former.alert.since + 1)  # it identifies the alert
            if former.alert.severity != "info":
                rows, is_grave = np.union1d(rows, self._still_missing(former)), True
        streams["alert"][rows] = VANISHED
        alert = reporter.vanished(rows, total, since, "warning" if is_grave else "info")
        self.vanishing = Vanishing(alert, self.members.names[rows].tolist())
        return [reporter.replaced(former.alert), alert] if former else [alert]

    def _end_vanishing(self, reporter: Reporter) -> list[GroupAlert]:
        """A group alert ends when few of its streams are still missing. Those then get their own alerts."""
        streams, vanishing = self.members.arrays.streams, self.vanishing
        if vanishing is None or _are_many(
            len(missing := self._still_missing(vanishing)), vanishing.alert.total
        ):
            return []
        streams["alert"][missing], self.vanishing = NO_ALERT, None
        reporting = streams["seen_ms"][self._rows_of(vanishing)] > vanishing.alert.ts
        return [reporter.returned(vanishing.alert, int(np.count_nonzero(reporting)))]

    def _still_missing(self, vanishing: Vanishing) -> Ints:
        rows = self._rows_of(vanishing)
        missing: Ints = rows[self.members.arrays.streams["alert"][rows] == VANISHED]
        return missing

    def _rows_of(self, vanishing: Vanishing) -> Ints:
        rows = self.members.find(vanishing.streams)
        known: Ints = rows[rows >= 0]
        return known

    def _review(self) -> list[Model]:
        """Look at the peer groups again."""
        members, record = self.members, self.record
        ticks = int(record["ticks"])
        record["review_tick"] = min(REVIEW_GROWTH * ticks, ticks + self.config.every)
        record["reviewed"] = True
        members.drop_forgotten()
        if len(members.names) < MIN_PEERS:
            return []
        changed = len(members.names) >= 2 * MIN_PEERS and self._regroup()
        if not changed and self.model_tick >= 0 and ticks - self.model_tick < self.config.every:
            return []
        self.model_tick = ticks
        return [self._reporter().model(len(self.alerts), self.config.window)]

    def _regroup(self) -> bool:
        """True if any stream has new peers."""
        members, history = self.members, History.of(self.members.arrays)
        rows, present = np.arange(len(members.names)), members.partition
        values, candidates = history.values(rows), known_candidates(tuple(members.label_texts.tolist()))
        label = peer_groups.choose_label(candidates, members.peer_label, values)
        if candidates and label is None and len(history.ts_ms) <= FIRST_REVIEW:
            self.record["reviewed"] = False  # a label may yet turn out to explain the group
        if label is not None:
            partition = peer_groups.partition_by_label(candidates[label])
            codes, firsts = np.unique(candidates[label], return_index=True)
            named = zip(codes.tolist(), firsts.tolist(), strict=True)
            values_by_part = {code: members.labels(row)[label] for code, row in named if code >= 0}
        else:
            partition, values_by_part = self._regimes(values, history.expected(rows), present), {}
            if partition is present:
                members.peer_label, members.label_values = None, {}
                return False
        former_ids = members.arrays.peer_groups["id"][present]
        ids = peer_groups.carry_ids(partition, former_ids)
        changed = bool((np.array([ids.get(part, -1) for part in partition.tolist()]) != former_ids).any())
        if changed:
            ids = members.regroup(partition, ids)
        members.peer_label = label
        members.label_values = {ids[part]: value for part, value in values_by_part.items()}
        return changed

    def _regimes(self, values: Floats, expected: Floats, present: Ints) -> Ints:
        """A better partition, or else `present` itself."""
        streams = self.members.arrays.streams
        healthy, is_loose = _condition(self.members.arrays)
        if peer_groups.may_have_regimes(values, expected, healthy, is_loose):
            if self.skipped_fits < min(2**self.futile_fits // 2, MOST_SKIPPED_FITS) - 1:
                self.skipped_fits += 1
            else:
                found = peer_groups.find_regimes(values, present, healthy)
                self.futile_fits, self.skipped_fits = min(self.futile_fits + 1, 10) if found is None else 0, 0
                if found is not None:
                    return found
        if not present[-1]:
            return present
        young = healthy & (2 * streams["readings"] < np.median(streams["readings"]))
        young &= streams["readings"] >= LEARNING_READINGS
        return peer_groups.rehome(values, present, young) if young.any() else present


def _are_many(missing: int, total: int) -> bool:
    return missing >= min(max(MANY, MANY_SHARE * total), VERY_MANY, max(MIN_PEERS, total / 2))


@kernel
def _falling_silent(streams: AnyArray) -> tuple[Ints, int]:
    """The streams just found silent, with those that are then about to be, and how many streams are live."""
    shortest_wait = np.inf
    for stream in streams:
        if stream.event == FIRED and stream.alert == SILENT:
            shortest_wait = min(shortest_wait, stream.waited)
    rows, count, live = np.empty(len(streams), np.int64), 0, 0
    for row, stream in enumerate(streams):
        is_overdue = stream.alert == NO_ALERT and stream.waited >= max(
            2 * stream.usual_wait, shortest_wait / 2
        )
        rows[count], live = row, live + (stream.readings > 0)
        count += (stream.event == FIRED and stream.alert == SILENT) or (stream.readings > 0 and is_overdue)
    return rows[:count], live


@kernel
def _condition(arrays: MonitorArrays) -> tuple[Bools, bool]:
    """Which streams are healthy, and whether their peers predict them loosely."""
    healthy, is_loose = np.empty(len(arrays.streams), np.bool_), False
    for row, stream in enumerate(arrays.streams):
        healthy[row] = stream.alert == NO_ALERT and not stream.run_readings
    for peers in arrays.peer_groups:
        is_loose |= peers.noise > LOOSE_SHARE * peers.level
    return healthy, is_loose and arrays.group[0].ticks >= LOOSE_TICKS
