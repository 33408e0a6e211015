"""The settings that apply to each group."""

from fnmatch import fnmatchcase
from typing import Annotated, TypeVar

from msgspec import Meta, Struct

from comove.clusters.rules import ClusterRules
from comove.durations import DAY, HOUR, SECOND
from comove.outliers.rules import OutlierRules

Rules = TypeVar("Rules")


class AlignRules(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Each of these is a duration in nanoseconds."""

    tick: Annotated[int, Meta(description="length of a tick")] = SECOND
    grace: Annotated[int, Meta(description="how far out of time order readings may be sent")] = 2 * SECOND
    idle_timeout: Annotated[int, Meta(description="how long a quiet partition is waited for")] = 5 * SECOND
    max_ahead: Annotated[int, Meta(description="how far a reading may be ahead of the clock")] = HOUR
    group_ttl: Annotated[int, Meta(description="how long a silent group's state is kept")] = 7 * DAY


class Limits(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    streams: Annotated[int, Meta(ge=2)] = 1_000_000  # of a group, in one tick
    groups: Annotated[int, Meta(ge=1)] = 20_000  # of a shard
    open_readings: Annotated[int, Meta(ge=2_000_000)] = 10_000_000  # in a shard's memory


class GroupRules(Struct, frozen=True):
    tick: int
    grace: int
    cluster: ClusterRules


class Rulebook(Struct, frozen=True):
    default: GroupRules
    overrides: dict[str, GroupRules] = {}  # by shell-style pattern; the first that matches counts

    def __getitem__(self, group: str) -> GroupRules:
        return first_match(self.overrides, group) or self.default


class OutlierRulebook(Struct, frozen=True):
    default: OutlierRules
    overrides: dict[str, OutlierRules]

    def __getitem__(self, group: str) -> OutlierRules:
        return first_match(self.overrides, group) or self.default


def first_match(overrides: dict[str, Rules], group: str) -> Rules | None:
    return next((rules for pattern, rules in overrides.items() if fnmatchcase(group, pattern)), None)
