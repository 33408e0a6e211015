"""Trying settings on a small table: each preparation and `min_ticks`, with alpha as wide as pays."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import structs

from comove.arrays import Floats
from comove.clusters.rules import ClusterRules
from comove.tune.preparations import Choice, alpha_range, preparations, rounded
from comove.tune.sample import shuffled
from comove.tune.trial import TooCrowded, Trial
from comove.tune.verdict import Verdict
from comove.validate import validate

FINE_STEP = 1.2  # from one alpha to the next
_COARSE_STEP = FINE_STEP**2
_MOST_STEPS = 12
_THINNING = 0.7  # a narrower alpha must leave less than this of the births by chance
_GAIN = 1.02  # a wider alpha must add this much to the merit
_FIRST_LENGTHS, _OTHER_LENGTHS = (5, 20), (3, 10)  # of min_ticks; the others are for the best preparations
_TICKS_PER_LENGTH = 4  # a sample must be this many times as long as min_ticks
_SIZES = (2, 3, 4, 5, 8, 16)  # of min_streams
_PURSUED = 3  # preparations, and then settings, that get a closer look
_LEAST_ALPHA = 1e-3  # of the widest: where to go on from an alpha of 0
FEWEST_TICKS = _TICKS_PER_LENGTH * min(_OTHER_LENGTHS)


class Search:
    """`proceed` is told the share that is done, and says whether there is time for more."""

    def __init__(self, table: Floats, given: Mapping[str, Any], fewest: int, proceed: Callable[[float], bool]) -> None:
        self._table, self._shuffled = table, shuffled(table, seed=0)
        self._given, self._proceed, self._done = given, proceed, 0.0
        self._sizes = [given["min_streams"]] if "min_streams" in given else [n for n in _SIZES if n >= fewest]
        self._tried: dict[ClusterRules, list[Verdict]] = {}  # one for each size, or none if too crowded
        self._ranges: dict[ClusterRules, tuple[float, float] | None] = {}  # by the rules with an alpha of 0

    def run(self) -> list[Verdict]:
        """The settings that beat chance, best first."""
        first, others = self._lengths()
        merits: dict[int, float] = {}  # by place in the list of preparations
        choices = [place for length in first for place in enumerate(self._choices(length))]
        steps = len(choices) + _PURSUED * (len(others) + 1)
        for place, choice in sorted(choices, key=lambda placed: placed[0]):
            merits[place] = max(merits.get(place, 0), self._explore(choice))
            self._done += 1 / steps
        for length in others:
            listed = self._choices(length)
            for place in sorted(merits, key=merits.__getitem__, reverse=True)[:_PURSUED]:
                self._explore(listed[place])
                self._done += 1 / steps
        for rules in sorted(self._tried, key=self._merit, reverse=True)[:_PURSUED]:
            self._refine(rules)
            self._done += 1 / steps
        passed = [verdict for verdicts in self._tried.values() for verdict in verdicts if verdict.merit]
        return sorted(passed, key=lambda verdict: -verdict.merit)

    def _lengths(self) -> tuple[list[int], list[int]]:
        if "min_ticks" in self._given:
            return [self._given["min_ticks"]] * (self._given["min_ticks"] <= len(self._table)), []
        longest = min(len(self._table) // _TICKS_PER_LENGTH, self._given.get("window", len(self._table)))
        first = sorted({min(length, longest) for length in _FIRST_LENGTHS})
        return first, [length for length in _OTHER_LENGTHS if length <= longest and length not in first]

    def _choices(self, length: int) -> list[Choice]:
        return preparations(self._table, self._given, length)

    def _explore(self, choice: Choice) -> float:
        """Walk alpha from where streams begin to find company, and return the best merit on the way."""
        rules = validate({"alpha": 0, **choice, "min_streams": self._sizes[0]}, ClusterRules)
        if "alpha" in self._given:
            return self._merit(rules)
        if not self._proceed(self._done) or not (span := self._range(rules)):
            return 0.0
        rules = with_alpha(rules, span[0])
        return self._narrow(rules) if self._too_wide(rules) else self._widen(rules, span[1])

    def _widen(self, rules: ClusterRules, widest: float) -> float:
        best = self._merit(rules)
        for _ in range(_MOST_STEPS):
            wider = with_alpha(rules, min(max(rules.alpha * _COARSE_STEP, _LEAST_ALPHA * widest), widest))
            if wider == rules or self._too_wide(wider) or self._merit(wider) < _GAIN * best:
                break
            rules, best = wider, self._merit(wider)
        return best

    def _narrow(self, rules: ClusterRules) -> float:
        for _ in range(_MOST_STEPS):
            before = self._verdicts(rules)
            if before and before[0].real.births < before[0].chance.births:
                break  # behind chance, and not only too little ahead of it
            rules = with_alpha(rules, rules.alpha / _COARSE_STEP)
            if not self._too_wide(rules):
                break
            after = self._verdicts(rules)
            if before and after and after[0].chance.births > _THINNING * before[0].chance.births:
                break  # streams that stand still: no alpha parts them
        return self._merit(rules)

    def _refine(self, rules: ClusterRules) -> None:
        if "alpha" not in self._given and (span := self._range(rules)):
            for alpha in rules.alpha / FINE_STEP, min(rules.alpha * FINE_STEP, span[1]):
                self._verdicts(with_alpha(rules, alpha))

    def _range(self, rules: ClusterRules) -> tuple[float, float] | None:
        if (key := with_alpha(rules, 0)) not in self._ranges:
            self._ranges[key] = alpha_range(self._table, rules)
        return self._ranges[key]

    def _merit(self, rules: ClusterRules) -> float:
        return max((verdict.merit for verdict in self._verdicts(rules)), default=0.0)

    def _too_wide(self, rules: ClusterRules) -> bool:
        verdicts = self._verdicts(rules)
        return not verdicts or (verdicts[0].is_chance and not self._merit(rules))

    def _verdicts(self, rules: ClusterRules) -> list[Verdict]:
        if rules not in self._tried:
            self._tried[rules] = self._try(rules) if self._proceed(self._done) else []
        return self._tried[rules]

    def _try(self, rules: ClusterRules) -> list[Verdict]:
        try:
            real, chance = Trial(self._table, rules), Trial(self._shuffled, rules)
        except TooCrowded:
            return []
        return [
            Verdict(structs.replace(rules, min_streams=size), real.of_size(size), chance.of_size(size))
            for size in self._sizes
        ]


def with_alpha(rules: ClusterRules, alpha: float) -> ClusterRules:
    return structs.replace(rules, alpha=rounded(alpha))
