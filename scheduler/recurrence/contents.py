"""What the lines of a recurrence set say."""

from functools import cached_property
from zoneinfo import ZoneInfo

from scheduler.recurrence import clock
from scheduler.recurrence.clock import DAY
from scheduler.recurrence.grid import Grid
from scheduler.recurrence.limits import MAX_RULES, invalid
from scheduler.recurrence.lines import Line, Stamp, read_stamp
from scheduler.recurrence.rule import END_OF_TIME, Rule
from scheduler.recurrence.rule_parts import SECONDLY, Parts, read_parts


class Contents:
    def __init__(self, lines: list[Line], zone: ZoneInfo) -> None:
        starts = [line for line in lines if line.name == "DTSTART"]
        if len(starts) != 1:
            raise invalid(f"It needs exactly one DTSTART line, such as DTSTART:20260105T090000; it has {len(starts)}.")
        self.start = read_stamp(starts[0].value, starts[0], zone)
        self.dates: list[int] = []  # instants, ascending
        self.exdates: set[int] = set()  # instants
        self.exdays: set[int] = set()
        rules = []
        for line in lines:
            if line.name.endswith("RULE"):
                rules.append((line, read_parts(line.value)))
            elif line.name != "DTSTART":
                self._add_dates(line)
        if len(rules) > MAX_RULES:
            raise invalid(f"A set may have at most {MAX_RULES} rules.")
        if not any(line.name == "RRULE" for line, _ in rules):
            if not self.dates:
                raise invalid("It needs an RRULE or an RDATE. For a single run, use a one-time schedule.")
            self.dates.append(self.start.instant)
        self.dates = sorted(set(self.dates))
        self.grid = self._grid([parts for _, parts in rules])
        self.rules = [self._rule(line, parts) for line, parts in rules if line.name == "RRULE"]
        self.exrules = [self._rule(line, parts) for line, parts in rules if line.name == "EXRULE"]

    @cached_property
    def settled(self) -> int:
        """The day after which no exclusion comes to an end, and so lets through what it used to hide."""
        ends = [rule.end // DAY for rule in self.exrules if rule.parts.limit or rule.end < END_OF_TIME]
        return max([*ends, *self.exdays, *(instant // DAY for instant in self.exdates)], default=0)

    @cached_property
    def exdate_walls(self) -> list[int]:
        return [clock.to_wall(instant, self.start.zone) for instant in self.exdates]

    def _add_dates(self, line: Line) -> None:
        for value in line.value.split(","):
            stamp = read_stamp(value.partition("/")[0], line, self.start.zone)  # a period counts by its start
            if line.name == "RDATE":
                time_of_day = self.start.wall % DAY if stamp.is_date else 0
                self.dates.append(clock.to_instant(stamp.wall + time_of_day, stamp.zone))
            elif stamp.is_date:
                self.exdays.add(stamp.wall // DAY)
            else:
                self.exdates.add(stamp.instant)

    def _grid(self, rules: list[Parts]) -> Grid:
        second = self.start.wall % 60
        on_the_minute = all(parts.freq != SECONDLY and parts.bysecond in ((), (second,)) for parts in rules) and all(
            clock.to_wall(date, self.start.zone) % 60 == second for date in self.dates
        )
        return Grid(60, second) if on_the_minute else Grid(1, 0)

    def _rule(self, line: Line, parts: Parts) -> Rule:
        if not parts.until:
            return Rule(parts, self.grid, self.start.wall)
        stamp = read_stamp(parts.until, line._replace(name="UNTIL"), self.start.zone)
        if stamp.wall > END_OF_TIME - 2 * DAY:
            return Rule(parts, self.grid, self.start.wall)
        until = Stamp(stamp.wall + DAY, stamp.zone, False).instant - 1 if stamp.is_date else stamp.instant
        end = clock.to_wall(until, self.start.zone)
        if line.name == "RRULE":
            # In the second pass of a repeated hour, later wall times have already been.
            end = max(end, clock.to_wall(until - DAY, self.start.zone) + DAY)
        return Rule(parts, self.grid, self.start.wall, end, until)
