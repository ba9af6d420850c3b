"""Expressions in plain words."""

from collections.abc import Iterable, Sequence

from scheduler.recurrence import clock, cron_fields
from scheduler.recurrence.contents import Contents
from scheduler.recurrence.cron_fields import DAY_NAMES, HOUR, MINUTE, MONTH, MONTH_NAMES, MONTHDAY, Field
from scheduler.recurrence.days import date_of
from scheduler.recurrence.rule import Rule
from scheduler.recurrence.rule_parts import DAILY, HOURLY, MINUTELY, MONTHLY, SECONDLY, WEEKLY, YEARLY

_UNITS = {
    SECONDLY: "second",
    MINUTELY: "minute",
    HOURLY: "hour",
    DAILY: "day",
    WEEKLY: "week",
    MONTHLY: "month",
    YEARLY: "year",
}


def of_cron(fields: list[str]) -> str:
    from cron_descriptor import ExpressionDescriptor, Options

    options = Options()
    options.locale_code, options.use_24hour_time_format = "en_US", True
    plain = [_plain(field, text) for field, text in zip((MINUTE, HOUR, MONTHDAY, MONTH), fields, strict=False)]
    text = ExpressionDescriptor(" ".join([*plain, _plain_weekdays(fields[4])]), options).get_description()
    return text if cron_fields.either_day(fields[2], fields[4]) else text.replace(", or on ", ", only on ")


def _plain(field: Field, text: str) -> str:
    """The field in the few forms that cron-descriptor words truthfully: it would call */25 "every 25 minutes"."""
    values = cron_fields.numbers(field, text)
    size = field.high - field.low + 1
    if text.startswith("*") and len(values) == size:
        return "*"
    if field in (MINUTE, HOUR) and len(values) > 1:
        step = values[1] - values[0]
        if step > 1 and size % step == 0 and values == tuple(range(0, size, step)):
            return f"*/{step}"
        if step > 1 and len(values) > 4 and values == tuple(range(values[0], values[-1] + 1, step)) and field is HOUR:
            return f"{values[0]}-{values[-1]}/{step}"
    return ",".join([*_runs([value for value in values if value >= 0]), *["L"] * (-1 in values)])


def _plain_weekdays(text: str) -> str:
    weekdays = cron_fields.weekdays(text)
    every = [weekday + 1 for weekday, which in weekdays if not which]
    if text.startswith("*") and len(every) == 7:
        return "*"
    numbered = [f"{(day + 1) % 7}{f'#{which}' if which > 0 else 'L'}" for day, which in weekdays if which]
    return ",".join([*_runs(every), *numbered])


def _runs(values: Sequence[int]) -> list[str]:
    """1, 2, 3, 5 as "1-3" and "5"."""
    runs: list[list[int]] = []
    for value in values:
        if runs and runs[-1][-1] == value - 1:
            runs[-1].append(value)
        else:
            runs.append([value])
    return [text for run in runs for text in ([f"{run[0]}-{run[-1]}"] if len(run) > 2 else map(str, run))]


def of_set(contents: Contents) -> str:
    included = [_of_rule(rule, contents) for rule in contents.rules]
    if contents.dates:
        included.append(f"on {_counted(len(contents.dates), 'listed date')}")
    excluded = [_of_rule(rule, contents) for rule in contents.exrules]
    if dates := len(contents.exdates) + len(contents.exdays):
        excluded.append(f"on {_counted(dates, 'date')}")
    text = "; and ".join(included) + ("; except " + "; and ".join(excluded) if excluded else "")
    return f"{text[0].upper()}{text[1:]}; from {_date(contents.start.wall)} ({contents.start.zone.key})"


def _of_rule(rule: Rule, contents: Contents) -> str:
    parts, dates = rule.parts, rule.dates
    unit = _UNITS[parts.freq]
    words = [f"every {unit if parts.interval == 1 else _counted(parts.interval, unit)}"]
    days = []
    if [day for day, which in dates.weekdays if not which] == [0, 1, 2, 3, 4] and len(dates.weekdays) == 5:
        days.append("weekdays")
    elif dates.weekdays:
        days.append(_listed(f"the {_nth(n)} {DAY_NAMES[day]}" if n else DAY_NAMES[day] for day, n in dates.weekdays))
    for numbers, span in ((dates.monthdays, "month"), (dates.yeardays, "year")):
        if numbers:
            days.append(f"the {_nths(numbers)} day of the {span}")
    if days:
        words.append(f"on {' if it is '.join(days)}")
    if parts.byweekno:
        words.append(f"in the {_nths(parts.byweekno)} week")
    if dates.months:
        words.append(f"in {_listed(MONTH_NAMES[month - 1] for month in dates.months)}")
    words.extend(_times(rule))
    text = " ".join(words)
    if parts.bysetpos:
        text += f", only the {_nths(parts.bysetpos)} of these each {unit}"
    if parts.limit:
        text += f", {_counted(parts.limit, 'time')}"
    if rule.until is not None:
        text += f", until {_date(clock.to_wall(rule.until, contents.start.zone))}"
    return text


def _times(rule: Rule) -> list[str]:
    parts, start = rule.parts, clock.to_datetime(rule.start)
    hours = parts.byhour or ((start.hour,) if parts.freq > HOURLY else ())
    minutes = parts.byminute or ((start.minute,) if parts.freq > MINUTELY else ())
    seconds = parts.bysecond or ((start.second,) if parts.freq > SECONDLY else ())
    if parts.freq >= DAILY and len(hours) * len(minutes) * len(seconds) <= 6:
        times = [f"{h:02}:{m:02}{f':{s:02}' if s else ''}" for h in hours for m in minutes for s in seconds]
        return [f"at {_listed(times)}"]
    if seconds == (0,) and parts.freq > SECONDLY:
        seconds = ()
    units = (("at second", seconds), ("at minute", minutes), ("during hour", hours))
    return [f"{label}{'s' * (len(values) > 1)} {_listed(_runs(values))}" for label, values in units if values]


def _nths(numbers: Iterable[int]) -> str:
    return _listed(_nth(number) for number in sorted(numbers, key=lambda number: (number < 0, number)))


def _nth(number: int) -> str:
    if number < 0:
        return "last" if number == -1 else f"{_nth(-number)} last"
    return f"{number}{'th' if 11 <= number % 100 <= 13 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def _listed(items: Iterable[str]) -> str:
    *most, last = items
    return f"{', '.join(most)} and {last}" if most else last


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _date(wall: int) -> str:
    date = date_of(wall // clock.DAY)
    return f"{date.day} {MONTH_NAMES[date.month - 1]} {date.year}"
