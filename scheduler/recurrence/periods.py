"""The weeks, months or years that a rule visits."""

from collections.abc import Iterator

from scheduler.recurrence.days import LAST_DAY, LAST_YEAR, date_of, first_day
from scheduler.recurrence.masks import below, members, numbered, spread
from scheduler.recurrence.rule_parts import MONTHLY, WEEKLY, Parts

Period = tuple[int, int]  # its first day, and the mask of its days counted from there


def periods(parts: Parts, start: int, since: int) -> Iterator[Period]:
    """Every INTERVALth period, counted from the one with the day `start`, that can reach the day `since` or later."""
    if parts.freq == WEEKLY:
        origin = start - (start - parts.wkst) % 7
        for first in _steps(origin, since - 6, LAST_DAY, 7 * parts.interval):
            yield first, below(7)
    elif parts.freq == MONTHLY:
        for month in _steps(_month(start), _month(since), LAST_YEAR * 12 + 11, parts.interval):
            first = first_day(month // 12, month % 12 + 1)
            yield first, below(first_day(month // 12, month % 12 + 2) - first)
    elif parts.byweekno:
        for year in _steps(_week_year(parts, start), date_of(since).year - 1, LAST_YEAR, parts.interval):
            yield _numbered_weeks(parts, year)
    else:
        for year in _steps(date_of(start).year, date_of(since).year, LAST_YEAR, parts.interval):
            yield first_day(year), below(first_day(year + 1) - first_day(year))


def _steps(origin: int, low: int, high: int, step: int) -> range:
    return range(max(origin, low + (origin - low) % step), high + 1, step)


def _month(day: int) -> int:
    date = date_of(day)
    return date.year * 12 + date.month - 1


def _numbered_weeks(parts: Parts, year: int) -> Period:
    # Week 1 is the week of 4 January, so a year's weeks can spill into its neighbours.
    first, end = (day - (day - parts.wkst) % 7 for day in (first_day(year) + 3, first_day(year + 1) + 3))
    return first, spread(below(7), members(numbered(parts.byweekno, (end - first) // 7)), 7)


def _week_year(parts: Parts, day: int) -> int:
    """The year of `day`, or the neighbouring year if it lies in one of that year's chosen weeks."""
    year = date_of(day).year
    for neighbour in (year - 1, year + 1):
        first, days = _numbered_weeks(parts, neighbour)
        if day >= first and days >> day - first & 1:
            return neighbour
    return year
