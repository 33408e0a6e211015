"""One group between its ticks: how it starts, takes new streams, is stored, and follows changed settings."""

from collections.abc import Sequence
from functools import cache
from typing import Self

import numpy as np
from msgspec import Struct, structs

from comove.clusters.clustering import Clustering
from comove.clusters.columns import ABSENT
from comove.clusters.delta_json import JsonNames, json_names
from comove.clusters.deltas import Delta, ExpiryReason
from comove.clusters.rebuild import rebuilt
from comove.clusters.slices import Slice, SliceHeader
from comove.clusters.state import TrackerState
from comove.config.groups import GroupConfig
from comove.config.schema import ClusterConfig
from comove.families.membership import Membership
from comove.families.messages import Family
from comove.families.state import FamiliesState
from comove.families.tracker import Families
from comove.pipeline.changelog import encode_header
from comove.pipeline.stepping import Compiled
from comove.tune.tuner import Tuner, TunerState

Messages = tuple[list[Delta], list[Family]]


class GroupState(Struct, array_like=True):
    header: bytes  # of its latest slice, as in the slices topic
    is_clustering: bool
    tracker: TrackerState
    families: FamiliesState
    tuner: TunerState | None


class Group:
    """After any call that changes it, its slot must be refreshed."""

    def __init__(self, name: str, config: GroupConfig, max_message_bytes: int | None, seq: int = 0) -> None:
        self.name, self.config, self._max_message_bytes = name, config, max_message_bytes
        self.header: SliceHeader | None = None  # of the slices that it is ready for
        self.tuner = Tuner(name, config.tuning, config.cluster) if config.tuning else None
        self._encoded: tuple[SliceHeader | None, bytes] = None, b""
        self._start(config.clustering and not self.tuner, seq, ticks=0)

    @property
    def cluster_config(self) -> ClusterConfig:
        """The settings in force."""
        return self.tuner.cluster if self.tuner else self.config.cluster

    @property
    def compiled(self) -> Compiled:
        return self.clustering.window, self.clustering.answer, self.membership.round, self._names

    def register(self, header: SliceHeader) -> None:
        """Get ready for slices with this header, and drop the columns that are of no more use."""
        streams = self.tuner.streams if self.tuner and self.clustering.enabled else header.streams
        if (moved := self.clustering.register(streams, self.membership.in_use)) is not None:
            self.membership.move(moved)
            self._names = json_names(self.name, self.clustering.index.names.tolist())
        self.header = header

    def encoded(self, header: SliceHeader) -> bytes:
        """A header of this group as it is stored. The last one is remembered."""
        if header is not self._encoded[0]:
            self._encoded = header, encode_header(header)
        return self._encoded[1]

    def latest_streams(self) -> set[str]:
        """The streams that had a value in the latest tick."""
        return set(self.clustering.index.names[np.isfinite(self.clustering.window.reported)].tolist())

    def farewell(self, reason: ExpiryReason) -> Messages:
        """The messages that would end all its clusters and families."""
        return self.clustering.expiries(reason), self.membership.dissolutions(self.clustering.window.ts)

    def restart(self, is_clustering: bool) -> Messages:
        """End all clusters and families, and go on from nothing with the settings now in force."""
        if self.header:
            self.encoded(self.header)
        (expiries, dissolutions), before = self.farewell("reconfigured"), self.clustering
        self._start(is_clustering, before.answer.seq + len(expiries), before.window.ticks, before.window.ts)
        return expiries, dissolutions

    def reconfigure(self, config: GroupConfig, stored: Sequence[Slice]) -> Messages:
        """Expire the answer. With a fixed `alpha`, announce the one that the stored slices now give."""
        self.config = config
        self.tuner = Tuner(self.name, config.tuning, config.cluster) if config.tuning else None
        deltas, families = self.restart(is_clustering := config.clustering and not self.tuner)
        if is_clustering and stored:
            seq, ticks = self.clustering.answer.seq, self.clustering.window.ticks
            empty = Clustering(self.name, config.cluster, 0, ticks - len(stored), self._max_message_bytes)
            state, announced = rebuilt(empty, stored, seq)
            voters = Families(self.name, config.cluster)
            deltas, families = deltas + announced, families + voters.update(state.ts, announced)
            self._restore(True, state, voters.save())
        return deltas, families

    def reload(self, config: GroupConfig) -> None:
        """Take up the limits of settings that differ in nothing else."""
        self.config = config
        self._load(self.save())

    def save(self) -> GroupState:
        tracker = self.clustering.save()
        header = self.encoded(self.header) if self.header else self._encoded[1]
        tuner = self.tuner.save() if self.tuner else None
        return GroupState(
            header, self.clustering.enabled, tracker, self.membership.save(tracker.streams), tuner
        )

    @classmethod
    def load(cls, name: str, config: GroupConfig, max_message_bytes: int | None, state: GroupState) -> Self:
        group = cls.__new__(cls)
        group.name, group.config, group._max_message_bytes = name, config, max_message_bytes
        group._load(state)
        return group

    def _load(self, state: GroupState) -> None:
        config, self.tuner, self._encoded = self.config, None, (None, state.header)
        if config.tuning and state.tuner:
            self.tuner = Tuner.load(self.name, config.tuning, config.cluster, state.tuner)
        self._restore(state.is_clustering, state.tracker, state.families)

    def _start(self, is_clustering: bool, seq: int, ticks: int, ts: int = 0) -> None:
        config, mode = (
            self.cluster_config,
            {"enabled": is_clustering, "tuned": is_clustering and bool(self.tuner)},
        )
        self.clustering = Clustering(self.name, config, seq, ticks, self._max_message_bytes, ts=ts, **mode)
        self.membership = Membership(self.name, config)
        self._names, self.header = _no_names(), None

    def _restore(self, is_clustering: bool, tracker: TrackerState, families: FamiliesState) -> None:
        config, mode = (
            self.cluster_config,
            {"enabled": is_clustering, "tuned": is_clustering and bool(self.tuner)},
        )
        self.clustering = Clustering.load(self.name, config, tracker, self._max_message_bytes, **mode)
        self.membership = Membership.load(self.name, config, families)
        if families.names != tracker.streams:
            self.clustering.add_columns(families.names)
            moved = np.full(len(self.clustering.index), ABSENT, np.int32)
            moved[self.clustering.index.find(families.names)] = np.arange(len(families.names))
            self.membership.move(moved)
        self._names, self.header = json_names(self.name, self.clustering.index.names.tolist()), None


@cache
def _no_names() -> JsonNames:
    """For a group that has no streams yet, and so no deltas."""
    return json_names("", [])


def finds_the_same(a: GroupConfig, b: GroupConfig) -> bool:
    """Whether two settings differ at most in their limits, and in how ticks are closed."""
    limits = {
        name: getattr(b.cluster, name) for name in b.cluster.__struct_fields__ if name.startswith("max_")
    }
    if not a.clustering or not b.clustering:
        return a.clustering == b.clustering
    return a.tuning == b.tuning and structs.replace(a.cluster, **limits) == b.cluster
