"""One `runscheduler` keeps 1,000 watchers on a 15 s interval against an endpoint that takes 200 ms.

Run `python -m tests.benchmarks.watchers [COUNT]`. DATABASE_URL chooses the server that gets the scratch database.
"""

import asyncio
import json
import os
import sys
import tempfile
import threading
import time
from collections import defaultdict
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import django
import psutil

INTERVAL, LATENCY, SECONDS = 15, 0.2, 37
ENTRIES = "".join(f"<item><guid>{n}</guid><title>Entry {n}</title></item>" for n in range(20))
FEED = f'<rss version="2.0"><channel>{ENTRIES}</channel></rss>'.encode()


class Endpoint:
    """Serves every path the same feed, in full each time, and notes when it was asked."""

    def __init__(self):
        self.asked = defaultdict(list)
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self.serve, "127.0.0.1", 0, backlog=4096))
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def serve(self, reader, writer):
        request = await reader.readuntil(b"\r\n\r\n")
        self.asked[request.split()[1]].append(time.monotonic())
        await asyncio.sleep(LATENCY)
        writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (len(FEED), FEED))
        writer.close()


def spread(values):
    values = sorted(values)
    points = {"p50": 0.5, "p99": 0.99, "max": 1}
    return {name: round(values[round(point * (len(values) - 1))], 3) for name, point in points.items()}


def measure(count, log):
    from django.contrib.auth import get_user_model
    from django.utils import timezone

    from scheduler import db, service
    from scheduler.models import Event, Run
    from tests.support.model_server import ModelServer
    from tests.support.processes import Scheduler
    from watchers.models import Watcher
    from watchers.service import create_watcher

    endpoint = Endpoint()
    with db.atomic():
        owners = [get_user_model().objects.create(username=f"owner{number}") for number in range(50)]
        for number in range(count):
            fields = {"provider": "feed", "config": {"url": f"{endpoint.url}/{number}"}}
            create_watcher(owner=owners[number % 50], name=f"Feed {number}", poll_interval_seconds=INTERVAL, **fields)
    watchers = Watcher.objects.all()
    events_before = Event.objects.count()

    with ModelServer() as model:
        ours = {"MODEL": model.setting, "POLL_SECONDS": 0.5}
        scheduler = Scheduler(log, (), {"SCHEDULER": ours}, {})  # every watcher is due at once, as after downtime
        try:
            scheduler.wait_for_output("is running")
            began = time.monotonic()
            start_at = timezone.now() + timedelta(seconds=1)
            other = service.create_schedule(
                name="Other", task_type="sample.noop", type="fixed_rate", interval_seconds=0.5, start_at=start_at
            )
            time.sleep(SECONDS)
            processes = [psutil.Process(scheduler.pid), *scheduler.descendants()]
            cpu = sum(sum(process.cpu_times()[:2]) for process in processes)
            memory = sum(process.memory_full_info().uss for process in processes)
            ended = time.monotonic()
            kept = Run.objects.filter(task_type="watcher.poll").exclude(finished_at=None).count()
            events = Event.objects.exclude(schedule=other).count() - events_before
            failing = watchers.filter(consecutive_errors__gt=0).count()
        finally:
            scheduler.stop()

    asked = list(endpoint.asked.values())
    others = list(other.runs.all())
    return {
        "database": db.connection().vendor,
        "watchers": count,
        "watchers_polled": len(asked),
        "watchers_failing": failing,
        "polls": sum(map(len, asked)),
        "first_round_seconds": round(max(times[0] for times in asked) - began, 2),
        "seconds_between_polls": spread(b - a for times in asked for a, b in pairwise(times)),
        "longest_open_gap_seconds": round(max(ended - times[-1] for times in asked), 2),
        "other_schedule_delay_seconds": spread(
            (run.started_at - run.scheduled_at).total_seconds() for run in others if run.started_at
        ),
        "other_schedule_runs_skipped": sum(run.status == "skipped" for run in others),
        "model_calls": len(model.requests),
        "poll_runs_kept": kept,
        "events_written": events,
        "cpu_cores_used": round(cpu / (ended - began), 2),
        "memory_mb": round(memory / 2**20),
    }


def main():
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from django.db import connection
    from django.test import override_settings

    if connection.vendor != "sqlite":
        connection.settings_dict["TEST"]["NAME"] = f"belfry_benchmark_{os.getpid()}"
    name = connection.settings_dict["NAME"]
    connection.creation.create_test_db(verbosity=0, autoclobber=True)
    try:
        with (
            tempfile.TemporaryDirectory() as folder,
            override_settings(SCHEDULER={"ALLOWED_PRIVATE_HOSTS": ["127.0.0.1"]}),
        ):
            print(json.dumps(measure(int(sys.argv[1]) if sys.argv[1:] else 1000, Path(folder, "log")), indent=2))
    finally:
        connection.creation.destroy_test_db(name, verbosity=0)


if __name__ == "__main__":
    main()
