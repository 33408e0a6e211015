"""The answer as a subscriber builds it from deltas."""

from comove.clusters.deltas import Born, Cluster, Delta, Ended, Expanded, Expired


def fold(clusters: dict[str, Cluster], delta: Delta) -> None:
    """Apply a delta to clusters by id. Applying a stretch of deltas a second time gives the same result."""
    if isinstance(delta, Born | Ended):
        clusters[delta.id] = Cluster.of(delta, delta.streams, growing=isinstance(delta, Born))
    elif isinstance(delta, Expanded) and delta.id in clusters:
        clusters[delta.id] = Cluster.of(delta, clusters[delta.id].streams, growing=True)
    elif isinstance(delta, Expired):
        clusters.pop(delta.id, None)
