"""How long each action of the cron tool takes for a user with 10 jobs, and with 1,000."""

import json
import statistics
import time

from django.contrib.auth import get_user_model
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.benchmarks.history import scratch_database

REPEATS = 25


def measure(count):
    from scheduler import service
    from scheduler.agent import cron_tool

    user = get_user_model().objects.create(username=f"owner{count}")
    job = {"task_type": "reminder.show", "task_input": {"message": "Stand up."}, "timezone": "Europe/Rome"}
    others = [job | {"name": f"Job {n}", "expression": f"{n % 60} {n % 24} * * 1-5"} for n in range(count - 1)]
    service.create_schedules(others, actor=user)
    samples = {}

    def call(action, **fields):
        with CaptureQueriesContext(connection) as queries:
            started, cpu = time.perf_counter(), time.process_time()
            answer = cron_tool({"action": action, **fields}, actor=user)
            sample = time.perf_counter() - started, time.process_time() - cpu
        assert answer["status"] == "ok", answer
        samples.setdefault(action, []).append((sample[0] * 1000, sample[1] * 1000, len(queries)))
        connection.queries_log.clear()
        return answer

    for _ in range(REPEATS):
        job_id = call("add", at="tomorrow 09:00", text="Call the bank.")["job"]["id"]
        for action in ("status", "list", "wake"):
            call(action)
        call("update", id=job_id, cron="0 9 * * 1")
        for action in ("get", "run", "runs", "remove"):
            call(action, id=job_id)
    return {
        action: {
            name: round(statistics.median(values), 2)
            for name, values in zip(("ms", "cpu_ms", "queries"), zip(*rows, strict=True), strict=True)
        }
        for action, rows in samples.items()
    }


def main():
    with scratch_database():
        print(json.dumps({"database": connection.vendor} | {f"{n} jobs": measure(n) for n in (10, 1000)}, indent=2))


if __name__ == "__main__":
    main()
