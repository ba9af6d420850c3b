"""The wall-clock times of one RRULE or EXRULE, from any day on, without replaying it from its start."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from math import gcd

from scheduler.recurrence.clock import DAY
from scheduler.recurrence.days import LAST_DAY, DayFilter, date_of
from scheduler.recurrence.grid import Day, Grid
from scheduler.recurrence.limits import Budget
from scheduler.recurrence.masks import below, comb, members, nth, numbered, spread
from scheduler.recurrence.periods import periods
from scheduler.recurrence.rule_parts import DAILY, HOURLY, MINUTELY, MONTHLY, SECONDLY, WEEKLY, YEARLY, Parts

END_OF_TIME = (LAST_DAY + 1) * DAY - 1


class Rule:
    """`start` and `end` are wall times, both included. `until` is the instant that UNTIL names, if any."""

    def __init__(self, parts: Parts, grid: Grid, start: int, end: int = END_OF_TIME, until: int | None = None) -> None:
        self.parts, self.grid, self.start, self.end, self.until = parts, grid, start, end, until
        self.step = parts.freq * parts.interval
        self.dates = _dates(parts, start // DAY)
        self._times = _times(parts, grid, start % DAY)
        self._count = parts.limit
        if parts.limit and parts.is_plain and parts.freq <= WEEKLY:
            self._count, self.end = None, min(end, start + (parts.limit - 1) * self.step)
        # A day, and how much of COUNT was left when it began, so that the next search need not count from the start.
        self._counted = (start // DAY, self._count or 0)

    @property
    def runs_in_both_passes(self) -> bool:
        return self.parts.freq < DAILY and not self.parts.limit and not self.parts.byhour

    @property
    def is_evenly_spaced(self) -> bool:
        """Whether it fires at most once a period, and always at the same point in it."""
        parts = self.parts
        finer = {SECONDLY: parts.bysecond, MINUTELY: parts.byminute, HOURLY: parts.byhour, DAILY: self.dates.weekdays}
        return parts.freq <= WEEKLY and all(len(values) < 2 for unit, values in finer.items() if unit < parts.freq)

    @property
    def possible_times(self) -> int:
        """The times at which it might fire, on one day or another."""
        return self._on_ticks(self.start // DAY, gcd(self.step, DAY)) if self.parts.freq < DAILY else self._times

    def days(self, since: int, budget: Budget) -> Iterator[Day]:
        """Its days from `since` on, ascending. A barren stretch yields empty masks, so that the caller can give up."""
        since = max(since, self.start // DAY)
        return self._within_count(since, budget) if self._count else self._within_bounds(since, budget)

    def _within_count(self, since: int, budget: Budget) -> Iterator[Day]:
        first, left = self._counted
        if first > since:
            first, left = self.start // DAY, self._count or 0
        for day, times in self._within_bounds(first, budget):
            if not left:
                return
            if times.bit_count() > left:
                times &= below(nth(times, left))
            left -= times.bit_count()
            if day >= since:
                yield day, times
            elif times:
                self._counted = (day + 1, left)

    def _within_bounds(self, since: int, budget: Budget) -> Iterator[Day]:
        first, last, cost = self.start // DAY, self.end // DAY, self.grid.cost
        for day, times in self._by_period(since, budget) if self.parts.freq > DAILY else self._by_day(since):
            budget.spend(cost if times or self.parts.freq < DAILY else 1)
            if day > last:
                return
            if day == first:
                times &= ~self.grid.before(self.start)
            if day == last:
                times &= self.grid.before(self.end) | self.grid.at(self.end)
            if day >= since:
                yield day, times

    def _by_day(self, since: int) -> Iterator[Day]:
        freq, interval = self.parts.freq, self.parts.interval
        for first, days in self.dates.years(since):
            if freq == DAILY and interval > 1:
                days &= comb(interval, 366) << min((self.start // DAY - first) % interval, 366)
            if not days:
                yield first, 0
            for day in members(days, first):
                yield day, self._on_ticks(day, self.step) if freq < DAILY else self._times

    def _on_ticks(self, day: int, step: int) -> int:
        """The times of `day` inside the hours, minutes or seconds that come every `step` seconds from the start."""
        freq, grain = self.parts.freq, self.grid.grain
        phase = (self.start - self.start % freq - day * DAY) % step
        if phase >= DAY:
            return 0
        ticks = comb(step // grain, DAY // grain) << phase // grain
        return self._times & ((ticks << freq // grain) - ticks)

    def _by_period(self, since: int, budget: Budget) -> Iterator[Day]:
        for first, days in periods(self.parts, self.start // DAY, since):
            budget.spend(3)
            days &= self.dates.within(first, days.bit_length())
            yield first, 0
            if self.parts.bysetpos:
                yield from self._at_positions(list(members(days, first)), budget)
            else:
                skip = max(since - first, 0)
                for day in members(days >> skip, first + skip):
                    yield day, self._times

    def _at_positions(self, days: list[int], budget: Budget) -> Iterator[Day]:
        each_day = self._times.bit_count()
        total = len(days) * each_day
        budget.spend((len(days) + len(self.parts.bysetpos)) // 8)
        chosen: dict[int, int] = defaultdict(int)
        for index in sorted(n - 1 if n > 0 else total + n for n in self.parts.bysetpos if abs(n) <= total):
            budget.spend(3 * self.grid.cost**2 if each_day > 1 else 1)
            time = 1 << nth(self._times, index % each_day) if each_day > 1 else self._times
            chosen[days[index // each_day]] |= time
        return iter(chosen.items())


def _dates(parts: Parts, start: int) -> DayFilter:
    """The rule's conditions on a date. What it leaves unsaid comes from the day that it starts."""
    months, monthdays, weekdays = parts.bymonth, parts.bymonthday, parts.byday
    if not parts.names_days:
        if parts.freq == WEEKLY or parts.byweekno:
            weekdays = ((start % 7, 0),)
        elif parts.freq == MONTHLY:
            monthdays = (date_of(start).day,)
        elif parts.freq == YEARLY:
            months, monthdays = months or (date_of(start).month,), (date_of(start).day,)
    return DayFilter(months, monthdays, weekdays, parts.byyearday, False, parts.freq == YEARLY and not months)


def _times(parts: Parts, grid: Grid, start: int) -> int:
    """The times of day that the rule allows. A unit finer than FREQ defaults to the start's, any other to all."""
    freq, times = parts.freq, 1
    positions = parts.bysetpos if freq <= DAILY else ()
    for unit, size, given in (
        (SECONDLY, 60, parts.bysecond),
        (MINUTELY, 60, parts.byminute),
        (HOURLY, 24, parts.byhour),
    ):
        if positions and unit == freq:
            times = _pick(times, positions)
        if unit < grid.grain:
            continue
        if given or unit >= freq:
            times = _spread(times, given or range(size), unit // grid.grain)
        else:
            times <<= start // unit % size * unit // grid.grain
    return _pick(times, positions) if positions and freq == DAILY else times


_spread = lru_cache(maxsize=256)(spread)


def _pick(times: int, positions: tuple[int, ...]) -> int:
    total = times.bit_count()
    slots = [slot for slot, bit in enumerate(reversed(f"{times:b}")) if bit == "1"]
    return sum(1 << slots[index] for index in members(numbered(positions, total)))
