"""How long an event takes from its transaction in one process to WebSocket clients of a uvicorn process."""

import json
import random
import statistics
import time
from contextlib import ExitStack

import psutil

from tests.benchmarks.history import scratch_database

EVENTS = 100


def latencies(user, sockets):
    from scheduler import db, events
    from scheduler.models import Schedule

    for _ in range(EVENTS):
        time.sleep(random.uniform(0, 0.08))  # so that events don't fall into step with the polling
        started = time.perf_counter()
        with db.atomic():
            events.record(Schedule(owner=user), "benchmark")
        for socket in sockets:
            while json.loads(socket.recv(60))["type"] != "benchmark":
                pass
            yield (time.perf_counter() - started) * 1000


def idle_cpu_percent():
    (server,) = psutil.Process().children()
    return server.cpu_percent(3)


def main():
    report = {}
    with scratch_database():
        from django.contrib.auth.models import User

        from tests.support.site import serve_site

        user = User.objects.create_user("listener")
        with serve_site() as site:
            for clients in (1, 20):
                with ExitStack() as stack:
                    sockets = [stack.enter_context(site.socket(user)) for _ in range(clients)]
                    cuts = statistics.quantiles(latencies(user, sockets), n=20)
                    report[f"{clients} sockets"] = {
                        "median_ms": round(cuts[9]),
                        "p95_ms": round(cuts[18]),
                        "idle_cpu_percent": idle_cpu_percent(),
                    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
