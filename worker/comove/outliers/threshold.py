"""The score at which alerts fire, which rises for a fleet that is unruly by habit."""

from comove.arrays import Floats
from comove.mpc.numerics import quantile
from comove.outliers.rules import OutlierRules

TAME_TAIL = 1.05  # from the median score to the 95th percentile, in a fleet of plain noise
STEEPNESS = 2.0  # a tail grows faster far out, where alerts are, than at the 95th percentile
MEMORY = 2  # windows over which the tail is averaged, so that a sudden shared fault cannot raise it


class Threshold:
    """Never under `rules.threshold`, so a healthy fleet has no quota of alerts to fill."""

    def __init__(self, rules: OutlierRules, tail: float = TAME_TAIL) -> None:
        self._rules, self.tail = rules, tail

    @property
    def value(self) -> float:
        return round(self._rules.threshold * (1 + STEEPNESS * max(self.tail - TAME_TAIL, 0.0)), 2)

    def learn(self, scores: Floats) -> None:
        """Take in one fit's scores of the streams that are not firing."""
        ordinary = scores[scores < self.value]
        if ordinary.size:
            tail = float(quantile(ordinary, 0.95) - quantile(ordinary, 0.5))
            self.tail += (tail - self.tail) * min(self._rules.every / self._rules.window, 1.0) / MEMORY
