"""The settings that decide a group's clusters."""

import math
from typing import Annotated, Literal

from msgspec import Meta, Struct

Compare = Literal["value", "change", "relative_change"]

UNLIMITED = 10**18
MAX_TICKS = 10_000  # of anything for which a value is kept for every stream at every tick


class ClusterRules(Struct, frozen=True, cache_hash=True, kw_only=True, forbid_unknown_fields=True):
    alpha: Annotated[float, Meta(ge=0, description="largest difference between two members at a tick")]
    min_streams: Annotated[int, Meta(ge=2, le=10**9, description="fewest members of a cluster")] = 3
    min_ticks: Annotated[int, Meta(ge=1, le=MAX_TICKS, description="fewest consecutive ticks")] = 5
    window: Annotated[int, Meta(ge=1, le=10**9, description="how many of the latest ticks count")] = 100

    compare: Annotated[Compare, Meta(description="what is compared: values, or their changes")] = "value"
    scale: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_TICKS)] | None,
        Meta(description="divide by each stream's root mean square over this many ticks"),
    ] = None
    only_above: Annotated[float | None, Meta(description="count only values above this")] = None
    only_below: Annotated[float | None, Meta(description="count only values below this")] = None
    min_move: Annotated[
        Annotated[float, Meta(ge=0)] | None,
        Meta(description="count only streams that moved more than this in the last min_ticks ticks"),
    ] = None
    hold: Annotated[int, Meta(ge=0, le=MAX_TICKS, description="ticks for which a gap is bridged")] = 0

    max_clusters: Annotated[
        int, Meta(ge=1, le=10**8, description="refuse a tick that gives more clusters in the window")
    ] = 1_000_000
    max_members: Annotated[
        int, Meta(ge=1, le=10**9, description="refuse a tick whose clusters' sizes add up to more")
    ] = 20_000_000
    max_work: Annotated[
        int, Meta(ge=1, le=UNLIMITED, description="refuse a tick that takes more counted steps")
    ] = 1_000_000_000

    def __post_init__(self) -> None:
        for name in ("alpha", "only_above", "only_below", "min_move"):
            if not math.isfinite(getattr(self, name) or 0):
                raise ValueError(f"{name} must be a finite number")
        if self.min_ticks > self.window:
            raise ValueError(f"min_ticks ({self.min_ticks}) must not exceed window ({self.window})")
        if self.only_above is not None and self.only_below is not None and self.only_above >= self.only_below:
            raise ValueError("only_above must be less than only_below, or no value counts")
