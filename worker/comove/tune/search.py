"""Trying settings on a small table: each preparation at two values of `min_ticks`, and the best at more."""

from collections.abc import Mapping
from typing import Any

from msgspec import structs

from comove.arrays import Floats
from comove.clusters.rules import ClusterRules
from comove.tune.budget import Budget
from comove.tune.ladder import Ladder, best_merit, with_alpha
from comove.tune.preparations import Choice, alpha_range, preparations
from comove.tune.sample import shuffled
from comove.tune.trial import TooCrowded, Trial
from comove.tune.verdict import Verdict
from comove.validate import validate

_FIRST_LENGTHS, _OTHER_LENGTHS = (5, 15), (3, 10)  # of min_ticks
_TICKS_PER_LENGTH = 4  # a sample must be this many times as long as min_ticks
_SIZES = (2, 3, 4, 5, 8, 16)  # of min_streams
_PURSUED = 3  # preparations, and then kinds of settings, that get a closer look
FEWEST_TICKS = _TICKS_PER_LENGTH * min(_OTHER_LENGTHS)


class Search:
    def __init__(self, table: Floats, given: Mapping[str, Any], budget: Budget) -> None:
        self._table, self._shuffled = table, shuffled(table, seed=0)
        self._given, self._budget, self._done = given, budget, 0.0
        self._sizes = [given["min_streams"]] if "min_streams" in given else list(_SIZES)
        self._tried: dict[ClusterRules, list[Verdict]] = {}
        self._ladders: dict[ClusterRules, Ladder] = {}  # by kind

    def run(self) -> list[Verdict]:
        """The settings that beat chance, best first."""
        first, others = self._lengths()
        listed = {length: preparations(self._table, self._given, length) for length in [*first, *others]}
        places = range(len(listed[first[0]]))
        step = 1 / (len(first) * len(places) + _PURSUED * (len(others) + 1))
        merits = [max([self._explore(listed[length][place], step) for length in first]) for place in places]
        self._refine(1)
        for place in sorted(places, key=lambda place: -merits[place])[:_PURSUED]:
            for length in others:
                self._explore(listed[length][place], step)
        self._refine(_PURSUED)
        if "min_streams" not in self._given:
            for ladder, rules in self._best(1):
                ladder.leap(rules)
        return self._passed()

    def _lengths(self) -> tuple[list[int], list[int]]:
        if "min_ticks" in self._given:
            return [self._given["min_ticks"]], []
        longest = min(len(self._table) // _TICKS_PER_LENGTH, self._given.get("window", len(self._table)))
        first = sorted({min(length, longest) for length in _FIRST_LENGTHS})
        return first, [length for length in _OTHER_LENGTHS if length <= longest and length not in first]

    def _explore(self, choice: Choice, step: float) -> float:
        """Try a preparation, and return the best merit that it reaches."""
        rules = validate({"alpha": 0, **choice, "min_streams": self._sizes[0]}, ClusterRules)
        self._done += step
        if "alpha" in self._given:
            self._judge(rules)
        elif self._budget.may_search(self._done) and (span := alpha_range(self._table, rules)):
            start, widest = span
            self._ladders[kind(rules)] = ladder = Ladder(self._judge, widest)
            ladder.walk(with_alpha(rules, start))
        return next((verdict.merit for verdict in self._passed() if kind(verdict.rules) == kind(rules)), 0.0)

    def _refine(self, kinds: int) -> None:
        for ladder, rules in self._best(kinds):
            ladder.refine(rules)

    def _best(self, kinds: int) -> list[tuple[Ladder, ClusterRules]]:
        """The best settings of each of the best kinds, as they were tried."""
        best: dict[ClusterRules, ClusterRules] = {}
        for rules in sorted(self._tried, key=lambda rules: -best_merit(self._tried[rules])):
            best.setdefault(kind(rules), rules)
        return [(self._ladders[key], rules) for key, rules in best.items() if key in self._ladders][:kinds]

    def _passed(self) -> list[Verdict]:
        passed = {v.rules: v for verdicts in self._tried.values() for v in verdicts if v.merit}
        return sorted(passed.values(), key=lambda verdict: -verdict.merit)

    def _judge(self, rules: ClusterRules) -> list[Verdict]:
        if rules not in self._tried:
            self._tried[rules] = self._try(rules) if self._budget.may_search(self._done) else []
        return self._tried[rules]

    def _try(self, rules: ClusterRules) -> list[Verdict]:
        try:
            real = Trial(self._table, rules, on_time=self._budget.pace())
            chance = Trial(self._shuffled, rules, on_time=self._budget.pace())
        except TooCrowded:
            return []
        return [
            Verdict(structs.replace(rules, min_streams=size), real.of_size(size), chance.of_size(size))
            for size in self._sizes
            if size >= rules.min_streams
        ]


def kind(rules: ClusterRules) -> ClusterRules:
    """The same for settings that differ only in alpha and min_streams."""
    return structs.replace(rules, alpha=0, min_streams=2)
