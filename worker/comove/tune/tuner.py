"""A group that finds its own settings, and keeps them fit.

Each tick is recorded, and each stream is put in a band of its cohort (bands.py). Now and then (schedule.py)
the tuner looks at the history to find the cohorts again (look.py), and reviews the settings. It all depends
on the group's name and slices alone, so `replay`, the worker and a worker that has crashed agree.
"""

from copy import copy
from typing import Self, get_args

import numpy as np
from msgspec import Struct, structs

from comove.arrays import Floats
from comove.clusters.deltas import Stream
from comove.clusters.slices import Slice
from comove.config.schema import ClusterConfig, TunedCompare, TuningConfig
from comove.series.rates import DECLARED_COUNTER, DECLARED_OTHER, counter_hint
from comove.tune.bands import GROUP, PREPARED, assign_bands, record
from comove.tune.look import Look, Standing, look
from comove.tune.messages import Settings, Status
from comove.tune.placement import Placement
from comove.tune.reasons import LEARNING, reason, too_few
from comove.tune.schedule import Schedule
from comove.tune.streams import HISTORY, StreamsState, StreamTable, columns_of, restore_columns

_COMPARES: tuple[TunedCompare, ...] = get_args(TunedCompare)  # in the order of their numbers in bands.py
_ENOUGH = 64  # samples, from which a group that has no cohort says so
_MEMORY = 64  # ticks, unless `scale` is set
_QUICK, _MIDDLING, _SLOW = 3, 5, 8  # min_ticks
_SLOW_CURVE = 16  # ticks; a curve that shows best over so many is slow
_LEAST_ALPHA, _MOST_ALPHA, _ALPHA_STEP = 8.0, 16.0, 2.0
_OFTEN, _SELDOM = 1 / 500, 1 / 4000  # departures for each reading, at which alpha is widened or narrowed
_LEAST_HOLD = 4  # ticks, which bridge a restart
_UNBRIDGED = 0.002  # the share of the readings that may come after a gap longer than `hold`


class TunerState(Struct):
    settings: Settings
    schedule: Schedule
    standing: Standing
    in_doubt: bool
    group: dict[str, bytes]  # the fields of bands.GROUP
    streams: StreamsState


class Tuner:
    """Turns a group's slices into prepared values, to be clustered with the settings in `cluster`.

    `tuning` has what the user has set, which is kept. `base` has the settings that are not tuned.
    """

    def __init__(self, group: str, tuning: TuningConfig, base: ClusterConfig) -> None:
        given = tuple(key for key, value in structs.asdict(tuning).items() if value is not None)
        compare, hold = tuning.compare or "value", _LEAST_HOLD if tuning.hold is None else tuning.hold
        self.cluster = base
        self.settings = Settings(
            group, 0, "learning", LEARNING, compare, None, None, None, hold, 0, 0, 0, given
        )
        self.news: Settings | None = None  # the message of the last tick, if the settings changed in it

        self._name, self._tuning, self._base = group, tuning, base
        self._has_filter = bool({"only_above", "only_below", "min_move"}.intersection(given))
        self._schedule = Schedule.of(group)
        self._in_doubt = False  # whether the last look found no cohort, though some stand
        self._group = np.zeros(1, GROUP)
        self._group["alpha"] = _LEAST_ALPHA if tuning.alpha is None else tuning.alpha
        self._group["memory"], self._group["hold"] = tuning.scale or _MEMORY, hold
        self._group["compare"] = _COMPARES.index(compare)
        self._forget_streams()

    @property
    def streams(self) -> tuple[Stream, ...]:
        """Those that are in a cohort. It is the same object until they change."""
        return self._placement.streams

    @property
    def cohorts(self) -> list[list[Stream]]:
        return self._placement.names()

    def prepare(self, new: Slice) -> Floats | None:
        """Take the next slice. Returns None while there is nothing to cluster.

        Otherwise it returns two rows, of the reported and the prepared values, with a column for each of
        `streams`. A stream that is silent may be held in its band, whether the slice lists it or not.
        """
        schedule, self.news = self._schedule, None
        tick = schedule.ticks
        schedule.ticks += 1
        sample, ticks_into_sample = divmod(tick, schedule.stride)
        if tick < 0 or (ticks_into_sample and not len(self._placement.members)):
            return None
        if not tick:
            self._open_round(new)
        self._record(new, tick)
        if schedule.ticks > 0 and sample + 1 == schedule.next_look:
            self._look(new)

        table, placement = self._table, self._placement
        if not len(placement.members):
            return None
        values = assign_bands(self._group, table.rows, placement.members, placement.bounds, tick)
        if self._has_filter:
            self._filter(values[PREPARED])
        return values

    def save(self) -> TunerState:
        schedule, group = copy(self._schedule), columns_of(self._group)
        streams = self._table.save(schedule.samples)
        return TunerState(self.settings, schedule, self._placement.standing, self._in_doubt, group, streams)

    @classmethod
    def load(cls, group: str, tuning: TuningConfig, base: ClusterConfig, state: TunerState) -> Self:
        tuner = cls(group, tuning, base)
        tuner.cluster = structs.replace(base, min_ticks=state.settings.min_ticks or base.min_ticks)
        tuner.settings, tuner._schedule, tuner._in_doubt = (
            state.settings,
            copy(state.schedule),
            state.in_doubt,
        )
        tuner._table = StreamTable.load(state.streams)
        tuner._placement = Placement(tuner._table, state.standing)
        restore_columns(tuner._group, state.group)
        return tuner

    def _forget_streams(self) -> None:
        self._table = StreamTable(0 if self._tuning.min_move is None else self._base.min_ticks)
        self._placement, self._in_doubt = Placement(self._table, Standing()), False

    def _open_round(self, new: Slice) -> None:
        hint = {"rate": DECLARED_COUNTER, "value": DECLARED_OTHER}.get(self._tuning.compare or "")
        self._schedule.start_ms = new.ts
        self._group["counter_hint"] = counter_hint(new.kind, self._name) if hint is None else hint
        if not self.settings.streams:  # this is the group's first tick
            streams = int(np.count_nonzero(np.isfinite(new.values)))
            self.settings = self.news = structs.replace(self.settings, ts=new.ts, streams=streams)

    def _record(self, new: Slice, tick: int) -> None:
        table, stride = self._table, self._schedule.stride
        if newcomers := table.register(new.streams, new.labels):
            self._placement.add(newcomers)
        sees_every_tick = stride == 1 or len(self._placement.members) > 0  # else it sees only the samples
        if sees_every_tick and len(table.recent):
            table.keep_recent(new.values, tick)
        arrays = self._group, table.rows, table.history, table.listed_rows, new.values
        if record(*arrays, new.ts, tick, stride, sees_every_tick):
            # The history is of values and must be of rates, or the reverse.
            self._announce(
                self._unclustered(new, "learning", LEARNING, self._choose_compare(like_prices=False))
            )
            self._schedule.restart()
            self._forget_streams()

    def _look(self, new: Slice) -> None:
        schedule, table, placement = self._schedule, self._table, self._placement
        table.forget_silent(schedule.samples - HISTORY)
        placement.add(table.register(new.streams, new.labels))
        placement.list_members()
        table.relabel(new.labels, new.values)
        within, is_counter = self._tuning.within, bool(self._group["is_counter"][0])
        found = look(table, schedule.samples, self._base.min_streams, within, placement.standing, is_counter)
        if found.cohorts:
            schedule.failures = 0
        schedule.plan_look()
        self._in_doubt = not found.cohorts and len(placement.members) > 0 and not self._in_doubt
        if self._in_doubt:
            return
        placement.follow(found, schedule.ticks - 1, schedule.samples)
        self._review_hold()
        self._review_alpha()
        self._announce(self._settings_after(found, new))
        if (
            not found.cohorts
            and schedule.samples >= HISTORY
            and schedule.next_round(new.ts, not found.moving)
        ):
            self._forget_streams()

    def _review_hold(self) -> None:
        group = self._group[0]
        if self._tuning.hold is None:
            after_gap = group["gaps"][::-1].cumsum()[::-1]  # readings after a gap of at least so many ticks
            group["hold"] = max(np.count_nonzero(after_gap[1:] > _UNBRIDGED * after_gap[0]), _LEAST_HOLD)
        if self._schedule.samples > HISTORY:  # the counts fade, and so follow a change of habit
            for field in ("gaps", "step_kinds"):
                group[field] -= group[field] // 4

    def _review_alpha(self) -> None:
        group = self._group[0]
        if self._tuning.alpha is None and group["judged"] * _SELDOM >= 1:
            share = group["departures"] / group["judged"]
            alpha = group["alpha"] + _ALPHA_STEP * (int(share > _OFTEN) - int(share < _SELDOM))
            group["alpha"] = min(max(alpha, _LEAST_ALPHA), _MOST_ALPHA)
            group["judged"] = group["departures"] = 0

    def _choose_compare(self, like_prices: bool) -> TunedCompare:
        """If it is something new, the streams' models start again."""
        of_gauges: TunedCompare = "relative_change" if like_prices else "value"
        compare = self._tuning.compare or ("rate" if self._group["is_counter"] else of_gauges)
        if self._group["compare"] != _COMPARES.index(compare):
            self._group["compare"], rows = _COMPARES.index(compare), self._table.rows
            rows["age"], rows["signal"] = 0, np.nan
        return compare

    def _choose_min_ticks(self, found: Look) -> int:
        """It changes only while there are no clusters, so that none has to expire."""
        if self.settings.status == "clustering":
            return self.cluster.min_ticks
        if self._tuning.min_ticks is not None or self._tuning.min_move is not None:
            return self._base.min_ticks
        lag = max(found.cohorts, key=lambda cohort: len(cohort.rows)).lag * self._schedule.stride
        is_quick = lag == 1 or self._schedule.ticks < _ENOUGH  # a slow curve could not have shown so soon
        return min(_QUICK if is_quick else _MIDDLING if lag < _SLOW_CURVE else _SLOW, self._base.window)

    def _settings_after(self, found: Look, new: Slice) -> Settings:
        schedule, compare = self._schedule, self._choose_compare(found.like_prices)
        status: Status = "clustering" if found.cohorts else "chance" if found.moving else "constant"
        if not found.cohorts and schedule.samples < _ENOUGH:
            if schedule.failures:
                return self.settings
            status = "learning"
        alpha = float(self._group["alpha"][0])
        streams, min_streams = self._table.count(), self._base.min_streams
        why = reason(status, found, streams, schedule.span, compare, alpha)
        if streams < min_streams:
            why = too_few(streams, min_streams)
        settings = self._unclustered(new, status, why, compare)
        if not found.cohorts:
            return settings
        self.cluster = structs.replace(self._base, min_ticks=self._choose_min_ticks(found))
        return structs.replace(
            settings,
            within=found.within,
            alpha=alpha,
            min_ticks=self.cluster.min_ticks,
            placed=found.placed,
            cohorts=len(found.cohorts),
        )

    def _unclustered(self, new: Slice, status: Status, why: str, compare: TunedCompare) -> Settings:
        hold, streams, given = int(self._group["hold"][0]), self._table.count(), self.settings.given
        return Settings(
            self._name, new.ts, status, why, compare, None, None, None, hold, streams, 0, 0, given
        )

    def _announce(self, settings: Settings) -> None:
        """The figures in the message move at every look, and are no news by themselves."""
        old = self.settings
        self.settings = structs.replace(settings, ts=old.ts)
        if structs.replace(self.settings, reason=old.reason, streams=old.streams, placed=old.placed) != old:
            self.settings = self.news = settings

    def _filter(self, bands: Floats) -> None:
        table, tuning, members = self._table, self._tuning, self._placement.members
        values = table.rows["value"][members]
        if tuning.only_above is not None:
            bands[values <= tuning.only_above] = np.nan
        if tuning.only_below is not None:
            bands[values >= tuning.only_below] = np.nan
        if tuning.min_move is not None:
            recent = table.recent[:, members]
            bands[~(np.fmax.reduce(recent) - np.fmin.reduce(recent) > tuning.min_move)] = np.nan
