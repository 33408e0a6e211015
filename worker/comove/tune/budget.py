"""The processor time that tuning may take."""

from collections.abc import Callable

Clock = Callable[[], float]  # seconds

_SEARCH_SHARE = 0.65  # the rest is for checking
_TRIAL_SHARE = 0.1  # settings that take longer over the searched table cost too much to try
_SLACK = 0.75  # of a trial's time, granted at its start, as ticks differ in cost


class Budget:
    """For one group. `report` is told the share of the work that is done."""

    def __init__(self, clock: Clock, seconds: float, report: Callable[[float], object]) -> None:
        self.clock, self.cut_short = clock, False
        self._began, self._seconds, self._report = clock(), seconds, report

    def may_search(self, done: float) -> bool:
        self._report(_SEARCH_SHARE * done)
        self.cut_short |= self._spent() > _SEARCH_SHARE
        return not self.cut_short

    def may_check(self, done: float) -> bool:
        """Until something has passed, it is worth running over by a quarter."""
        self._report(_SEARCH_SHARE + (1 - _SEARCH_SHARE) * done)
        allowed = self._spent() < (1 if done else 1.25)
        self.cut_short |= not (allowed or done)
        return allowed

    def pace(self) -> Callable[[float], bool]:
        """For a trial that starts now: whether it is on time, given the share of it that is done."""
        began = self._spent()
        return lambda done: self._spent() - began < _TRIAL_SHARE * (done + _SLACK)

    def _spent(self) -> float:
        return (self.clock() - self._began) / self._seconds
