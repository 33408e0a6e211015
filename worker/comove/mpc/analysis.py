"""Attribute and anomaly analysis: one outlier score for each row, and the reason for it."""

import numpy as np

from comove.arrays import Floats, Ints
from comove.mpc.diagnosis import Finding, Kind, diagnose, expectation
from comove.mpc.numerics import HUGE, TINY, quantile
from comove.mpc.peers import Peers, find_peers
from comove.mpc.runs import freezes, silences
from comove.mpc.symptoms import measure

Z90 = 1.28  # the Gaussian's 90th percentile, which puts scores on the scale of standard deviations
FEW_STREAMS = 3  # a fleet this small cannot show its own spread, so the least spread is doubled
STOPPED = 4.0  # a run this surprising is the explanation, whatever else it causes

# For each symptom: its least spread from median to 90th percentile, about that of Gaussian noise,
# and what to call a stream that shows it without any change inside the window.
SYMPTOMS: dict[str, tuple[float, Kind]] = {
    "shift": (0.25, "drift"),
    "pattern": (0.25, "shape"),
    "unrest": (0.5, "noise"),
    "noise": (0.5, "noise"),
    "spikes": (0.2, "spike"),
    "energy": (0.25, "noise"),
    "level": (0.45, "level"),
    "leverage": (0.45, "shape"),
}


class StreamAnalysis:
    """Each stream against its own past and its peers, and then against what is usual in the fleet."""

    def __init__(self, x: Floats, labels: Ints, max_rank: int) -> None:
        self._x, self._labels = x.clip(-HUGE, HUGE), labels
        self._runs = {"silent": silences(x), "stuck": freezes(x)}
        self._peers: dict[int, Peers] = {}
        raw = {name: np.zeros(len(x)) for name in SYMPTOMS}
        for label in np.unique(labels[labels >= 0]).tolist():
            rows = np.flatnonzero(labels == label)
            self._peers[label] = find_peers(self._x[rows], max_rank)
            for name, values in measure(self._x[rows], self._peers[label]).items():
                raw[name][rows] = values
        self.symptoms = {name: against_fleet(raw[name], labels, SYMPTOMS[name][0]) for name in raw}
        frozen = self._runs["stuck"].surprise
        self.symptoms["stuck"] = np.maximum(frozen - quantile(frozen, 0.9), 0.0)
        self.symptoms["silent"] = self._runs["silent"].surprise

    def explain(self, row: int, label: int) -> Finding:
        """Why `row` is odd beside the cluster `label`, or beside the whole fleet if that is -1."""
        stream = self._x[row]
        peers = self._peers.get(label) or find_peers(self._x, max_rank=0)
        stop: Kind = "silent" if self.symptoms["silent"][row] >= self.symptoms["stuck"][row] else "stuck"
        if self.symptoms[stop][row] >= STOPPED or self._labels[row] < 0:
            onset = min(int(self._runs[stop].onsets[row]), len(stream) - 1)
            return Finding(stop, onset, expectation(stream, peers, onset))
        strongest = max(SYMPTOMS, key=lambda name: self.symptoms[name][row])
        return diagnose(stream, peers, otherwise=SYMPTOMS[strongest][1])


def table_symptoms(x: Floats, distances: Floats, labels: Ints) -> dict[str, Floats]:
    """Without a time axis a row is odd within its cluster, or belongs to a cluster that is odd itself."""
    standard = (x - x.mean(axis=0)) / (x.std(axis=0) + TINY)
    raw = {"energy": distances / x.shape[1], "remoteness": (standard**2).mean(axis=1)}
    return {name: against_fleet(np.log1p(values), labels, SYMPTOMS["energy"][0]) for name, values in raw.items()}


def against_fleet(values: Floats, labels: Ints, least_spread: float) -> Floats:
    """Rescale by the fleet's median and 90th percentile, which faults in a tenth of it cannot move far."""
    judged = values[labels >= 0]
    if not judged.size:
        return np.zeros_like(values)
    middle = quantile(judged, 0.5)
    spread = max(float(quantile(judged, 0.9) - middle), least_spread * (1 + FEW_STREAMS / len(judged)))
    return np.where(labels >= 0, Z90 * (values - middle) / spread, 0.0)


def combine(symptoms: dict[str, Floats]) -> Floats:
    """A soft maximum: the largest symptom, a little more when others agree, and 0 when all are 0."""
    total: Floats = np.logaddexp.reduce(list(symptoms.values()))
    return total - float(np.log(len(symptoms)))
