"""The wall-clock times that EXRULEs and whole-day EXDATEs take out of a set."""

from collections.abc import Iterator, Sequence, Set

from scheduler.recurrence.clock import DAY
from scheduler.recurrence.grid import Day
from scheduler.recurrence.limits import Budget
from scheduler.recurrence.rule import END_OF_TIME, Rule

_EVERYTHING = -1
_SPENT = (END_OF_TIME, 0)
_WORTH_A_JUMP = 31  # days


class Exclusions:
    """A cursor for one search: quickest when asked about days in order."""

    def __init__(self, rules: Sequence[Rule], whole_days: Set[int], budget: Budget) -> None:
        self._rules, self._whole_days, self._budget = rules, whole_days, budget
        self._day, self._times = -_WORTH_A_JUMP - 1, 0
        self._streams: list[Iterator[Day]] = []
        self._heads: list[Day] = []

    def on(self, day: int) -> int:
        """The mask of the times excluded on `day`."""
        if day in self._whole_days:
            return _EVERYTHING
        if day != self._day and self._rules:
            self._move_to(day)
        return self._times

    def covers(self, wall: int) -> bool:
        times = self.on(wall // DAY)
        return times == _EVERYTHING or bool(times and times & self._rules[0].grid.at(wall))

    def _move_to(self, day: int) -> None:
        if not 0 < day - self._day <= _WORTH_A_JUMP:
            self._budget.spend(3 * len(self._rules))
            self._streams = [rule.days(day, self._budget) for rule in self._rules]
            self._heads = [(-1, 0)] * len(self._rules)
        self._budget.spend(len(self._rules) // 8)
        self._day, self._times = day, 0
        for index, head in enumerate(self._heads):
            while head[0] < day or head == (day, 0):
                head = self._heads[index] = next(self._streams[index], _SPENT)
            if head[0] == day:
                self._times |= head[1]
