"""The last test of settings: on the whole sample, against fresh shuffles, and with their families."""

from typing import NamedTuple

from comove.answers.families import Families
from comove.arrays import Floats
from comove.clusters.deltas import Delta, Stream
from comove.clusters.rules import ClusterRules
from comove.tune.budget import Clock
from comove.tune.sample import rewalked, shuffled
from comove.tune.trial import TooCrowded, Trial
from comove.tune.verdict import Verdict

_SHUFFLES = (1, 2)  # seeds, other than the search's
_BEYOND_DOUBT = 20  # real to shuffled births, at which one shuffle is enough


class Option(NamedTuple):
    """Settings that passed, with what they gave on the whole sample."""

    verdict: Verdict  # against the shuffle with most births
    families: int  # that formed
    streams: int  # that were in one
    messages: int  # of families
    deltas: float  # a tick
    seconds: float  # a tick


class _Watcher:
    def __init__(self, rules: ClusterRules) -> None:
        self.deltas = self.messages = self.formed = 0
        self.streams: set[Stream] = set()
        self._families = Families("sample", rules)

    def __call__(self, deltas: list[Delta]) -> None:
        self.deltas += len(deltas)
        for family in self._families.update(deltas[0].ts if deltas else 0, deltas):
            self.messages += 1
            self.formed += family.status == "formed"
            self.streams.update(family.joined)


def check(table: Floats, rules: ClusterRules, clock: Clock) -> Option | None:
    def trial(copy: Floats) -> Verdict:
        return Verdict(rules, real, Trial(copy, rules).of_size(rules.min_streams))

    seen, began, verdicts = _Watcher(rules), clock(), []
    try:
        real = Trial(table, rules, watch=seen).of_size(rules.min_streams)
        seconds = clock() - began
        for seed in _SHUFFLES:
            verdicts.append(trial(shuffled(table, seed)))
            if not (seen.formed and verdicts[-1].merit):
                return None
            if real.births > _BEYOND_DOUBT * (verdicts[-1].chance.births + 1):
                break
        if not trial(rewalked(table, _SHUFFLES[0])).is_ahead:
            return None
    except TooCrowded:
        return None
    worst, ticks = max(verdicts, key=lambda verdict: verdict.chance.births), len(table)
    return Option(worst, seen.formed, len(seen.streams), seen.messages, seen.deltas / ticks, seconds / ticks)
