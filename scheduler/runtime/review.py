"""Comparing what this scheduler holds with what the database says it holds."""

import time

from django.utils import timezone

from scheduler import db, events
from scheduler.choices import Ending, RunStatus, Stop
from scheduler.engine import recording
from scheduler.engine.work import Outcome
from scheduler.events import NewEvent
from scheduler.models import Run
from scheduler.registry import task_types
from scheduler.runtime.claim import Claim
from scheduler.runtime.pool import Pool

ANNOUNCE_AFTER = 0.1


def review(pool: Pool, worker: str) -> None:
    """Call it from the thread that claims, so that nothing is claimed in between."""
    held = [claim for claim in pool.held() if claim.worker == worker]
    mine = Run.objects.unfinished(RunStatus.RUNNING).filter(worker=worker)
    stops = {(pk, attempt): stop for pk, attempt, stop in mine.values_list("pk", "attempt", "stop")}
    going = [claim for claim in held if claim.outcome is None]
    for claim in going:
        stop = stops.get(claim.job[:2], Stop.KILL)  # one that is gone, or is someone else's, must not go on
        if stop == Stop.KILL or (stop and not claim.verdict):
            pool.stop(claim, Ending.CANCELLED, at_once=stop == Stop.KILL)

    # A claim can commit just as the connection breaks, so that we never learn of it.
    if orphans := {pk for pk, _ in stops} - {claim.job.id for claim in held}:
        with db.atomic():
            runs = mine.filter(pk__in=orphans).select_for_update(skip_locked=True)
            recording.end_attempts(
                [(run, Outcome(Ending.UNSTARTED, None, time.time())) for run in runs], timezone.now()
            )
    announce(going)


def announce(claims: list[Claim]) -> None:
    """A run that ends at once reports only its end."""
    before = time.monotonic() - ANNOUNCE_AFTER
    lasting = [c for c in claims if not (c.announced or c.outcome) and (c.started_at or before) < before]
    jobs = [claim.job for claim in lasting if not task_types[claim.job.task_type].routine]
    if jobs:
        with db.atomic():
            # Locked, so that this event can't follow the one for the run's end.
            running = Run.objects.filter(pk__in=[job.id for job in jobs], status=RunStatus.RUNNING)
            ids = set(running.select_for_update(skip_locked=True).values_list("pk", flat=True))
            events.emit(
                [NewEvent("run.started", j.schedule_id, j.id, j.owner_id, j.visibility) for j in jobs if j.id in ids]
            )
    for claim in lasting:
        claim.announced = True
