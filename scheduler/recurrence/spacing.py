"""How close together occurrences can come."""

from collections.abc import Iterable, Sequence
from math import ceil, lcm

from scheduler.recurrence.days import DayFilter
from scheduler.recurrence.grid import Day, Grid
from scheduler.recurrence.limits import Budget, OverBudget
from scheduler.recurrence.masks import closest, members
from scheduler.recurrence.rule import Rule
from scheduler.recurrence.rule_parts import DAILY, WEEKLY, YEARLY

_CALENDAR_CYCLE = 28 * 366  # days in which every kind of year comes round


def exact_cycle(rules: Sequence[Rule]) -> int | None:
    """The days after which `rules` repeat themselves, if they take no notice of months and years."""
    if all(rule.parts.freq <= WEEKLY and rule.dates == DayFilter(weekdays=rule.dates.weekdays) for rule in rules):
        return lcm(WEEKLY, *(rule.step for rule in rules)) // DAILY
    return None


def cycle(rules: Sequence[Rule]) -> int:
    """The days that it takes for `rules` to show every way in which they can fall together."""
    if days := exact_cycle(rules):
        return 2 * days
    return _CALENDAR_CYCLE * ceil(max(rule.step for rule in rules) / YEARLY)


def least_possible(times: int, grid: Grid) -> int:
    """The spacing, in seconds, if all of `times` fired every day."""
    return (closest(times | times << grid.slots) or grid.slots) * grid.grain


def shortest(days: Iterable[Day], grid: Grid, budget: Budget, *, floor: int, horizon: int) -> int | None:
    """The least spacing in `days`, in seconds, looking no further than needed.

    Nothing can be closer than `floor`, which is also the answer when the budget runs out. Past the day `horizon` the
    pattern only repeats itself.
    """
    best: int | None = None
    previous: int | None = None
    seen = set()
    try:
        for day, times in days:
            if not times:
                continue
            gaps = [best, previous and grid.wall(day, next(members(times))) - previous]
            if times not in seen:
                seen.add(times)
                budget.spend(grid.slots // 100)
                gaps.append((closest(times) or 0) * grid.grain)
            best = min(filter(None, gaps), default=None)
            if best and (best <= floor or day > horizon):
                break
            previous = grid.wall(day, times.bit_length() - 1)
    except OverBudget:
        return floor
    return best
