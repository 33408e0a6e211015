"""From a group's table to the settings to propose, and a few others."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from msgspec import structs

from comove.arrays import Floats
from comove.clusters.rules import ClusterRules
from comove.tune.check import Clock, Option, check
from comove.tune.preparations import propose_hold
from comove.tune.sample import part_to_search
from comove.tune.search import FEWEST_TICKS, FINE_STEP, Search, with_alpha

_OPTIONS = 4
_MOST_CHECKS = 16
_SEARCH_SHARE = 0.7  # of the time
_FEW_STREAMS = 50  # up to here pairs count from the start; among more, only if nothing larger is found
_SETBACK = 0.7  # what narrower settings are expected to keep of the merit


class Proposal(NamedTuple):
    ticks: int
    streams: int
    options: list[Option]  # best first; none if nothing beats chance
    hurried: bool  # whether time ran out before everything was tried


class Budget:
    """Processor time for one group. `report` is told the share of the work that is done."""

    def __init__(self, clock: Clock, seconds: float, report: Callable[[float], None]) -> None:
        self.clock, self.cut_short = clock, False
        self._began, self._seconds, self._report = clock(), seconds, report

    def allows(self, share: float) -> bool:
        return self.clock() - self._began < share * self._seconds

    def searching(self, done: float) -> bool:
        self._report(_SEARCH_SHARE * done)
        self.cut_short |= not self.allows(_SEARCH_SHARE)
        return not self.cut_short

    def checking(self, done: float) -> None:
        self._report(_SEARCH_SHARE + (1 - _SEARCH_SHARE) * done)


def propose(table: Floats, given: Mapping[str, Any], budget: Budget) -> Proposal:
    """`given` has the settings of [cluster] that must stay as they are."""
    ticks, streams = table.shape
    options: list[Option] = []
    if ticks >= FEWEST_TICKS:
        given, part = {"hold": propose_hold(table), **given}, part_to_search(table)
        for fewest in (2,) if streams <= _FEW_STREAMS or "min_streams" in given else (3, 2):
            found = Search(part, given, fewest, budget.searching).run()
            candidates = {verdict.rules: verdict.merit for verdict in found}
            may_narrow = "alpha" not in given and part.shape != table.shape
            if options := _checked(table, candidates, may_narrow, budget):
                break
    return Proposal(ticks, streams, options, budget.cut_short)


def _checked(table: Floats, candidates: dict[ClusterRules, float], may_narrow: bool, budget: Budget) -> list[Option]:
    """The best candidates that pass, one of each kind. A larger table may need a narrower alpha."""
    options: list[Option] = []
    failed: set[ClusterRules] = set()
    while candidates and len(options) < _OPTIONS and len(failed) < _MOST_CHECKS:
        if not budget.allows(1 if options else 2):
            budget.cut_short |= not options
            break
        budget.checking(len(options) / _OPTIONS)
        rules = max(candidates, key=candidates.__getitem__)
        merit = candidates.pop(rules)
        if option := check(table, rules, budget.clock):
            options.append(option)
            candidates = {other: m for other, m in candidates.items() if _kind(other) != _kind(rules)}
        else:
            failed.add(rules)
            if may_narrow and (narrower := with_alpha(rules, rules.alpha / FINE_STEP)) not in failed:
                candidates.setdefault(narrower, _SETBACK * merit)
    return options


def _kind(rules: ClusterRules) -> ClusterRules:
    return structs.replace(rules, alpha=0, min_streams=2)
