"""Attribute and anomaly analysis: one outlier score for each row, and the reason for it."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from comove.arrays import Floats, Ints
from comove.mpc.diagnosis import Finding, Kind, diagnose, expectation
from comove.mpc.numerics import HUGE, quantile
from comove.mpc.peers import Peers, find_peers, home_labels
from comove.mpc.runs import freezes, silences
from comove.mpc.symptoms import measure

Z90 = 1.28  # the Gaussian's 90th percentile, which puts symptoms on the scale of standard deviations
FEW_STREAMS = 2.5  # a fleet this small cannot show its own spread, and its least spread is doubled
STOPPED = 4.0  # a run this surprising is the explanation, whatever else it causes


class Symptom(NamedTuple):
    least_spread: float
    """From the fleet's median to its 90th percentile: that of plain noise, or more where a small
    fleet is apt to understate it."""
    weight: float
    """More for what healthy streams seldom do, less for ways in which they simply differ."""
    kind: Kind
    """What to call a stream that shows it with no change inside the window."""


SYMPTOMS = {
    "shift": Symptom(0.7, 1.0, "drift"),
    "break": Symptom(0.25, 1.0, "drift"),
    "pattern": Symptom(0.7, 0.8, "shape"),
    "unrest": Symptom(0.8, 1.2, "noise"),
    "noise": Symptom(0.9, 1.5, "noise"),
    "spikes": Symptom(0.28, 1.3, "spike"),
    "energy": Symptom(0.25, 1.0, "noise"),
    "level": Symptom(0.4, 0.8, "level"),
    "leverage": Symptom(0.4, 0.8, "shape"),
}


class StreamAnalysis:
    """Each stream against its own past and its peers, and then against what is usual in the fleet."""

    def __init__(self, x: Floats, labels: Ints, max_rank: int, jumps: Floats | None = None) -> None:
        self._jumps = 0.0 if jumps is None else jumps
        self._x = x.clip(-HUGE, HUGE) - self._jumps
        self._runs = {"silent": silences(x), "stuck": freezes(x)}
        clusters = np.unique(labels[labels >= 0]).tolist()
        self._peers = {label: find_peers(self._x[labels == label], max_rank, jumps) for label in clusters}
        self.labels = home_labels(self._x, labels, self._peers)
        self.symptoms = {
            name: SYMPTOMS[name].weight * against_fleet(values, self.labels, SYMPTOMS[name].least_spread)
            for name, values in self._measure().items()
        }
        frozen = self._runs["stuck"].surprise
        self.symptoms["stuck"] = np.maximum(frozen - quantile(frozen, 0.9), 0.0)
        self.symptoms["silent"] = self._runs["silent"].surprise

    def explain(self, row: int) -> Finding:
        """Why `row` is odd beside its peers, or beside the whole fleet if it has none."""
        finding = self._diagnose(row)
        return replace(finding, expected=finding.expected + self._jumps)

    def _diagnose(self, row: int) -> Finding:
        stream = self._x[row]
        peers = self._peers.get(self.labels[row]) or self._fleet
        stop: Kind = "silent" if self.symptoms["silent"][row] >= self.symptoms["stuck"][row] else "stuck"
        if self.symptoms[stop][row] >= STOPPED or self.labels[row] < 0:
            onset = min(int(self._runs[stop].onsets[row]), len(stream) - 1)
            return Finding(stop, onset, expectation(stream, peers, onset))
        strongest = max(SYMPTOMS, key=lambda name: self.symptoms[name][row])
        return diagnose(stream, peers, otherwise=SYMPTOMS[strongest].kind)

    @cached_property
    def _fleet(self) -> Peers:
        return find_peers(self._x, max_rank=0)

    def _measure(self) -> dict[str, Floats]:
        raw = {name: np.zeros(len(self._x)) for name in SYMPTOMS}
        for label, peers in self._peers.items():
            rows = np.flatnonzero(self.labels == label)
            for name, values in measure(self._x[rows], peers).items() if rows.size else ():
                raw[name][rows] = values
        return raw


def against_fleet(values: Floats, labels: Ints, least_spread: float) -> Floats:
    """Rescale by the fleet's median and 90th percentile, which faults in a tenth of it cannot move far."""
    judged = values[labels >= 0]
    if not judged.size:
        return np.zeros_like(values)
    middle = quantile(judged, 0.5)
    spread = max(float(quantile(judged, 0.9) - middle), least_spread * (1 + (FEW_STREAMS / len(judged)) ** 2))
    return np.where(labels >= 0, Z90 * (values - middle) / spread, 0.0)


def combine(symptoms: dict[str, Floats]) -> Floats:
    """A soft maximum: the largest symptom, a little more when others agree, and 0 when all are 0."""
    total: Floats = np.logaddexp.reduce(list(symptoms.values()))
    return total - float(np.log(len(symptoms)))
