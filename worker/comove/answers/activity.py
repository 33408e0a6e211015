"""At which ticks each stream was active: it had a value left to compare after the preparation."""

import numpy as np

from comove.answers.numbers import StreamNumbers
from comove.arrays import Bits
from comove.clusters.prepare import Preparation, ticks_remembered
from comove.clusters.roster import Roster
from comove.clusters.rules import ClusterRules
from comove.clusters.state import Slice

_WORD = 64  # bits


class Activity:
    def __init__(self, numbers: StreamNumbers, rules: ClusterRules) -> None:
        self.ticks = 0
        self._numbers = numbers
        self._roster, self._preparation = Roster(ticks_remembered(rules)), Preparation(rules)
        self._number_of = np.empty(0, np.uint32)  # by the roster's column
        self._words: list[Bits] = []  # for each 64 ticks, a word for each stream known by then

    def note(self, new: Slice) -> None:
        if (moved := self._roster.enrol(new.streams, self.ticks)) is not None:
            self._preparation.move(moved)
            self._number_of = self._numbers.of(self._roster.names.tolist())
        prepared = self._preparation.prepare(self._roster.arrange(new.values), self.ticks)
        if self.ticks % _WORD == 0:
            self._words.append(np.zeros(len(self._numbers), np.uint64))
        if newcomers := len(self._numbers) - len(self._words[-1]):
            self._words[-1] = np.pad(self._words[-1], (0, newcomers))
        if not new.refused:
            self._words[-1][self._number_of[~np.isnan(prepared)]] |= np.uint64(1 << self.ticks % _WORD)
        self.ticks += 1

    def bits(self) -> Bits:
        """A row for each stream, with a bit for each tick."""
        bits = np.zeros((len(self._numbers), len(self._words)), np.uint64)
        for column, words in enumerate(self._words):
            bits[: len(words), column] = words
        return bits
