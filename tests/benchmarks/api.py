"""How long the REST API takes over 100,000 schedules, 1,000,000 runs and as many events, on PostgreSQL."""

import json
import statistics
import sys
import time

from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from tests.benchmarks.history import fill, scratch_database

PATHS = """
    schedules/ schedules/?page_size=200 schedules/?status=paused schedules/?status=failed schedules/?owner=me
    schedules/?search=99999 schedules/?search=nothing schedules/?tag=team-3 schedules/?tag=none schedules/?key=report:2
    schedules/?task_type=none schedules/{schedule}/ schedules/{schedule}/next-runs/ schedules/{schedule}/runs/
    schedules/{schedule}/runs/?status=failed schedules/{schedule}/events/
    runs/ runs/?page_size=200 runs/?status=failed runs/?status=succeeded runs/?status=queued,running runs/?status=held
    runs/?status=missed runs/?owner=me runs/?schedule={schedule} runs/?task_type=sample.echo runs/?task_type=none
    runs/?status=failed&error=nothing runs/?finished_before={early} runs/?scheduled_before={early}
    runs/?finished_after={late} runs/{run}/ runs/{run}/attempts/ runs/{run}/children/ runs/retry-all/?status=failed
    events/ events/?type=run.failed events/?type=schedule.deleted events/?schedule={schedule} events/?run={run}
    events/?created_after={late} events/{event}/ events/stream/?after={event} holds/ credentials/ task-types/
""".split()  # noqa: SIM905


def measure(client, path):
    times = []
    for _ in range(3):
        with CaptureQueriesContext(connection) as queries:
            started = time.perf_counter()
            response = client.get(path)
            times.append((time.perf_counter() - started) * 1000)
        assert response.status_code == 200, (path, response.content)
    return {"ms": round(statistics.median(times)), "queries": len(queries)}, response.json().get("next")


def measure_all(user):
    from scheduler.models import Event, Run

    client = Client(SERVER_NAME="localhost")
    client.force_login(user)
    busy = Run.objects.visible_to(user).filter(schedule_id=7).order_by("-scheduled_at").first()
    run = busy or Run.objects.visible_to(user).order_by("id").first()
    early, late = (f"{Run.objects.order_by(order)[100].scheduled_at:%FT%TZ}" for order in ("id", "-id"))
    event = Event.objects.filter(schedule=run.schedule_id).order_by("id").first()
    names = {"schedule": run.schedule_id, "run": run.pk, "event": event.pk, "early": early, "late": late}
    results = {}
    for path in PATHS:
        results[path], following = measure(client, "/api/" + path.format(**names))
        if following and "?" not in path:
            results[f"{path} (next page)"], _ = measure(client, following)
    return results


def main():
    with scratch_database():
        results = {role: measure_all(user) for role, user in fill().items()}
    report = {
        role: {
            "requests": len(paths),
            "median_ms": statistics.median(result["ms"] for result in paths.values()),
            "most_queries": max(result["queries"] for result in paths.values()),
            "slowest_ms": dict(sorted(((path, r["ms"]) for path, r in paths.items()), key=lambda item: -item[1])[:5]),
        }
        for role, paths in results.items()
    }
    print(json.dumps(results if "--all" in sys.argv else report, indent=2))


if __name__ == "__main__":
    main()
