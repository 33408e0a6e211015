"""From a group's table to the settings to propose, and a few others."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from comove.arrays import Floats
from comove.clusters.rules import ClusterRules
from comove.tune.budget import Budget
from comove.tune.check import Option, check
from comove.tune.ladder import FINE_STEP, with_alpha
from comove.tune.preparations import propose_hold
from comove.tune.sample import part_to_search
from comove.tune.search import FEWEST_TICKS, Search, kind

_OPTIONS = 4
_MOST_FAILURES = 16
_SETBACK = 0.7  # what settings with a narrower alpha are expected to keep of the merit


class Proposal(NamedTuple):
    ticks: int
    streams: int
    options: list[Option]  # best first; none if nothing beats chance
    too_short: bool = False
    hurried: bool = False  # whether time ran out before everything was tried


def propose(table: Floats, given: Mapping[str, Any], budget: Budget) -> Proposal:
    """`given` has the settings of [cluster] that must stay as they are."""
    ticks, streams = table.shape
    if ticks < max(FEWEST_TICKS, given.get("min_ticks", 0)):
        return Proposal(ticks, streams, [], too_short=True)
    given, part = {"hold": propose_hold(table), **given}, part_to_search(table, given.get("min_ticks", 0))
    candidates = {verdict.rules: verdict.merit for verdict in Search(part, given, budget).run()}
    options = _checked(table, candidates, "alpha" not in given and part.shape != table.shape, budget)
    options.sort(key=lambda option: -option.verdict.merit)
    return Proposal(ticks, streams, options, hurried=budget.cut_short)


def warm_up() -> None:
    """Have the kernels compiled or loaded, so that no budget pays for it."""
    table = np.arange(1.0, 1 + 4 * FEWEST_TICKS).reshape(-1, 4)
    check(table, ClusterRules(alpha=2, min_ticks=2, compare="change", scale=2, min_move=0, hold=1), float)


def _checked(
    table: Floats, candidates: dict[ClusterRules, float], may_narrow: bool, budget: Budget
) -> list[Option]:
    """The best candidates that pass, one of each kind. A larger table may need a narrower alpha."""
    options: list[Option] = []
    failed: set[ClusterRules] = set()
    while candidates and len(options) < _OPTIONS and len(failed) < _MOST_FAILURES:
        if not budget.may_check(len(options) / _OPTIONS):
            break
        rules = max(candidates, key=candidates.__getitem__)
        merit = candidates.pop(rules)
        if option := check(table, rules, budget.clock):
            options.append(option)
            candidates = {other: left for other, left in candidates.items() if kind(other) != kind(rules)}
        else:
            failed.add(rules)
            if may_narrow and (narrower := with_alpha(rules, rules.alpha / FINE_STEP)) not in failed:
                candidates.setdefault(narrower, _SETBACK * merit)
    return options
