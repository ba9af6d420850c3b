"""Random expressions, held against the oracle."""

import os
from datetime import UTC, datetime, timedelta
from itertools import pairwise, takewhile
from random import Random
from zoneinfo import ZoneInfo

import pytest
from django.core.exceptions import ValidationError

from scheduler.recurrence import parse
from scheduler.recurrence.limits import OverBudget

from . import oracle
from .oracle import DAY, MINUTE, WEEKDAYS, wall_of

ROUNDS = int(os.environ.get("BELFRY_PROPERTY_ROUNDS", "1"))
CLOCK_CHANGES = [
    ("America/New_York", "2026-03-08T07:00Z"),
    ("America/New_York", "2026-11-01T06:00Z"),
    ("Europe/Dublin", "2026-10-25T01:00Z"),  # its summer time is "standard"
    ("Australia/Lord_Howe", "2026-04-04T15:00Z"),  # half an hour
    ("Australia/Lord_Howe", "2026-10-03T15:30Z"),
    ("America/Sao_Paulo", "2018-11-04T03:00Z"),  # no midnight
    ("America/Sao_Paulo", "2019-02-17T02:00Z"),  # back into the day before
    ("America/Havana", "2025-11-02T05:00Z"),  # two midnights
    ("America/Nuuk", "2026-03-29T01:00Z"),  # no last hour
    ("America/St_Johns", "2006-10-29T02:31Z"),  # at a minute past midnight
    ("Antarctica/Troll", "2026-03-29T01:00Z"),  # two hours
    ("Antarctica/Troll", "2026-10-25T01:00Z"),
    ("Pacific/Chatham", "2026-09-26T14:00Z"),
    ("Pacific/Apia", "2011-12-30T10:00Z"),  # a whole day skipped
    ("Pacific/Kwajalein", "1969-09-30T13:00Z"),  # 23 hours repeated
]


def some(random, values, most=3):
    return random.sample(list(values), random.randint(1, most))


def cron_field(random, low, high, likely=()):
    first, last = sorted(random.choices(range(low, high + 1), k=2))
    step = random.randint(1, (high - low) // 2)
    listed = ",".join(map(str, some(random, range(low, high + 1))))
    return random.choice(["*", f"*/{step}", f"{first}-{last}", f"{first}-{last}/{step}", listed, *likely])


def random_rule(random, freq, density=0.3):
    ordinals = ["", "", 1, 2, 5, -1, -2] if freq in ("MONTHLY", "YEARLY") else [""]
    options = {
        "INTERVAL": random.choice([2, 3, 7] if freq not in ("MINUTELY", "SECONDLY") else [7, 15, 45, 90, 1441]),
        "COUNT": random.choice([1, 5, 40, 300]),
        "WKST": random.choice(WEEKDAYS),
        "BYDAY": [f"{random.choice(ordinals)}{day}" for day in some(random, WEEKDAYS, 6)],
        "BYHOUR": some(random, [0, 1, 2, 3, 4, 12, 23], 4),
        "BYMINUTE": some(random, [0, 1, 15, 30, 45, 59]),
        "BYSECOND": some(random, [0, 1, 30, 59], 2),
        "BYMONTH": some(random, range(1, 13), 9),
        "BYMONTHDAY": some(random, [1, 2, 8, 13, 25, 29, 30, 31, -1, -2, -31], 6),
        "BYYEARDAY": some(random, [1, 2, 60, 100, 365, 366, -1, -306, -366], 5),
        "BYWEEKNO": some(random, [1, 2, 20, 52, 53, -1, -53]),
        "BYSETPOS": some(random, [1, 2, 3, 10, -1, -2]),
    }
    rule = {"FREQ": freq} | {part: value for part, value in options.items() if random.random() < density}
    if freq != "YEARLY" or any(len(day) > 2 for day in rule.get("BYDAY", [])):
        rule.pop("BYWEEKNO", None)
    if freq in ("DAILY", "WEEKLY", "MONTHLY"):
        rule.pop("BYYEARDAY", None)
    if freq == "WEEKLY":
        rule.pop("BYMONTHDAY", None)
    if freq == "SECONDLY":
        rule.setdefault("BYMINUTE", options["BYMINUTE"])
    if sum(part.startswith("BY") for part in rule) == 1:
        rule.pop("BYSETPOS", None)
    return rule


def written(value):
    if isinstance(value, dict):
        return ";".join(f"{part}={written(item)}" for part, item in value.items())
    if isinstance(value, datetime):
        return f"{value:%Y%m%dT%H%M%S}{'Z' if value.tzinfo else ''}"
    return ",".join(map(written, value)) if isinstance(value, list) else str(value)


def set_expression(start, rules, exrules=(), dates=(), exdates=()):
    kinds = {"DTSTART": [start], "RRULE": rules, "EXRULE": exrules, "RDATE": dates, "EXDATE": exdates}
    return "\n".join(f"{name}:{written(value)}" for name, values in kinds.items() for value in values)


def assert_agrees(random, expression, zone, expected, start, end, focus=None):
    """The runs between two instants are `expected`: in one walk, and asked for one at a time in any order."""
    expected = [run for run in expected if start < run <= end]
    try:
        recurrence = parse(expression, zone.key)
    except ValidationError as refusal:
        # Proving that one rule of a set is excluded for ever can, to the second, be more than the budget allows.
        if isinstance(refusal, OverBudget) and "EXRULE" in expression and "SECOND" in expression:
            return
        assert "never" in str(refusal) and not expected, expression
        return
    assert list(takewhile(lambda run: run <= end, recurrence.after(start))) == expected, expression
    moments = [start + (end - start) * random.random() for _ in range(5)] + expected[:2]
    moments += [focus + random.randint(-130, 130) * MINUTE for _ in range(12 if focus else 0)]
    for moment in moments:
        following = next((run for run in expected if run > moment), None)
        if following and moment >= start:
            assert recurrence.next_after(moment.astimezone(zone)) == following, (expression, moment)


@pytest.mark.parametrize(("name", "change"), CLOCK_CHANGES)
def test_cron_agrees_with_a_daemon_across_a_clock_change(name, change):
    random, zone, change = Random(name + change), ZoneInfo(name), datetime.fromisoformat(change)
    start, end = change - 1.25 * DAY, change + 1.25 * DAY
    assert change.astimezone(zone).utcoffset() != (change - MINUTE).astimezone(zone).utcoffset()
    for _ in range(8 * ROUNDS):
        minute, hour = cron_field(random, 0, 59, ["0", "0,30"]), cron_field(random, 0, 23, ["0-3,23", "2", "0", "1"])
        expression = f"{minute} {hour} * * {cron_field(random, 0, 7, ['*'] * 9)}"
        assert_agrees(random, expression, zone, oracle.cron_runs(expression, zone, start, end), start, end, change)


def test_cron_picks_the_same_days_as_the_oracle():
    random = Random(1)
    for _ in range(60 * ROUNDS):
        monthday, weekday = (
            cron_field(random, 1, 31, ["L", "15,L", "*"]),
            cron_field(random, 0, 7, ["5L", "0#5,1", "*"]),
        )
        expression = f"0 0 {monthday} {cron_field(random, 1, 12, ['*'])} {weekday}"
        start = datetime(random.choice([1999, 2023, 2026, 2099]), 1, 1, tzinfo=UTC)
        days = [start + n * DAY for n in range(800)]
        expected = [day for day in days if oracle.cron_matches(expression.split(), day)]
        assert_agrees(random, expression, ZoneInfo("UTC"), expected, start, days[-1])


@pytest.mark.parametrize(("name", "change"), CLOCK_CHANGES)
def test_sets_agree_with_the_oracle_across_a_clock_change(name, change):
    random, zone, change = Random(name + change), ZoneInfo(name), datetime.fromisoformat(change)
    frequencies = ["SECONDLY", "MINUTELY", "MINUTELY", "HOURLY", "HOURLY", "HOURLY", "DAILY", "DAILY"]
    for _ in range(6 * ROUNDS):
        start = wall_of(change, zone) - random.randint(0, 150) * 15 * MINUTE
        rules, exrules = ([random_rule(random, random.choice(frequencies), 0.15) for _ in range(n)] for n in (2, 1))
        rules, exrules = rules[: random.randint(1, 2)], exrules[: random.randint(0, 1)]
        if "COUNT" not in rules[0] and random.random() < 0.4:
            rules[0]["UNTIL"] = change + random.randint(-90, 90) * MINUTE
        dates = [change + random.randint(-8, 8) * 15 * MINUTE for _ in range(random.randint(0, 2))]
        exdates = [change + random.randint(-8, 8) * 15 * MINUTE for _ in range(random.randint(0, 2))]
        expected = oracle.set_runs(start, zone, wall_of(change, zone) + 2 * DAY, rules, exrules, dates, exdates)
        expression = set_expression(start, rules, exrules, dates, exdates)
        assert_agrees(random, expression, zone, expected, change - 4 * DAY, change + DAY, change)


@pytest.mark.parametrize(
    ("freq", "days"), [("HOURLY", 70), ("DAILY", 500), ("WEEKLY", 500), ("MONTHLY", 900), ("YEARLY", 2600)]
)
def test_rules_agree_with_the_oracle_across_the_calendar(freq, days):
    random = Random(freq)
    for _ in range(25 * ROUNDS):
        zone = ZoneInfo(random.choice(CLOCK_CHANGES)[0])
        start = datetime(random.choice([1998, 2009, 2020, 2026, 2098]), 12, 25, 2, 30)
        start += random.randint(0, random.choice([10, 365])) * DAY
        rules = [random_rule(random, freq)]
        exrules = [random_rule(random, random.choice(["DAILY", "WEEKLY", "MONTHLY"]))] * (random.random() < 0.3)
        expected = oracle.set_runs(start, zone, start + (days + 2) * DAY, rules, exrules)
        since = start.replace(tzinfo=UTC)
        assert_agrees(random, set_expression(start, rules, exrules), zone, expected, since - DAY, since + days * DAY)


def test_the_shortest_gap_of_a_finite_set_is_the_shortest_between_its_runs():
    random, start = Random(2), datetime(2026, 1, 5, 2, 30)
    for _ in range(100 * ROUNDS):
        frequencies = random.choices(["MINUTELY", "HOURLY", "DAILY", "WEEKLY", "MONTHLY"], k=3)
        *rules, exrule = [random_rule(random, freq, 0.15) | {"COUNT": random.randint(1, 60)} for freq in frequencies]
        moment, *dates = [
            start.replace(tzinfo=UTC) + random.randint(-50, 3000) * timedelta(seconds=90) for _ in range(4)
        ]
        expression = set_expression(start, rules[: random.randint(1, 2)], [exrule], dates[: random.randint(0, 3)])
        try:
            recurrence = parse(expression, "UTC")
        except ValidationError:
            continue
        gaps = [second - first for first, second in pairwise(recurrence.after(moment))]
        assert recurrence.shortest_gap(moment) == min(gaps, default=None), (expression, moment)
