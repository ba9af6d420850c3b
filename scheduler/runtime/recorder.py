"""The thread that stores outcomes, as many to a transaction as have piled up."""

import queue
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from django.db import InterfaceError, OperationalError
from django.utils import timezone

from scheduler.choices import Ending
from scheduler.engine import recording
from scheduler.engine.work import Outcome
from scheduler.runtime.claim import Claim
from scheduler.runtime.pool import Pool
from scheduler.runtime.role import Role, logger

BATCH = 500
LOCKED_PAUSE = 0.05
IDLE_PAUSE = 2


class Recorder(Role):
    def __init__(self, pool: Pool, on_recorded: Callable[[], None]) -> None:
        super().__init__()
        self.pool, self.on_recorded = pool, on_recorded
        self.inbox: queue.SimpleQueue[Sequence[Claim]] = queue.SimpleQueue()
        self.fresh: list[Claim] = []
        self.locked_out: list[Claim] = []

    def stop(self) -> None:
        super().stop()
        self.inbox.put([])

    def turn(self) -> None:
        with suppress(queue.Empty):
            if not self.fresh:
                self.fresh += self.inbox.get(timeout=LOCKED_PAUSE if self.locked_out else IDLE_PAUSE)
            while not self.inbox.empty():
                self.fresh += self.inbox.get()
        fresh = self.fresh[:BATCH]
        if not (claims := self.locked_out + fresh):
            return
        by_worker = defaultdict(list)
        for claim in claims:
            by_worker[claim.worker].append(claim)
        waiting = {run_id for worker, theirs in by_worker.items() for run_id in self.record(worker, theirs)}
        del self.fresh[:BATCH]
        self.locked_out = [claim for claim in claims if claim.job.id in waiting]
        self.pool.release(fresh, [claim for claim in claims if claim.job.id not in waiting])
        self.on_recorded()

    def record(self, worker: str, claims: list[Claim]) -> list[int]:
        """Returns the ids of the runs to offer again. An outcome that can't be stored costs only its own run."""
        try:
            ended = [(claim.job, claim.outcome) for claim in claims if claim.outcome]
            # The quick way would wait for the same locked row at every turn.
            record = recording.record_with_consequences if self.locked_out else recording.record
            return [job.id for job, _ in record(worker, ended, timezone.now())]
        except (OperationalError, InterfaceError):
            raise
        except Exception as error:
            if len(claims) > 1:
                return [run_id for claim in claims for run_id in self.record(worker, [claim])]
            logger.exception("The outcome of run %s can't be stored", claims[0].job.id)
            cause = f"Its outcome could not be stored: {type(error).__name__}."
            claims[0].outcome = Outcome(Ending.PERMANENT, None, time.time(), error=cause)
            return [claims[0].job.id]
