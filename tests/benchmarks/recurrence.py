"""Microseconds of CPU to read an expression and find its next run. `python -m tests.benchmarks.recurrence`"""

import json
from datetime import UTC, datetime, timedelta
from random import Random
from time import process_time
from zoneinfo import available_timezones

from scheduler.recurrence import parse, zone

NOW = datetime(2026, 6, 15, 12, 0, 30, tzinfo=UTC)


def each(work, items):
    started = process_time()
    for item in items:
        work(*item)
    return round((process_time() - started) / len(items) * 1e6, 1)


def measure(schedules):
    def next_after(moment):
        return lambda expression, name: parse(expression, name).next_after(moment)

    return {
        "cold": each(next_after(NOW), schedules),
        "same_moment": each(next_after(NOW), schedules),
        "later_moment": each(next_after(NOW + timedelta(days=40)), schedules),
        "shortest_gap": each(lambda expression, name: parse(expression, name).shortest_gap(NOW), schedules),
    }


def main():
    random = Random(0)
    zones = random.choices(sorted(name for name in available_timezones() if "/" in name), k=1000)
    figures = {"load_a_zone": each(zone, [(name,) for name in sorted(set(zones))])}
    days = ["* * *", "* * 1-5", "* * 1", "1 * *", "1,15 * *", "L * *"]
    rules = ["DAILY", "WEEKLY;BYDAY=MO,WE,FR", "MONTHLY;BYDAY=-1FR", "HOURLY;INTERVAL=6", "WEEKLY;INTERVAL=2"]
    shapes = {
        "cron": lambda hour, minute: f"{minute} {hour} {random.choice(days)}",
        "rrule": lambda hour, minute: f"DTSTART:20250106T{hour:02}{minute:02}00\nRRULE:FREQ={random.choice(rules)}",
        "minutely_rrule_ten_years_old": lambda hour, minute: (
            f"DTSTART:20160615T{hour:02}{minute:02}00\nRRULE:FREQ=MINUTELY"
        ),
    }
    for label, shape in shapes.items():
        figures[label] = measure([(shape(*divmod(index, 60)), name) for index, name in enumerate(zones)])
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
