"""Slow, literal readings of the specifications, sharing no code with the product.

Cron is a daemon that wakes every minute and looks at the clock. A rule is every second-of-interest put to a test.
"""

from calendar import isleap, monthrange
from datetime import UTC, date, datetime, time, timedelta
from itertools import groupby, product

MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)
WEEKDAYS = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"]
SECONDS = {"SECONDLY": 1, "MINUTELY": 60, "HOURLY": 3600, "DAILY": 86400}


def wall_of(instant, zone):
    return instant.astimezone(zone).replace(tzinfo=None)


def _cron_has(field, value, low, high):
    for term in field.split(","):
        span, _, step = term.partition("/")
        ends = [low, high] if span == "*" else span.split("-")
        if str(ends[0]).isdigit() and value in range(int(ends[0]), int(ends[-1]) + 1, int(step or 1)):
            return True
    return False


def cron_matches(fields, wall):
    minute, hour, monthday, month, weekday = fields
    if not (_cron_has(minute, wall.minute, 0, 59) and _cron_has(hour, wall.hour, 0, 23)):
        return False
    length, number = monthrange(wall.year, wall.month)[1], wall.isoweekday() % 7
    by_date = _cron_has(monthday, wall.day, 1, 31) or ("L" in monthday and wall.day == length)
    by_weekday = (
        _cron_has(weekday, number, 0, 7)
        or _cron_has(weekday, wall.isoweekday(), 0, 7)
        or f"{number}#{(wall.day + 6) // 7}" in weekday
        or (f"{number}L" in weekday and wall.day + 7 > length)
    )
    starred = monthday.startswith("*") or weekday.startswith("*")
    return _cron_has(month, wall.month, 1, 12) and ((by_date and by_weekday) if starred else (by_date or by_weekday))


def cron_runs(expression, zone, start, end):
    """`start` must be a whole minute, clear of any clock change."""
    fields = expression.split()
    wild = fields[0].startswith("*") or fields[1].startswith("*")
    runs, handled, instant = [], wall_of(start, zone), start
    while (instant := instant + MINUTE) <= end:
        wall = wall_of(instant, zone)
        due = [wall] if wild else [handled + n * MINUTE for n in range(1, (wall - handled) // MINUTE + 1)]
        handled = max(handled, wall)
        if any(cron_matches(fields, minute) for minute in due):
            runs.append(instant)
    return runs


def _week(day, wkst):
    """The week's year, and its number from each end. A week belongs to the year that holds its fourth day."""
    middle = day - (day.weekday() - wkst) % 7 * DAY + 3 * DAY
    return (
        middle.year,
        (middle - date(middle.year, 1, 1)).days // 7 + 1,
        -((date(middle.year, 12, 31) - middle).days // 7 + 1),
    )


def _period(rule, wall):
    freq, wkst = rule["FREQ"], WEEKDAYS.index(rule.get("WKST", "MO"))
    if freq in SECONDS:
        return (wall.toordinal() * 86400 + wall.hour * 3600 + wall.minute * 60 + wall.second) // SECONDS[freq]
    if freq == "WEEKLY":
        return (wall.toordinal() - 1 - wkst) // 7
    if freq == "MONTHLY":
        return wall.year * 12 + wall.month
    year, *numbers = _week(wall.date(), wkst)
    return year if set(numbers) & set(rule.get("BYWEEKNO", [])) else wall.year


def _day_matches(rule, start, day):
    freq = rule["FREQ"]
    in_month = (day.day, day.day - monthrange(day.year, day.month)[1] - 1)
    in_year = (day.timetuple().tm_yday, day.timetuple().tm_yday - 366 - isleap(day.year))
    forward, backward = in_year if freq == "YEARLY" and "BYMONTH" not in rule else in_month
    name = WEEKDAYS[day.weekday()]
    facts = {
        "BYMONTH": [day.month],
        "BYMONTHDAY": in_month,
        "BYYEARDAY": in_year,
        "BYWEEKNO": _week(day, WEEKDAYS.index(rule.get("WKST", "MO")))[1:],
        "BYDAY": [name, f"{(forward + 6) // 7}{name}", f"{backward // 7}{name}"],
    }
    if any(part in rule and not set(rule[part]) & set(values) for part, values in facts.items()):
        return False
    if freq in SECONDS or rule.keys() & {"BYDAY", "BYMONTHDAY", "BYYEARDAY"}:
        return True
    if freq == "WEEKLY" or "BYWEEKNO" in rule:
        return day.weekday() == start.weekday()
    return day.day == start.day and (freq == "MONTHLY" or "BYMONTH" in rule or day.month == start.month)


def rule_walls(rule, start, end):
    """The naive times of `rule` from `start` to `end`, with COUNT applied but not UNTIL."""
    size = SECONDS.get(rule["FREQ"], 86400)
    hours = rule.get("BYHOUR", range(24) if size <= 3600 else [start.hour])
    minutes = rule.get("BYMINUTE", range(60) if size <= 60 else [start.minute])
    seconds = rule.get("BYSECOND", range(60) if size == 1 else [start.second])
    times = sorted({time(*values) for values in product(hours, minutes, seconds)})
    margin = {"YEARLY": 380, "MONTHLY": 31, "WEEKLY": 7}.get(rule["FREQ"], 0)
    days = (start.date() + n * DAY for n in range(-margin, (end.date() - start.date()).days + margin + 1))
    candidates = (datetime.combine(day, at) for day in days if _day_matches(rule, start, day) for at in times)
    walls, origin = [], _period(rule, start)
    for period, group in groupby(candidates, lambda wall: _period(rule, wall)):
        if period >= origin and (period - origin) % rule.get("INTERVAL", 1) == 0:
            group = list(group)
            positions = rule.get("BYSETPOS")
            walls += [
                wall
                for index, wall in enumerate(group)
                if start <= wall <= end and (not positions or index + 1 in positions or index - len(group) in positions)
            ]
    return walls[: rule.get("COUNT")]


def set_runs(start, zone, end, rules, exrules=(), dates=(), exdates=()):
    """Every run of a set whose wall time is no later than the naive `end`."""
    excluded = {wall for rule in exrules for wall in rule_walls(rule, start, end + 2 * DAY)}
    runs = set(dates)
    for rule in rules:
        twice = SECONDS.get(rule["FREQ"], 86400) < 86400 and not rule.keys() & {"COUNT", "BYHOUR"}
        for wall in set(rule_walls(rule, start, end)) - excluded:
            first, second = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
            passes = [first, second] if twice and second > first else [first]
            runs.update(run for run in passes if run <= rule.get("UNTIL", run))
    return sorted(run for run in runs - set(exdates) if wall_of(run, zone) not in excluded)
