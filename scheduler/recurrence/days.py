"""Which days of the calendar match. A day is a number, counted from Monday 1 January of the year 1."""

from calendar import isleap
from collections.abc import Iterator
from datetime import date
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from scheduler.recurrence.masks import below, comb, numbered

LAST_YEAR = 9998  # leaves room for any offset within what a datetime can hold
_MONTH_STARTS = [list(accumulate((0, 31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31))) for february in (28, 29)]

Weekdays = tuple[tuple[int, int], ...]  # (weekday from Monday = 0, which one: 2 the second, -1 the last, 0 all)


def first_day(year: int, month: int = 1) -> int:
    past = year - 1
    return past * 365 + past // 4 - past // 100 + past // 400 + _MONTH_STARTS[isleap(year)][month - 1]


LAST_DAY = first_day(LAST_YEAR + 1) - 1


def date_of(day: int) -> date:
    return date.fromordinal(min(max(day, 0), LAST_DAY + 1) + 1)


class DayFilter(NamedTuple):
    """Conditions on a date. An empty one lets every date through."""

    months: tuple[int, ...] = ()
    monthdays: tuple[int, ...] = ()
    weekdays: Weekdays = ()
    yeardays: tuple[int, ...] = ()
    either: bool = False  # cron: the day of the month or the weekday is enough
    count_in_year: bool = False  # "the 20th Monday" is counted through the year, not the month

    def years(self, day: int) -> Iterator[tuple[int, int]]:
        """From `day` on, a year at a time: a first day, and the mask of matching days counted from it."""
        for year in range(date_of(day).year, LAST_YEAR + 1):
            first = first_day(year)
            skip = max(day - first, 0)
            yield first + skip, _matching(self, first % 7, isleap(year)) >> skip

    def within(self, day: int, length: int) -> int:
        """The mask of matching days among the `length` that start at `day`."""
        mask, year = 0, date_of(day).year
        while (first := first_day(year)) < day + length:
            matching = _matching(self, first % 7, isleap(year))
            mask |= matching << first - day if first > day else matching >> day - first
            year += 1
        return mask & below(length)

    def is_possible(self) -> bool:
        return any(_matching(self, weekday, leap) for leap in (False, True) for weekday in range(7))


@lru_cache(maxsize=4096)
def _matching(wanted: DayFilter, first_weekday: int, leap: bool) -> int:
    """The matching days of a year. There are only fourteen kinds of year."""
    starts = _MONTH_STARTS[leap]
    year = below(starts[12])
    by_date = by_weekday = 0
    for month in wanted.months or range(1, 13):
        start, length = starts[month - 1], starts[month] - starts[month - 1]
        by_date |= _monthdays(wanted.monthdays, length) << start
        by_weekday |= _weekdays(wanted.weekdays, (first_weekday + start) % 7, length) << start
    if wanted.count_in_year:
        by_weekday = _weekdays(wanted.weekdays, first_weekday, starts[12])
    if wanted.yeardays:
        year = numbered(wanted.yeardays, starts[12])
    return year & (by_date | by_weekday if wanted.either else by_date & by_weekday)


@lru_cache(maxsize=1024)
def _monthdays(monthdays: tuple[int, ...], length: int) -> int:
    return numbered(monthdays, length) if monthdays else below(length)


@lru_cache(maxsize=4096)
def _weekdays(weekdays: Weekdays, first_weekday: int, length: int) -> int:
    mask = 0 if weekdays else below(length)
    for weekday, which in weekdays:
        days = range((weekday - first_weekday) % 7, length, 7)
        if not which:
            mask |= comb(7, length) << days[0]
        elif abs(which) <= len(days):
            mask |= 1 << days[which - 1 if which > 0 else which]
    return mask & below(length)
