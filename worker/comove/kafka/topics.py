"""The names of one deployment's topics and consumer groups, and how its topics are configured."""

from confluent_kafka import murmur2

from comove.kafka.clients import MAX_RECORD_BYTES

_COMMON = {"max.message.bytes": str(MAX_RECORD_BYTES), "message.timestamp.type": "CreateTime"}
_PUBLIC = _COMMON | {"cleanup.policy": "delete"}
# Only closed segments are compacted or deleted, so these are kept small.
_SEGMENTS = {"segment.bytes": str(2 * MAX_RECORD_BYTES), "segment.ms": "3600000"}
_COMPACTED = _COMMON | _SEGMENTS | {"cleanup.policy": "compact"}
_COMPACTED_LATER = _COMPACTED | {"min.compaction.lag.ms": "3600000"}  # for readers that want every record
_PURGED = _PUBLIC | _SEGMENTS | {"retention.ms": "-1", "retention.bytes": "-1"}  # by the workers themselves


class Topics:
    def __init__(self, name: str) -> None:
        self.deltas = f"{name}.deltas"
        self.clusters = f"{name}.clusters"
        self.families = f"{name}.families"
        self.alerts = f"{name}.alerts"
        self.models = f"{name}.models"
        self.dead_letters = f"{name}.dead-letters"
        self.routed = f"{name}.routed"
        self.slices = f"{name}.slices"
        self.checkpoints = f"{name}.checkpoints"
        self.monitors = f"{name}.monitors"
        self.route_group = f"{name}.route"
        self.track_group = f"{name}.track"
        self.outliers_group = f"{name}.outliers"

        self.of_worker = {
            self.deltas: _PUBLIC,
            self.clusters: _COMPACTED,
            self.families: _COMPACTED_LATER,
            self.dead_letters: _PUBLIC,
            self.routed: _PURGED,
            self.slices: _COMPACTED_LATER,
            self.checkpoints: _COMPACTED,
        }
        self.of_sidecar = {self.alerts: _PUBLIC, self.models: _COMPACTED, self.monitors: _COMPACTED}
        self.all = self.of_worker | self.of_sidecar  # a shard has the partition of its number in each


def shard_of(group: str, partitions: int) -> int:
    return murmur2(group.encode(), partitions)


def numbered_key(group: str, number: int) -> bytes:
    """The key of one of a group's several records on a compacted topic."""
    return f"{group}/{number}".encode()


def group_of(key: bytes) -> str:
    return key.decode().rpartition("/")[0]
