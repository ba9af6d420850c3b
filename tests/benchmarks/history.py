"""A scratch PostgreSQL database with a long history, for the benchmarks of the API and the admin.

with scratch_database():   # sets Django up; DATABASE_URL names the server
    people = fill()        # {"superuser": user, "administrator": ..., "viewer": ..., "ordinary": ...}
"""

import os
from contextlib import contextmanager

import django
from django.db import connection

OWNERS = 500
DAYS = 29


@contextmanager
def scratch_database():
    os.environ.setdefault("DATABASE_URL", "postgres://postgres@127.0.0.1/postgres")
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    connection.settings_dict["TEST"]["NAME"] = f"belfry_benchmark_{os.getpid()}"
    name = connection.settings_dict["NAME"]
    connection.creation.create_test_db(verbosity=0, autoclobber=True, serialize=False)
    try:
        yield
    finally:
        connection.creation.destroy_test_db(name, verbosity=0)


def make_people():
    from django.contrib.auth.models import Permission, User

    people = {
        role: User.objects.create_user(role, is_staff=True, is_superuser=role == "superuser")
        for role in ("superuser", "administrator", "viewer", "ordinary")
    }
    for role, codename in (("administrator", "administer"), ("viewer", "view_schedule")):
        people[role].user_permissions.add(
            Permission.objects.get(content_type__app_label="scheduler", codename=codename)
        )
    crowd = User.objects.bulk_create(User(username=f"user{number}") for number in range(OWNERS))
    return people, crowd[0].pk


def insert(model, source, **columns):
    """Fill a table from `source`. Columns that aren't given take the model's defaults."""
    defaults = {
        field.column: field.get_db_prep_save(field.get_default(), connection)
        for field in model._meta.concrete_fields
        if field.column not in columns and not field.primary_key and not field.null
    }
    names = ", ".join(map(connection.ops.quote_name, [*columns, *defaults]))
    values = ", ".join([*map(str, columns.values()), *["%s"] * len(defaults)])
    with connection.cursor() as cursor, without_indexes(model, cursor):
        cursor.execute(
            f"INSERT INTO {model._meta.db_table} ({names}) SELECT {values} FROM {source}", [*defaults.values()]
        )


@contextmanager
def without_indexes(model, cursor):
    """Building them afterwards is several times faster."""
    cursor.execute(
        "SELECT indexname, indexdef FROM pg_indexes"
        " WHERE tablename = %s AND indexname NOT IN (SELECT conname FROM pg_constraint)",
        [model._meta.db_table],
    )
    indexes = cursor.fetchall()
    for name, _ in indexes:
        cursor.execute(f"DROP INDEX {name}")
    yield
    for _, definition in indexes:
        cursor.execute(definition)


def fill(schedules=100_000, runs=1_000_000):
    """Every run has an event. The ordinary user's rows, and the shared ones, are few and the oldest: the worst case."""
    from scheduler.models import Attempt, Event, EventBatch, Run, Schedule
    from scheduler.models.event import BATCH_SPAN

    people, first_owner = make_people()
    with connection.cursor() as cursor:
        cursor.execute("SET synchronous_commit = off; SET maintenance_work_mem = '256MB'; SET work_mem = '64MB'")
    retries = {"max_attempts": 3, "retry_delay_seconds": 10, "timeout_seconds": 1800}
    insert(
        Schedule,
        f"generate_series(1, {schedules}) n",
        name="'Report ' || n",
        key="'report:' || n",
        key_digest="md5(n::text)",
        tags="jsonb_build_array('team-' || mod(n, 40))",
        owner_id=f"CASE WHEN n <= 3 THEN {people['ordinary'].pk} ELSE {first_owner} + mod(n, {OWNERS}) END",
        visibility="CASE WHEN n BETWEEN 4 AND 6 THEN 'workspace' WHEN mod(n, 7) < 2 THEN 'private' ELSE 'user' END",
        type="'cron'",
        syntax="'cron'",
        expression="mod(n, 60) || ' ' || mod(n / 60, 24) || ' * * *'",
        timezone="'Europe/Rome'",
        task_type="(ARRAY['sample.noop', 'sample.echo', 'sample.work'])[1 + mod(n, 3)]",
        queue="'default'",
        grace_seconds=300,
        missed_run_policy="'skip'",
        max_catch_up_runs=5,
        catch_up_window_seconds=86400,
        concurrency_policy="'skip_if_running'",
        status="CASE WHEN mod(n, 50) = 0 THEN 'paused' ELSE 'active' END",
        next_run_at="CASE WHEN mod(n, 50) > 0 THEN now() + (600 + mod(n, 86400)) * interval '1 second' END",
        last_run_at="now() - interval '1 hour'",
        run_count=runs // schedules,
        **retries,
    )
    # Schedule 7 is the busy one, with a twentieth of all runs.
    insert(
        Run,
        f"""(SELECT n, now() - ({runs} - n) * interval '{DAYS * 86400 / runs} seconds' AS at,
                CASE WHEN n > {runs} - 20 THEN 'queued' WHEN mod(n, 101) = 0 THEN 'failed'
                     WHEN mod(n, 211) = 0 THEN 'skipped' ELSE 'succeeded' END AS state,
                CASE WHEN n <= 30 THEN 1 + mod(n, 6) WHEN mod(n, 20) = 0 THEN 7
                     ELSE 7 + mod(n, {schedules - 7}) END AS of
            FROM generate_series(1, {runs}) n) r JOIN scheduler_schedule s ON s.id = of""",
        id="n",
        schedule_id="s.id",
        owner_id="s.owner_id",
        visibility="s.visibility",
        task_type="s.task_type",
        queue="s.queue",
        trigger="'schedule'",
        number=f"1 + n / {schedules}",
        status="state",
        scheduled_at="at",
        ready_at="at",
        started_at="CASE WHEN state IN ('succeeded', 'failed') THEN at + mod(n, 300) * interval '1 millisecond' END",
        finished_at="CASE WHEN state <> 'queued' THEN at + interval '1 second' END",
        attempt="CASE WHEN state IN ('succeeded', 'failed') THEN 1 ELSE 0 END",
        error="CASE WHEN state = 'failed' THEN 'RuntimeError: fault ' || mod(n, 12) ELSE '' END",
        **retries,
    )
    copied = {name: name for name in ("worker", "started_at", "finished_at", "error")}
    insert(Attempt, "scheduler_run WHERE status = 'failed'", run_id="id", number=1, ending="'failed'", **copied)
    insert(
        Event,
        "scheduler_run",
        id=f"(1 + (id - 1) / 10) * {BATCH_SPAN} + mod(id - 1, 10)",
        type="""CASE status WHEN 'succeeded' THEN 'schedule.result' WHEN 'failed' THEN 'run.failed'
            WHEN 'skipped' THEN 'schedule.skipped' ELSE 'schedule.triggered' END""",
        created_at="scheduled_at",
        run_id="id",
        **{name: name for name in ("schedule_id", "owner_id", "visibility")},
    )
    insert(EventBatch, f"generate_series(1, {runs // 10}) n", size=10, position="n", created_at="now()")
    with connection.cursor() as cursor:
        cursor.execute("SELECT setval(pg_get_serial_sequence('scheduler_run', 'id'), %s)", [runs])
        cursor.execute("RESET ALL; SET TIME ZONE 'UTC'")
        cursor.execute("VACUUM ANALYZE")
    return people
