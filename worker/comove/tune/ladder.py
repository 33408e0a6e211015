"""Finding the best alpha for settings that are otherwise fixed."""

from collections.abc import Callable

from msgspec import structs

from comove.clusters.rules import ClusterRules
from comove.tune.preparations import rounded
from comove.tune.verdict import Verdict

# A verdict for each min_streams from that of the rules up, or none if they are too crowded.
Judge = Callable[[ClusterRules], list[Verdict]]

FINE_STEP = 1.2  # from one alpha to the next
_COARSE_STEP = FINE_STEP**2
_MOST_STEPS = 12
_GAIN = 1.02  # a wider alpha must add this much to a merit
_THINNING = 0.7  # a narrower alpha must leave less than this of the births by chance
_HIDDEN = 1.5  # real to shuffled `explained`, from which something may hide among the chance clusters
_HERD, _LEAPS = 8, 5  # min_streams, and steps, with which to get past a crowded stretch of alpha
_LEAST_ALPHA = 1e-3  # of the widest: where to go on from an alpha of 0


class Ladder:
    """It only decides what is tried. The judge remembers the verdicts."""

    def __init__(self, judge: Judge, widest: float) -> None:
        self._judge, self._widest = judge, widest

    def walk(self, rules: ClusterRules) -> None:
        (self._widen if self._hopeful(rules) else self._narrow)(rules)

    def refine(self, rules: ClusterRules) -> None:
        if verdicts := self._judge(rules):
            rules = max(verdicts, key=lambda verdict: verdict.merit).rules
        for alpha in min(rules.alpha * FINE_STEP, self._widest), rules.alpha / FINE_STEP:
            self._judge(with_alpha(rules, alpha))

    def leap(self, rules: ClusterRules) -> None:
        """A large herd falls into countless clusters at an alpha just under its noise, and one above it."""
        merit, rules = best_merit(self._judge(rules)), structs.replace(rules, min_streams=_HERD)
        for _ in range(_LEAPS):
            rules = self._wider(rules)
            if best_merit(self._judge(rules)) > merit:
                self._widen(rules)
                return

    def _widen(self, rules: ClusterRules) -> None:
        for _ in range(_MOST_STEPS):
            if not (hopeful := self._hopeful(rules)):
                return
            before = {verdict.rules.min_streams: verdict.merit for verdict in hopeful}
            wider = self._wider(hopeful[0].rules)
            if wider.alpha == rules.alpha:
                return
            gains = (v.merit > _GAIN * before.get(v.rules.min_streams, 0) for v in self._judge(wider))
            if any(before.values()) and not any(gains):
                return
            rules = wider

    def _narrow(self, rules: ClusterRules) -> None:
        for _ in range(_MOST_STEPS):
            before = self._judge(rules)
            if before and before[0].real.explained < _HIDDEN * before[0].chance.explained:
                return
            rules = with_alpha(rules, rules.alpha / _COARSE_STEP)
            after = self._judge(rules)
            if after and not after[0].is_chance:
                if not before:  # the best may lie just short of the crowd
                    self._judge(with_alpha(rules, rules.alpha * FINE_STEP))
                return
            if before and after and after[0].chance.births > _THINNING * before[0].chance.births:
                return  # streams that stand still: no alpha parts them

    def _hopeful(self, rules: ClusterRules) -> list[Verdict]:
        """The verdicts from the least min_streams that a wider alpha could help."""
        verdicts = self._judge(rules)
        if verdicts and not verdicts[0].is_chance:
            return verdicts
        return next((verdicts[n:] for n, verdict in enumerate(verdicts) if verdict.is_promising), [])

    def _wider(self, rules: ClusterRules) -> ClusterRules:
        return with_alpha(
            rules, min(max(rules.alpha * _COARSE_STEP, _LEAST_ALPHA * self._widest), self._widest)
        )


def best_merit(verdicts: list[Verdict]) -> float:
    return max((verdict.merit for verdict in verdicts), default=0.0)


def with_alpha(rules: ClusterRules, alpha: float) -> ClusterRules:
    return structs.replace(rules, alpha=rounded(alpha))
