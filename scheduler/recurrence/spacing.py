"""How close together occurrences can come."""

from collections.abc import Iterable

from scheduler.recurrence.grid import Day, Grid
from scheduler.recurrence.limits import Budget, OverBudget
from scheduler.recurrence.masks import closest, members

CALENDAR_CYCLE = 28 * 366  # days in which every kind of year comes round


def least_possible(times: int, grid: Grid) -> int:
    """The spacing, in seconds, if all of `times` fired every day."""
    return (closest(times | times << grid.slots) or grid.slots) * grid.grain


def shortest(days: Iterable[Day], grid: Grid, budget: Budget, *, floor: int, horizon: int) -> int | None:
    """The least spacing in `days`, in seconds, looking no further than needed.

    Nothing can be closer than `floor`, which is also the answer when the budget runs out. Past the day `horizon` the
    pattern only repeats itself.
    """
    best = previous = None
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
