"""The monitor's storage format. Fields are stored by name: add new ones with defaults, and rename none."""

from msgspec import Struct

VERSION = 1
FLOAT, INT = "<f8", "<i8"


class Episode(Struct, frozen=True, kw_only=True):
    """An alert that has fired and not yet resolved. Fields ending in `_at` are tick counts."""

    kind: str
    since: int
    cluster: int
    fired_at: int
    shown_at: int
    """The last fit whose score bore it out."""
    calm_at: int | None = None
    """The first of the present run of fits that found nothing wrong."""
    normal: float = 0.0
    """Before a step or drift, the offset from its peers; before noise, the mean step; if stuck, the value."""
    departure: float = 0.0
    """How far the fault took the stream from `normal`."""


class MonitorState(Struct, frozen=True, kw_only=True):
    version: int
    tick: int
    """Ticks seen."""
    names: list[str]
    stamps: bytes
    """INT, oldest first: the time of each tick in the window."""
    values: bytes
    """FLOAT, stamps x names; NaN is missing."""
    clusters: bytes
    """INT, for each name: its last cluster's id, or -1."""
    next_cluster: int
    tail: float
    """How long a tail the group's scores have had."""
    suspects: dict[str, int]
    """Streams awaiting confirmation, and the tick count at which each was first suspected."""
    episodes: dict[str, Episode]
