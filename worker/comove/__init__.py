"""Which of your series move together right now, and which one has left its peers?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from comove.answers.families import Families
    from comove.answers.messages import Family, Pair
    from comove.answers.peers import Peers
    from comove.clusters.deltas import Born, Cluster, Delta, Ended, Expanded, Expired, Overflow
    from comove.clusters.find import find_clusters
    from comove.clusters.tracker import Tracker
    from comove.errors import ComoveError
    from comove.kafka.subscription import subscribe
    from comove.mpc.estimator import MPC

__all__ = [
    "MPC",
    "Born",
    "Cluster",
    "ComoveError",
    "Delta",
    "Ended",
    "Expanded",
    "Expired",
    "Families",
    "Family",
    "Overflow",
    "Pair",
    "Peers",
    "Tracker",
    "find_clusters",
    "subscribe",
]

# Imported on first use, so that the command line and subscribers need not wait for Numba.
_HOMES = {
    "Families": "answers.families",
    "Family": "answers.messages",
    "Pair": "answers.messages",
    "Peers": "answers.peers",
    "MPC": "mpc.estimator",
    "ComoveError": "errors",
    "Tracker": "clusters.tracker",
    "find_clusters": "clusters.find",
    "subscribe": "kafka.subscription",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'comove' has no attribute {name!r}")
    return getattr(import_module(f"comove.{_HOMES.get(name, 'clusters.deltas')}"), name)
