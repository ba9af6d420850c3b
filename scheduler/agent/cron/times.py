"""Times and durations as people and models write them. Pure: the caller gives the time and the zone."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any

from dateutil import parser
from django.utils.dateparse import parse_duration

LONGEST = 100
UNITS = {
    **dict.fromkeys(["ms", "millisecond"], "milliseconds"),
    **dict.fromkeys(["s", "sec", "second"], "seconds"),
    **dict.fromkeys(["m", "min", "minute"], "minutes"),
    **dict.fromkeys(["h", "hr", "hour", "hourly"], "hours"),
    **dict.fromkeys(["d", "day", "daily"], "days"),
    **dict.fromkeys(["w", "wk", "week", "weekly"], "weeks"),
}
NUMERALS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
COUNTS = {"half an": 0.5, "half a": 0.5, "an": 1, "a": 1} | {word: count for count, word in enumerate(NUMERALS, 1)}
NAMED_DAYS = {"": None, "today": 0, "tonight": 0, "tomorrow": 1, "day after tomorrow": 2}
YEAR_5138_IN_SECONDS = 1e11  # and 1973 in milliseconds, so a timestamp's size tells its unit

NUMBER = re.compile(r"[+-]?\d+(\.\d+)?(e[+-]?\d+)?")
PART = re.compile(rf"(?:(?P<number>\d+(?:\.\d+)?) ?|(?P<word>{'|'.join(COUNTS)}) )?(?P<unit>[a-z]+),? ?(?:and )?")
RELATIVE = re.compile(r"(?:in |after |(?:now ?)?\+ ?)?(?P<span>.+?)(?: from now| later)?")
CLOCK = re.compile(
    r"(?<![\w:.+-])(?:(?P<named>noon|midday|midnight)"
    r"|(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d)(?::(?P<second>\d\d))?)? ?(?P<half>[ap])\.?m\.?"
    r"|(?P<hours>\d\d?):(?P<minutes>\d\d)(?::(?P<seconds>\d\d))?)(?![\w:+-])"
)
FILLER = re.compile(r"\b(at|on|the|of|this)\b|,")
NAMES = parser.parserinfo()

HOW_TO_SAY_A_TIME = 'Write it like "in 20m", "tomorrow 09:00", "friday 5pm" or "2030-01-31T09:00".'
HOW_TO_SAY_A_SPAN = 'Write it with a unit, like "30m", "2 hours" or "1d". For set days or times, or months, use cron.'


def plain(value: Any) -> str:
    return " ".join(str(value).lower().split()) if len(str(value)) <= LONGEST else ""


def is_number(value: Any) -> bool:
    return bool(NUMBER.fullmatch(plain(value)))


def duration(value: Any, unit: str | None = None) -> timedelta:
    """`unit` is what a bare number counts; without one it is refused."""
    text = plain(value).removeprefix("every ")
    with suppress(OverflowError):
        if unit and is_number(text):
            return timedelta(**{unit: float(text)})
        if span := (parse_duration(text.upper()) if text.startswith("p") else sum_of_parts(text)):
            return span
    raise ValueError(f"{str(value)[:LONGEST]!r} is not a length of time. {HOW_TO_SAY_A_SPAN}")


def sum_of_parts(text: str) -> timedelta | None:
    total, position = timedelta(), 0
    while position < len(text):
        part = PART.match(text, position)
        if not part or not (unit := UNITS.get(part["unit"]) or UNITS.get(part["unit"].removesuffix("s"))):
            return None
        total += timedelta(**{unit: float(part["number"] or COUNTS.get(part["word"], 1))})
        position = part.end()
    return total


def moment(value: Any, now: datetime, zone: tzinfo) -> datetime:
    """The time that is meant. It is naive when it was given on the zone's wall clock."""
    text = plain(value)
    try:
        if found := timestamp(text) or from_now(text, now, zone) or iso(text) or on_the_clock(text, now, zone):
            return found
    except (OverflowError, OSError):
        pass
    raise ValueError(f"{str(value)[:LONGEST]!r} is not a clear date and time of day. {HOW_TO_SAY_A_TIME}")


def timestamp(text: str) -> datetime | None:
    if not is_number(text) or (number := float(text)) < 1e9:
        return None
    return datetime.fromtimestamp(number / 1000 if number > YEAR_5138_IN_SECONDS else number, UTC)


def from_now(text: str, now: datetime, zone: tzinfo) -> datetime | None:
    if text in ("now", "immediately"):
        return now
    with suppress(ValueError):
        said = relative["span"] if (relative := RELATIVE.fullmatch(text)) else ""
        span = duration(said)
        # "In 2 days" keeps the time of day across a clock change; "in 48 hours" doesn't.
        in_days = not span.seconds and re.search(r"(d|days?|w|wks?|weeks?)$", said)
        return now.astimezone(zone if in_days else UTC) + span
    return None


def iso(text: str) -> datetime | None:
    with suppress(ValueError):
        if re.match(r"[\d-]{8,10}[t ]\d\d", text):
            return datetime.fromisoformat(re.sub(r" ?(utc|gmt)$", "z", text).upper())
    return None


def on_the_clock(text: str, now: datetime, zone: tzinfo) -> datetime | None:
    if not (said := CLOCK.search(text)):
        return None
    words = " ".join(FILLER.sub(" ", CLOCK.sub(" ", text, 1)).split())
    here = now.astimezone(zone).replace(tzinfo=None)
    with suppress(ValueError):
        clock = time_of_day(said, evening=words == "tonight")
        night = timedelta(days=said["named"] == "midnight" or (words == "tonight" and clock.hour < 5))
        times = [datetime.combine(day, clock) + night for day in days_meant(words, here.date())]
        return next((each for each in times if each > here), times[-1] if times else None)
    return None


def time_of_day(said: re.Match[str], evening: bool) -> time:
    if said["named"]:
        return time(0 if said["named"] == "midnight" else 12)
    if said["half"]:
        if not 1 <= (hour := int(said["hour"])) <= 12:
            raise ValueError
        return time(hour % 12 + 12 * (said["half"] == "p"), int(said["minute"] or 0), int(said["second"] or 0))
    hour = int(said["hours"])
    hour = (hour + 12) % 24 if evening and 5 <= hour <= 12 else hour
    return time(hour, int(said["minutes"]), int(said["seconds"] or 0))


def days_meant(words: str, today: date) -> list[date]:
    """The days that the words could name, earliest first."""
    if words in NAMED_DAYS:
        ahead = NAMED_DAYS[words]
        return [today + timedelta(days) for days in ((0, 1) if ahead is None else (ahead,))]
    if (weekday := NAMES.weekday(words.removeprefix("next "))) is not None:
        week = (today + timedelta(days) for days in range(words.startswith("next "), 8))
        return [day for day in week if day.weekday() == weekday]
    if words.startswith("in ") and not (span := duration(words[3:])).seconds:
        return [today + span]
    return written_date(words, today)


def written_date(words: str, today: date) -> list[date]:
    """A date with its month in letters, or its year first. 03/04/2030 could be either of two."""
    named = re.findall(r"[a-z]{3,}", words)
    if any(NAMES.month(word) is None and NAMES.weekday(word) is None for word in named):
        return []
    if not (any(map(NAMES.month, named)) or re.match(r"\d{4}[-/.]", words)):
        return []
    # What is missing comes from the default, so two defaults show what was said.
    first, second = (parser.parse(words, default=datetime(*default)) for default in ((2000, 1, 1), (2004, 3, 15)))
    if (first.month, first.day) != (second.month, second.day) or first.time() != time():
        return []
    years = [first.year] if first.year == second.year else [today.year, today.year + 1]
    return [first.date().replace(year=year) for year in years]
