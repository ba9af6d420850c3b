"""How long an event takes from its transaction in one process to WebSocket clients of a uvicorn process."""

import json
import random
import statistics
import time
from contextlib import ExitStack

import psutil

from tests.benchmarks.history import scratch_database

EVENTS = 60


def latencies(users, sockets):
    """Each user gets an event at the same moment."""
    from scheduler import db, events
    from scheduler.models import Schedule

    for _ in range(EVENTS):
        time.sleep(random.uniform(0, 0.08))  # so that events don't fall into step with the polling
        started = time.perf_counter()
        with db.atomic():
            events.emit([events.about(Schedule(owner=user), "benchmark") for user in users])
        for socket in sockets:
            while json.loads(socket.recv(60))["type"] != "benchmark":
                pass
            yield (time.perf_counter() - started) * 1000


def measure(users, sockets):
    (server,) = psutil.Process().children()
    before = sum(server.cpu_times()[:2])
    cuts = statistics.quantiles(latencies(users, sockets), n=20)
    return {
        "median_ms": round(cuts[9]),
        "p95_ms": round(cuts[18]),
        "server_cpu_ms_per_round": round((sum(server.cpu_times()[:2]) - before) * 1000 / EVENTS, 1),
        "idle_cpu_percent": server.cpu_percent(3),
    }


def main():
    report = {}
    with scratch_database():
        from django.contrib.auth.models import User

        from tests.support.site import serve_site

        users = [User.objects.create_user(f"listener{number}") for number in range(20)]
        with serve_site() as site:
            for clients in (1, 20):
                with ExitStack() as stack:
                    sockets = [stack.enter_context(site.socket(user)) for user in users[:clients]]
                    report[f"{clients} sockets"] = measure(users[:clients], sockets)
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
