"""The thread that finds work: it sleeps until something is due, then fires and claims."""

import select
import time
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from scheduler import db
from scheduler.conf import config
from scheduler.engine import alerts, claiming, firing, queries, settling
from scheduler.engine.queries import QueueFilter
from scheduler.registry import PLAIN_LANE, task_types
from scheduler.runtime.lanes import AHEAD_RUNS, AHEAD_SECONDS, Room
from scheduler.runtime.lease import Lease
from scheduler.runtime.pool import Pool
from scheduler.runtime.review import review
from scheduler.runtime.role import Role
from scheduler.runtime.wire import Bell

LOCKED_PAUSE = timedelta(milliseconds=50)
LONGEST_BATCH = timedelta(minutes=1)  # a longer gap in a backlog is sleep or a clock jump, and counts as lateness
SURVEY_SHARE = 0.1  # of this thread's time, at most


class Admission:
    """The pool's free room, as one transaction sees it."""

    def __init__(self, pool: Pool, worker: str, queues: QueueFilter, closed: set[str], *, limited: bool) -> None:
        self.pool, self.worker, self.queues, self.closed, self.limited = pool, worker, queues, closed, limited
        self.rooms: dict[str, Room] = {}

    def room(self, lane: str) -> Room:
        if lane not in self.rooms:
            self.rooms[lane] = self.pool.room(lane)
        return self.rooms[lane]

    def admit(self, task_type: str, queue: str, last_attempt: bool) -> bool:
        known = task_types.get(task_type)
        if not known or (known.max_concurrency and not self.limited) or not self.queues.allows(queue):
            return False
        if known.lane in self.closed or not self.room(known.lane).take(task_type, last_attempt):
            self.closed.add(known.lane)  # nothing may overtake it
            return False
        return True


class Intake(Role):
    def __init__(self, pool: Pool, lease: Lease, queues: QueueFilter, once: bool) -> None:
        super().__init__()
        self.pool, self.lease, self.queues, self.once = pool, lease, queues, once
        self.bell = Bell()
        self.on_queued = lambda: None  # runs may be ready in queues that others execute
        self.worker = ""  # the name to take on work under; empty to take on none
        self.finished = False  # for `once`
        self.next_due: datetime | None = None
        self.ready: dict[str, datetime] = {}  # when each task type's first queued run may start
        self.claim_limit = firing.BATCH
        self.survey_wanted = True
        self.poll_at = self.rest_until = self.fired_at = self.reviewed_at = 0.0
        self.backlog_since: datetime | None = None
        self.last_batch_at = timezone.now()
        self.may_fire = self.owes_alerts = self.may_have_orphans = True
        self.wants_room = self.is_paced = self.listening = False

    def ask_for_survey(self) -> None:
        self.survey_wanted = True
        self.bell.ring()

    def stop(self) -> None:
        super().stop()
        self.bell.ring()

    def on_connect(self, connection: Any) -> None:
        self.backlog_since, self.survey_wanted, self.may_have_orphans = None, True, True
        self.listening = self.is_direct and hasattr(connection.connection, "add_notify_handler")  # psycopg 3
        if self.is_direct:
            # A bitmap scan reads a queue's whole backlog, and its dead rows again at every poll.
            connection.cursor().execute("SET enable_bitmapscan = off")
        if self.listening:
            connection.connection.add_notify_handler(lambda notice: self.on_notice(notice.payload))
            connection.cursor().execute(f"LISTEN {db.WAKE_CHANNEL}")

    def on_notice(self, about: str) -> None:
        if about == "schedules":
            self.next_due = timezone.now()
        else:
            self.survey_wanted = True
            self.reviewed_at = 0 if about == "stops" else self.reviewed_at

    def is_taking_work(self) -> bool:
        return self.worker == self.lease.worker != "" and self.lease.is_valid()

    def turn(self) -> None:
        self.wait()
        clock, worker, was_idle = time.monotonic(), self.worker, not self.pool.claims
        taking_work = worker and self.is_taking_work()
        progress = self.fire(worker) if taking_work else 0  # first, because it is what has a time to keep
        watchful = self.pool.claims or self.may_have_orphans
        if clock >= self.reviewed_at + (config().POLL_SECONDS if watchful else config().LEASE_SECONDS):
            self.reviewed_at = clock
            review(self.pool, self.lease.worker)
            self.may_have_orphans = False
        if not taking_work:
            self.poll_at = clock + config().POLL_SECONDS
            return
        surveying = clock >= self.poll_at or (self.survey_wanted and clock >= self.rest_until)
        progress += (self.survey() if surveying else 0) + self.claim(worker)
        if self.once and surveying and was_idle and not (progress or self.survey_wanted or self.is_due()):
            self.finished = True
            self.pool.bell.ring()
        self.survey_wanted |= self.once and was_idle

    def wait(self) -> None:
        clock, now = time.monotonic(), timezone.now()
        timeout, self.is_paced = self.poll_at - clock, bool(self.paced_until())
        if self.is_taking_work():
            moments = [at for at in self.ready.values() if at > now or not self.wants_room]
            timeouts = [(at - now).total_seconds() for at in moments]
            if self.next_due and self.may_fire:
                timeouts.append(max((self.next_due - now).total_seconds(), self.paced_until() - clock))
            timeout = min([timeout, *timeouts, *([self.rest_until - clock] if self.survey_wanted else [])])
        connection = db.connection().connection
        readable = select.select([self.bell, *([connection] if self.listening else [])], [], [], max(0, timeout))[0]
        if self.bell in readable:
            self.bell.clear()
        if connection in readable:
            with db.connection().wrap_database_errors:
                connection.pgconn.consume_input()
            while notice := connection.pgconn.notifies():
                self.on_notice(notice.extra.decode())

    def survey(self) -> int:
        started, settled = time.monotonic(), 0
        self.survey_wanted, self.ready = False, {}
        for kind, task_type, earliest in queries.survey(db.connection(), self.queues):
            if kind == "schedules":
                self.next_due = earliest
            elif kind == "waiting":
                settled = settling.settle_waiting(timezone.now()) if earliest else 0
            elif earliest and task_type in task_types:
                self.ready[task_type] = earliest
        if self.owes_alerts and not (self.next_due and self.next_due < timezone.now() - timedelta(seconds=1)):
            alerts.report_missed()
            self.owes_alerts, settled = False, 1
        self.on_queued()
        self.survey_wanted |= bool(settled)
        self.poll_at = started + config().POLL_SECONDS
        self.rest_until = started + min((time.monotonic() - started) / SURVEY_SHARE, config().POLL_SECONDS)
        return settled

    def ready_now(self) -> list[str]:
        now = timezone.now()
        return [name for name, at in sorted(self.ready.items(), key=lambda item: item[1]) if at <= now]

    def claim(self, worker: str) -> int:
        groups, claimed = claiming.claim_groups(self.ready_now()), 0
        self.wants_room, stalled = bool(groups), True  # set first, so that room freed from now on rings the bell
        for names in groups:
            admission = Admission(self.pool, worker, self.queues, set(), limited=True)
            if limit := min(admission.room(task_types[names[0]].lane).size(names), self.claim_limit):
                held = {claim.job.id for claim in self.pool.held()}
                jobs, more = claiming.claim(admission, names, self.queues, limit, timezone.now(), held)
                self.pool.submit(jobs, admission.worker)
                claimed += len(jobs)
                # Last attempts wait for slots, so don't keep locking a whole batch to take a few.
                cut_short = more and len(jobs) < limit
                self.claim_limit = min(2 * len(jobs) + 8 if cut_short else 4 * self.claim_limit, firing.BATCH)
                stalled &= not jobs
                for name in [] if more else names:
                    del self.ready[name]
        self.wants_room &= stalled
        return claimed

    def paced_until(self) -> float:
        """A run that is claimed as it is fired saves a write, so firing waits a moment while quick runs are ahead."""
        is_full = self.backlog_since and len(self.pool.lanes[PLAIN_LANE].pending) > AHEAD_RUNS - firing.BATCH
        return self.fired_at + AHEAD_SECONDS if is_full else 0

    def is_due(self) -> bool:
        return bool(self.may_fire and self.next_due and self.next_due <= timezone.now())

    def fire(self, worker: str) -> int:
        if not self.is_due() or time.monotonic() < self.paced_until():
            return 0
        now = timezone.now()
        if now > self.last_batch_at + LONGEST_BATCH:
            self.backlog_since = None
        self.last_batch_at = now
        backlogged = {task_types[name].lane for name in self.ready_now()}
        admission = Admission(self.pool, worker, self.queues, backlogged, limited=False)
        fired = firing.fire_due(now, reached_at=self.backlog_since, claimant=admission)
        self.pool.submit(fired.jobs, admission.worker)
        self.fired_at = time.monotonic()
        if fired.left_queued:
            self.on_queued()
        self.ready |= {name: min(now, self.ready.get(name, now)) for name in fired.left_queued if name in task_types}
        self.wants_room &= not fired.left_queued
        self.owes_alerts |= fired.missed
        if fired.schedules == firing.BATCH:
            self.backlog_since = self.backlog_since or now
            return fired.schedules
        self.backlog_since, self.may_fire = None, not self.once
        self.survey_wanted |= self.owes_alerts or self.once
        self.next_due = queries.next_due(db.connection())
        if self.next_due and self.next_due <= now and not fired.schedules:
            self.next_due = now + LOCKED_PAUSE  # someone else has it
        return fired.schedules
