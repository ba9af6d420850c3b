"""Why a run has not finished, worked out from how things stand now."""

from collections.abc import Iterator
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone
from django.utils.html import format_html

from scheduler.choices import RunStatus
from scheduler.conf import config
from scheduler.models import Hold, Run, Worker
from scheduler.registry import task_types
from scheduler.templatetags.belfry import link, moment


def explain(run: Run) -> list[str]:
    reasons = [run.reason] if run.reason else []
    if run.status == RunStatus.QUEUED:
        reasons += list(obstacles(run)) or ["It is ready, and starts as soon as a scheduler has a free slot."]
    elif run.status == RunStatus.HELD:
        expiry = run.ready_at + timedelta(seconds=config().HELD_SECONDS)
        reasons.append(format_html("Unless it is approved, it expires {}.", moment(expiry)))
    elif run.status == RunStatus.RUNNING and run.stop:
        reasons.append("It has been told to stop, and has yet to do so.")
    return reasons


def obstacles(run: Run) -> Iterator[str]:
    for hold in Hold.objects.filter(Q(queue=run.queue) | Q(task_type=run.task_type)):
        yield f"The {hold} is on hold, until an administrator releases it."
    if run.ready_at > timezone.now():
        yield format_html("It may start {}.", moment(run.ready_at))
    if run.in_order:
        ahead = Q(status__in=[RunStatus.RUNNING, RunStatus.WAITING]) | Q(status=RunStatus.QUEUED, pk__lt=run.pk)
        if earlier := Run.objects.unfinished().filter(ahead, schedule=run.schedule_id).order_by("pk").first():
            yield format_html(
                "It is in line behind {}, which is {}.", link(earlier, f"run {earlier.pk}"), earlier.status
            )
    limit = task_types[run.task_type].max_concurrency if run.task_type in task_types else None
    if limit and Run.objects.unfinished(RunStatus.RUNNING).filter(task_type=run.task_type).count() >= limit:
        yield f"{run.task_type} is at its limit of {limit} running at once."

    workers = list(Worker.objects.schedulers().only("queues", "task_types"))
    routed = run.queue in config().CELERY_QUEUES
    serving = [worker for worker in workers if routed or not worker.queues or run.queue in worker.queues]
    if routed:
        yield f"The queue {run.queue} is routed to Celery, so it starts when a Celery worker is free."
    if not workers:
        yield "No scheduler is running."
    elif not serving:
        yield f"No running scheduler serves the queue {run.queue}."
    if not (any(run.task_type in worker.task_types for worker in serving) if serving else run.task_type in task_types):
        yield f"The task type {run.task_type} is unknown here. The run waits for a release that knows it."
