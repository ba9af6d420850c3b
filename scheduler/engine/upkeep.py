"""Housekeeping that any scheduler may do, each job one pass that is safe to repeat."""

import time
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, Q

from scheduler import db, event_stream
from scheduler.choices import Ending, RunStatus, ScheduleStatus, Stop
from scheduler.conf import config
from scheduler.engine import recording, settling
from scheduler.engine.work import Outcome
from scheduler.models import Attempt, Event, EventBatch, Run, Schedule, Worker
from scheduler.models.event import BATCH_SPAN
from scheduler.signals import pruning

BATCH = 1000


def recover(now: datetime) -> int:
    """End the attempts of schedulers whose lease has run out; return how many."""
    running = Run.objects.unfinished(RunStatus.RUNNING)
    # In this order: a worker registers before it claims, so one seen here and not alive below is dead.
    workers = set(running.values_list("worker", flat=True).distinct())
    dead = workers and workers - set(Worker.objects.alive().values_list("name", flat=True))
    if not dead:
        return 0
    with db.atomic():
        runs = list(running.filter(worker__in=dead).select_for_update(skip_locked=True)[:BATCH])
        lost = Outcome(Ending.LOST, None, time.time(), error="Its scheduler died or lost touch with the database.")
        recording.end_attempts([(run, lost) for run in runs], now)
        db.wake_schedulers("runs")
    return len(runs)


def expire_held(now: datetime) -> None:
    expired = Run.objects.unfinished(RunStatus.HELD).filter(
        ready_at__lte=now - timedelta(seconds=config().HELD_SECONDS)
    )
    if ids := list(expired.values_list("pk", flat=True)[:BATCH]):
        with db.atomic():
            settling.stop_runs(expired.filter(pk__in=ids), Stop.ASK, "Nobody approved it in time.", now)


def tidy(now: datetime) -> None:
    """All the housekeeping at once, for a scheduler that won't stay to do it."""
    expire_held(now)
    event_stream.number_committed()
    while prune(now):
        pass


def prune(now: datetime) -> bool:
    """Delete one batch of expired history; say whether there may be more."""
    Worker.objects.exclude(pk__in=list(Worker.objects.alive().values_list("pk", flat=True))).filter(
        lease_expires_at__lt=now - timedelta(hours=1)
    ).delete()
    if (days := config().RETENTION_DAYS) is None:
        return False
    before = now - timedelta(days=days)
    if prune_runs(before) | prune_events(before):
        return True
    buried = Schedule.objects.filter(status=ScheduleStatus.DELETED, updated_at__lt=before)
    ids = list(buried.exclude(Exists(Run.objects.filter(schedule=OuterRef("pk")))).values_list("pk", flat=True)[:BATCH])
    Schedule.objects.filter(pk__in=ids).delete()
    pruning.send_robust(Run, before=before)
    return len(ids) == BATCH


def prune_runs(before: datetime) -> bool:
    expired = Run.objects.filter(finished_at__lt=before)
    if not (ids := list(expired.order_by("finished_at").values_list("pk", flat=True)[:BATCH])):
        return False
    with db.atomic():
        ids = list(expired.filter(pk__in=ids).select_for_update(skip_locked=True).values_list("pk", flat=True))
        Attempt.objects.filter(run_id__in=ids).delete()
        Run.objects.filter(pk__in=ids).delete()
    return len(ids) == BATCH


def prune_events(before: datetime) -> bool:
    """Oldest position first and never the newest, so a cursor that still exists has lost nothing after it."""
    oldest = list(EventBatch.objects.filter(position__isnull=False).order_by("position")[:201])
    doomed, size = [], 0
    for batch in oldest[:-1]:
        if batch.created_at >= before or size >= 5 * BATCH:
            break
        doomed.append(batch.pk)
        size += batch.size
    if doomed:
        with db.atomic():
            Event.objects.filter(in_batches(doomed)).delete()
            EventBatch.objects.filter(pk__in=doomed).delete()
    return bool(doomed)


def in_batches(ids: list[int]) -> Q:
    return Q(*[Q(pk__range=(pk * BATCH_SPAN, (pk + 1) * BATCH_SPAN - 1)) for pk in ids], _connector=Q.OR)
