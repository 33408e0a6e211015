"""Whether settings find more in the sample than in a copy in which nothing moves together."""

from math import sqrt
from typing import NamedTuple

from comove.clusters.rules import ClusterRules
from comove.tune.trial import Yield

PROMISED_RATIO = 5  # real births to shuffled births
_RATIO = 6  # what is asked, as the next shuffle may give more
_PROMISING_RATIO = 3  # a wider alpha may yet do
_DEVIATIONS = 3  # of chance, by which the time in clusters must be ahead
_LASTING = 4  # a cluster of this many times the least size and length is long-lived
_LASTING_RATIO = 20  # real to shuffled `explained`, for clusters too long-lived to be born often
_LASTING_DISCOUNT = 0.5
_CHANGE_DISCOUNT = 0.9  # values are easier to read, and show a stream that stays away
_PAIRS_DISCOUNT = 0.1  # pairs alone are mostly duplicates of one series, and crowd out the groupings
_HASTE = 0.2  # a longer min_ticks answers later, so it must explain more: 15% more when it is doubled


class Verdict(NamedTuple):
    rules: ClusterRules
    real: Yield
    chance: Yield

    @property
    def is_ahead(self) -> bool:
        """By more than luck, counting time in clusters in units of the smallest cluster."""
        real, chance = self.real.stream_ticks / self._unit, self.chance.stream_ticks / self._unit
        return real - chance > _DEVIATIONS * sqrt(real + chance)

    @property
    def has_the_births(self) -> bool:
        return self.real.births >= _RATIO * self.chance.births

    @property
    def lasts(self) -> bool:
        long_lived = self.real.stream_ticks >= _LASTING * self._unit * self.real.births
        return long_lived and self.real.explained >= _LASTING_RATIO * self.chance.explained

    @property
    def is_chance(self) -> bool:
        """Whether chance gives too many of the clusters."""
        return self.chance.births > _RATIO and not (self.has_the_births or self.lasts)

    @property
    def is_promising(self) -> bool:
        return self.merit > 0 or self.real.births > _PROMISING_RATIO * (self.chance.births + 1)

    @property
    def merit(self) -> float:
        """0 for settings that must not be proposed."""
        weight = 1 if self.has_the_births else _LASTING_DISCOUNT * self.lasts
        weight *= 1 if self.rules.compare == "value" else _CHANGE_DISCOUNT
        weight *= 1 if self.rules.min_streams > 2 else _PAIRS_DISCOUNT
        excess = max(self.real.explained - self.chance.explained, 0)
        return float(self.is_ahead * weight * excess / self.rules.min_ticks**_HASTE)

    @property
    def _unit(self) -> int:
        return self.rules.min_streams * self.rules.min_ticks
