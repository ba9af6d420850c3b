"""Belfry on its default settings. Daily fixed-rate schedules, or `--set timing=cron`, `varied` or `rrule`."""

import itertools
import sys
import time
import zoneinfo
from pathlib import Path

from django.core.management import call_command
from django.db import connection

from . import DAY, at, configure_django, option, record

sys.path.append(str(Path(__file__).resolve().parents[4]))
configure_django(["django.contrib.contenttypes", "django.contrib.auth", "scheduler"])

from scheduler import service, task  # noqa: E402

task("record")(record)

TIMING = option("timing", "fixed_rate")
RESOLUTION = 60 if TIMING in ("cron", "varied") else 1 if TIMING == "rrule" else 0
ZONES = sorted(zone for zone in zoneinfo.available_timezones() if "/" in zone) if TIMING == "varied" else []
VARIETIES = 1000
ATTEMPTS = {"max_attempts": option("max_attempts", 0) or None}


def setup():
    call_command("migrate", verbosity=0)
    if history := option("history", 0):
        from tests.benchmarks.history import fill

        fill(schedules=history // 10, runs=history)
        connection.cursor().execute("CHECKPOINT")  # real history was written long ago


def timing(number, due):
    if TIMING == "fixed_rate":
        return {"type": "fixed_rate", "interval_seconds": DAY, "start_at": at(due)}
    if TIMING == "rrule":
        return {"expression": f"DTSTART:{at(due - (1 + number % VARIETIES) * DAY):%Y%m%dT%H%M%SZ}\nRRULE:FREQ=DAILY"}
    if TIMING == "cron":
        return {"expression": f"{at(due).minute} {at(due).hour} * * *"}
    variety = number % VARIETIES
    local = at(due).astimezone(zoneinfo.ZoneInfo(ZONES[variety % len(ZONES)]))
    hours = f"{local.hour},{(local.hour + 2 + variety // 59) % 24}"
    minutes = f"{local.minute},{(local.minute + 30 + variety % 25) % 60}"
    return {"expression": f"{minutes} {hours} * * *", "timezone": local.tzinfo.key, "start_at": at(due)}


def fields(id, due):
    return {"name": id, "task_type": "record", "task_input": {"id": id, "due": due}} | ATTEMPTS


def add(items):
    numbered = enumerate(items)
    while part := list(itertools.islice(numbered, 20_000)):
        service.create_schedules(fields(id, due) | timing(number, due) for number, (id, due) in part)


def add_now(id):
    now = time.time()
    service.create_schedule(run_at=at(now), **fields(id, now))


def serve():
    call_command("runscheduler")


SERVICES = [serve]
