"""How soon reminders that are due together are in their inboxes, and deliveries at an endpoint that takes 200 ms.

    python -m tests.benchmarks.reminders [--reminders 5000] [--deliveries 1000]

It runs one `runscheduler` with default settings, on a scratch database of the server that DATABASE_URL names.
Times run from the due moment until the last receipt can be read from the database.
"""

import argparse
import asyncio
import json
import tempfile
import threading
import time
from datetime import timedelta
from pathlib import Path

import psutil
from django.db import connection
from django.test import override_settings
from django.utils import timezone

from tests.benchmarks.history import scratch_database

ENDPOINT_SECONDS = 0.2
REMINDERS_PER_OWNER = 5


class SlowEndpoint:
    """On an event loop, since a thread for each request would take the CPU from what is measured."""

    def __init__(self):
        self.requests = 0
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self.serve, "127.0.0.1", 0, backlog=2048))
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def serve(self, reader, writer):
        try:
            while head := await reader.readuntil(b"\r\n\r\n"):
                await reader.readexactly(int(head.lower().partition(b"content-length:")[2].split()[0]))
                self.requests += 1
                await asyncio.sleep(ENDPOINT_SECONDS)
                writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()


def cpu_seconds(scheduler):
    return sum(sum(each.cpu_times()[:2]) for each in [psutil.Process(scheduler.pid), *scheduler.descendants()])


def measure(count, channel, endpoint, log):
    from django.contrib.auth.models import User

    from reminders import service
    from reminders.models import Delivery
    from tests.support.processes import Scheduler

    owners = User.objects.bulk_create(User(username=f"{channel}{n}") for n in range(-(-count // REMINDERS_PER_OWNER)))
    for owner in owners if channel == "webhook" else ():
        service.connect_channel(owner, channel, url=endpoint.url)
    scheduler = Scheduler(log, [], {"SCHEDULER": {"POLL_SECONDS": 0.5}}, {})
    try:
        scheduler.wait_for_output("is running")
        due = timezone.now() + timedelta(seconds=2 + count / 700)
        fields = {"fire_at": due, "channels": ["webhook"] if channel == "webhook" else []}
        service.create_reminders(
            {"owner": owners[n % len(owners)], "message": f"Reminder {n}", **fields} for n in range(count)
        )
        assert timezone.now() < due, "The machine is too busy: the reminders were due before they were all saved."
        time.sleep((due - timezone.now()).total_seconds())
        cpu_before, delivered = cpu_seconds(scheduler), Delivery.objects.filter(channel=channel, status="delivered")
        while (arrived := delivered.count()) < count:
            assert timezone.now() - due < timedelta(minutes=5), scheduler.output[-3000:]
            time.sleep(0.05)
        seconds, cpu = (timezone.now() - due).total_seconds(), cpu_seconds(scheduler) - cpu_before
        return {"delivered": arrived, "seconds": round(seconds, 2), "scheduler_cpu_seconds": round(cpu, 2)}
    finally:
        scheduler.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reminders", type=int, default=5000)
    parser.add_argument("--deliveries", type=int, default=1000)
    options, endpoint = parser.parse_args(), SlowEndpoint()
    allowed = override_settings(SCHEDULER={"ALLOWED_PRIVATE_HOSTS": ["127.0.0.1"]})
    with scratch_database(), allowed, tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "scheduler.log")
        results = {
            "database": connection.vendor,
            "inbox": measure(options.reminders, "in_app", endpoint, log),
            "webhook": measure(options.deliveries, "webhook", endpoint, log) | {"requests": endpoint.requests},
        }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
