"""One batch of slices on its way through a shard's groups.

Nearly all of a tick happens in `stepping.step`, for many groups at once. Python looks at a slice only if its
group's streams have changed, or if the group is tuned. If the group must then be changed, the slices before
that one are stepped through first.
"""

from collections.abc import Callable, Generator, Iterator
from operator import attrgetter, is_

import numpy as np

from comove.arrays import AnyArray, Bools, Floats, Ints
from comove.clusters.cm_upall import thread_workspace
from comove.clusters.delta_json import unload_lines
from comove.clusters.delta_table import TYPES
from comove.clusters.deltas import REFUSALS
from comove.clusters.slices import Slice, SliceBatch
from comove.families.messages import Family
from comove.families.rounds import unload_changes
from comove.pipeline.changelog import Changelog
from comove.pipeline.fairness import STEP_COST, end_round, plan_steps
from comove.pipeline.group import Group
from comove.pipeline.output import Output, SettingsNews
from comove.pipeline.slots import Slots, unload_pairs
from comove.pipeline.stepping import Wanted, step

_BUDGET = 2 * STEP_COST  # past which a step has cost more than was planned
_FEW_ROWS = 1024  # of an answer, which are not worth giving back


class Tracking:
    def __init__(
        self,
        batch: SliceBatch,
        slots: Slots,
        wanted: Wanted,
        allowance: Callable[[Ints], int],
        changelog: Changelog | None,
        replaying: bool = False,
    ) -> None:
        """All the batch's groups must have a slot. `allowance` is as that of `ClusterMemory`."""
        self._batch, self._slots, self._wanted = batch, slots, wanted
        self._allowance, self._changelog, self._replaying = allowance, changelog, replaying
        names = list(map(attrgetter("group"), batch.headers))
        self._groups = list(map(slots.groups.__getitem__, names))  # of each header
        of_header = np.fromiter(map(slots.slot_of.__getitem__, names), np.int32, len(names))
        self.slot = of_header[batch.header]  # of each slice

        status, ready_for = slots.status, map(attrgetter("header"), self._groups)
        is_watched = status["is_tuned"] | (status["ticks"] >= status["tidy_at"])
        is_watched[of_header[~np.fromiter(map(is_, ready_for, batch.headers), np.bool_, len(names))]] = True
        self._is_watched = is_watched[self.slot]

        # What the tuners have made of the slices that wait to be stepped through, and where each slice's
        # values begin and end once those are joined.
        self._tuned: list[Floats] = []
        self._tuned_spans, self._tuned_length = np.empty((len(batch), 2), np.int64), 0
        self._news: list[SettingsNews] = []

    def fairly(self, is_time_up: Callable[[], bool]) -> Generator[Output, None, Bools]:
        """Track slices, those of cheap groups first, until time is up. Returns which are left."""
        status, is_left, stops = self._slots.status, np.ones(len(self._batch), np.bool_), False
        while not stops and len(left := np.flatnonzero(is_left)):
            for planned in map(left.take, plan_steps(status, self.slot[left])):
                is_tuned = status["is_tuned"][self.slot[planned]]
                # A tuner cannot take a slice back, so a step of tuned groups is always finished.
                for order, may_stop in (planned[is_tuned], False), (planned[~is_tuned], True):
                    for output in self.in_order(order, may_stop):
                        is_left[output.positions] = False
                        yield output
                if (stops := is_time_up()) or is_left[planned].any():
                    break  # to plan again, knowing more of what the ticks cost
        end_round(status, self.slot[is_left])
        return is_left

    def in_order(self, order: Ints, may_stop: bool = False) -> Iterator[Output]:
        """Track the slices at these positions. With `may_stop`, stop once they cost more than planned."""
        done, waiting = 0, set[Group]()  # the groups that were looked at for slices from `done` on
        for at, position, number, ts, lo, hi, is_untidy in self._watched(order):
            group, header = self._groups[number], self._batch.headers[number]
            is_clustering, is_ready, prepared = group.clustering.enabled, header is group.header, None
            if tuner := group.tuner:
                values = self._batch.values[lo:hi]
                prepared = tuner.prepare(Slice(ts, header.streams, values, None, header.labels, header.kind))
                if is_clustering := prepared is not None:
                    is_ready = is_ready and tuner.streams is group.clustering.listed
                if tuner.news:
                    self._news.append((position, group.name, tuner.news))
            restarts = is_clustering != group.clustering.enabled
            if restarts or not is_ready or (is_untidy and group not in waiting):
                if group in waiting:
                    if not (yield from self._step(order[done:at], may_stop)):
                        return
                    done, waiting = at, set()
                if restarts:
                    yield Output.of(group.name, group.restart(is_clustering))
                group.register(header)
                self._slots.refresh(group)
            if prepared is not None:
                self._tuned.append(prepared)
                self._tuned_spans[position, 0] = self._tuned_length
                self._tuned_spans[position, 1] = self._tuned_length = self._tuned_length + prepared.size
            waiting.add(group)
        yield from self._step(order[done:], may_stop)

    def _watched(self, order: Ints) -> Iterator[tuple[int, ...]]:
        """For each slice to look at: its place in `order` and in the batch, its header, time and bounds.

        Last comes whether it is time to drop its group's spare columns.
        """
        batch, status, places = self._batch, self._slots.status, np.flatnonzero(self._is_watched[order])
        if not len(places):
            return iter(())
        own = order[places]
        is_untidy = (status["ticks"] >= status["tidy_at"])[self.slot[own]]
        columns = (
            places,
            own,
            batch.header[own],
            batch.ts[own],
            batch.bounds[own],
            batch.bounds[own + 1],
            is_untidy,
        )
        return zip(*(column.tolist() for column in columns), strict=True)

    def _step(self, order: Ints, may_stop: bool) -> Generator[Output, None, bool]:
        """Step through slices whose groups are ready for them. Returns whether all were tracked."""
        batch, slots = self._batch, self._slots
        slices = self.slot, batch.ts, batch.bounds, batch.values, batch.refused
        tuned = np.concatenate([np.empty(0), *self._tuned], axis=None), self._tuned_spans
        self._tuned, self._tuned_length = [], 0
        while len(order):
            limits = _BUDGET, self._allowance(slots.status["excess_bytes"]), self._replaying, may_stop
            outcomes = step(
                slots.compiled,
                slots.status,
                slices,
                tuned,
                order,
                limits,
                self._wanted,
                thread_workspace(),
                slots.out,
            )
            if len(positions := outcomes["position"].copy()):
                yield self._output(positions, outcomes)
                self._shrink(positions)
            if may_stop:
                return len(outcomes) == len(order)
            order = order[len(outcomes) :]
        return True

    def _output(self, positions: Ints, outcomes: AnyArray) -> Output:
        """Take out what the kernels have left in the buffers."""
        buffers, slots = self._slots.buffers, self.slot[positions]
        output = Output(positions, outcomes, families=self._family_messages(), settings=self._news)
        self._news = []
        if buffers.counts.any():
            output.deltas = unload_lines(buffers.deltas)
            output.counts = dict(zip(TYPES, buffers.counts.tolist(), strict=True))
            buffers.counts[:] = 0
        if self._wanted.clusters and output.deltas:
            output.keys = list(map(self._slots.keys.__getitem__, slots.repeat(outcomes["deltas"]).tolist()))
            output.born, output.settled = (
                unload_lines(buffers.born).split(),
                unload_pairs(buffers.settled),
            )
            self._slots.changed.update(slots[outcomes["deltas"] > 0].tolist())
        for at in np.flatnonzero(outcomes["refused"]).tolist():
            output.overflows.append(
                (self._group_at(positions[at]).name, str(REFUSALS[outcomes["refused"][at]]))
            )
        if self._changelog:
            written = self._changelog.write(self._batch, positions, slots, outcomes, self._encoded_header)
            output.slices, output.values = written
        return output

    def _family_messages(self) -> list[tuple[int, Family]]:
        (changes, members), messages = unload_changes(self._slots.buffers.changes), []
        for change in changes.tolist():
            position, *_, lo, hi = change
            group, ts = self._group_at(position), int(self._batch.ts[position])
            streams = tuple(group.clustering.index.names.take(members[lo:hi]).tolist())
            messages.append((position, group.membership.message(ts, change, streams)))
        return messages

    def _shrink(self, positions: Ints) -> None:
        """Give back the memory of the answers that have lost most of their clusters."""
        status, slots = self._slots.status, self.slot[positions]
        is_hollow = status["rows"][slots] > 3 * status["clusters"][slots] + _FEW_ROWS
        for group in set(map(self._group_at, positions[is_hollow].tolist())):
            group.clustering.compact()
            self._slots.refresh(group)

    def _group_at(self, position: int) -> Group:
        return self._groups[int(self._batch.header[position])]

    def _encoded_header(self, number: int) -> bytes:
        return self._groups[number].encoded(self._batch.headers[number])
