"""What the monitor publishes. Every number in these is finite."""

from typing import Literal

from msgspec import Struct


class Evidence(Struct, frozen=True):
    ts: int
    value: float
    expected: float


class Alert(Struct, frozen=True, kw_only=True, tag_field="type", tag="alert"):
    status: Literal["firing", "resolved"]
    group: str
    stream: str
    ts: int
    since: int
    score: float
    threshold: float
    kind: str
    cluster: int
    """-1 if the stream never had one, and was held against the whole group."""
    peers: int
    evidence: list[Evidence]
    summary: str


class PeerGroup(Struct, frozen=True, kw_only=True):
    id: int
    size: int
    members: list[str]
    """The first by name, if there are very many."""
    mixing: float
    variance: float
    centre: list[float]
    weights: list[float]


class Model(Struct, frozen=True, kw_only=True, tag_field="type", tag="model"):
    group: str
    ts: int
    streams: int
    set_aside: int
    """Streams in no cluster, being constant or half missing."""
    firing: int
    ticks: list[int]
    """The time of each entry in a centre."""
    clusters: list[PeerGroup]
