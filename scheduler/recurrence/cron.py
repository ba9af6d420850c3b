"""Five-field cron expressions, as Vixie cron runs them."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

from scheduler.recurrence import clock, spacing, wording
from scheduler.recurrence.base import Recurrence
from scheduler.recurrence.clock import DAY, InGap
from scheduler.recurrence.cron_fields import HOUR, MINUTE, MONTH, MONTHDAY, numbers, split, weekdays
from scheduler.recurrence.days import DayFilter, first_day
from scheduler.recurrence.grid import Day, Grid
from scheduler.recurrence.limits import Budget, invalid
from scheduler.recurrence.masks import members, spread

_GRID = Grid()


class Cron(Recurrence):
    syntax = "cron"

    def __init__(self, expression: str, zone: ZoneInfo) -> None:
        self.expression = " ".join(expression.split())
        self._zone = zone
        minute, hour, monthday, month, weekday = split(self.expression)
        self._times = spread(_minutes(minute), numbers(HOUR, hour), 60)
        self._dates = _dates(monthday, month, weekday)
        self._follows_elapsed_time = minute[0] == "*" or hour[0] == "*"

    def describe(self) -> str:
        return wording.of_cron(split(self.expression))

    def _instants(self, after: int, budget: Budget) -> Iterator[int]:
        elapsed = self._follows_elapsed_time
        in_gap = InGap.DROP if elapsed else InGap.AT_END
        return clock.instants(self._walls, self._zone, after, budget, in_gap=in_gap, both_passes=elapsed)

    def _walls(self, since: int) -> Iterator[int]:
        return _GRID.walls(_GRID.since(since, self._days(since // DAY)))

    def _days(self, since: int) -> Iterator[Day]:
        for first, matching in self._dates.years(since):
            for day in members(matching, first):
                yield day, self._times

    def _shortest_gap(self, after: int) -> int | None:
        return self._spacing

    @cached_property
    def _spacing(self) -> int | None:
        # Cron has no start and no end, so any one cycle of the calendar will do.
        start, floor = first_day(2001), spacing.least_possible(self._times, _GRID)
        return spacing.shortest(self._days(start), _GRID, Budget(), floor=floor, horizon=start + spacing.CALENDAR_CYCLE)


@lru_cache(maxsize=1024)
def _minutes(field: str) -> int:
    return spread(1, numbers(MINUTE, field), 1)


@lru_cache(maxsize=1024)
def _dates(monthday: str, month: str, weekday: str) -> DayFilter:
    # To Vixie cron a field that starts with a star is unrestricted, even */2.
    either = monthday[0] != "*" and weekday[0] != "*"
    dates = DayFilter(numbers(MONTH, month), numbers(MONTHDAY, monthday), weekdays(weekday), either=either)
    if not dates.is_possible():
        raise invalid("It can never fire: no date has that day in that month.")
    return dates
