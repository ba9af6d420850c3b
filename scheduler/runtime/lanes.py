"""Groups of child processes. Work in one lane never waits for work in another."""

import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass

from scheduler.choices import Ending
from scheduler.engine.work import Outcome
from scheduler.runtime.claim import Claim
from scheduler.runtime.nursery import Nursery
from scheduler.runtime.processes import LoopProcess, PlainProcess, Process

# How many runs may have been executed and not yet recorded, which is the most that a crash can repeat.
UNRECORDED = 48
QUICK = 0.01  # a task type that usually ends this soon is claimed ahead, and sent several at a time
AHEAD_SECONDS = 0.2
AHEAD_RUNS = 1000
CHUNK_SECONDS = 0.004
STALE_SECONDS = 1
IDLE_SECONDS = 60
RESTART_SECONDS = 1


@dataclass
class Room:
    """What a lane can still take."""

    slots: int
    unhurried_slots: int = 0  # those not taken by slow work
    ahead_seconds: float = 0
    pace: dict[str, float] | None = None

    def cost(self, task_type: str) -> float | None:
        pace = (self.pace or {}).get(task_type, QUICK)
        return max(pace, AHEAD_SECONDS / AHEAD_RUNS) if pace < QUICK else None

    def size(self, task_types: list[str]) -> int:
        """How many runs of these types are worth looking at."""
        costs = [cost for name in task_types if (cost := self.cost(name))]
        ahead = self.unhurried_slots > 0 and costs and self.ahead_seconds > AHEAD_SECONDS / 3
        return max(self.slots, 0) + (int(self.ahead_seconds / min(costs)) if ahead else 0)

    def take(self, task_type: str, last_attempt: bool) -> bool:
        cost = self.cost(task_type)
        # A crash uses up the attempts of runs claimed ahead, so a last attempt waits for a slot.
        if self.slots <= 0 and (last_attempt or not cost or self.unhurried_slots <= 0 or self.ahead_seconds < cost):
            return False
        self.slots -= 1
        self.ahead_seconds -= cost or 0
        self.unhurried_slots -= not cost
        return True


class Lane:
    kind: type[Process]

    def __init__(self, nursery: Nursery, concurrency: int, on_start: Callable[[Process], None]) -> None:
        self.nursery, self.concurrency, self.on_start = nursery, concurrency, on_start
        self.pending: deque[Claim] = deque()
        self.processes: list[Process] = []
        self.ended: list[Claim] = []
        self.unrecorded = 0
        self.restart_at = 0.0

    def room(self) -> Room:
        raise NotImplementedError

    def dispatch(self, now: float) -> None:
        raise NotImplementedError

    def start_process(self, now: float) -> None:
        if now >= self.restart_at:
            self.processes.append(self.kind(self.nursery, self.end, self.take_back))
            self.on_start(self.processes[-1])

    def end(self, claim: Claim, outcome: Outcome) -> None:
        claim.outcome = outcome
        self.ended.append(claim)
        self.unrecorded += 1

    def take_back(self, claims: list[Claim]) -> None:
        for claim in reversed(claims):
            if claim.verdict:
                self.end(claim, claim.cut_short(Ending.UNSTARTED))
            else:
                self.pending.appendleft(claim)

    def hand_back(self, claimed_before: float = float("inf")) -> None:
        while self.pending and self.pending[0].claimed_at < claimed_before:
            claim = self.pending.popleft()
            self.end(claim, claim.cut_short(Ending.UNSTARTED))

    def stop(self, claim: Claim, ending: str, error: str, *, at_once: bool = False) -> None:
        for process in self.processes:
            if process.claims.get(claim.job.id) is claim:
                return process.stop(claim, ending, error, time.monotonic(), at_once=at_once)
        if claim.outcome is None:
            self.pending.remove(claim)
            self.end(claim, claim.cut_short(Ending.UNSTARTED))
        return None

    def supervise(self, now: float) -> None:
        for process in self.processes:
            if not process.dead:
                process.supervise(now)
            spare = now > process.sent_at + IDLE_SECONDS and not self.keeps_warm(process)
            if process.idle and not process.claims and (process.retiring or spare):
                process.bury()
        if all(process.booted for process in self.processes):
            self.hand_back(now - STALE_SECONDS)  # another scheduler may be free

    def keeps_warm(self, process: Process) -> bool:
        return False

    def remove_dead(self, now: float) -> list[Process]:
        if dead := [process for process in self.processes if process.dead]:
            self.processes = [process for process in self.processes if not process.dead]
            if not all(process.booted for process in dead):
                self.restart_at = now + RESTART_SECONDS
        return dead


class PlainLane(Lane):
    """Plain functions, one at a time in each process."""

    kind = PlainProcess

    def __init__(self, nursery: Nursery, concurrency: int, on_start: Callable[[Process], None]) -> None:
        super().__init__(nursery, concurrency, on_start)
        self.pace: dict[str, float] = {}

    def end(self, claim: Claim, outcome: Outcome) -> None:
        super().end(claim, outcome)
        if outcome.started:
            seconds = outcome.finished - outcome.started
            self.pace[claim.job.task_type] = 0.7 * self.pace.get(claim.job.task_type, seconds) + 0.3 * seconds

    def room(self) -> Room:
        busy = [process for process in self.processes if process.claims]
        room = Room(self.concurrency - len(busy) - len(self.pending), self.concurrency, AHEAD_SECONDS, self.pace)
        long_ago = time.monotonic() - AHEAD_SECONDS
        room.unhurried_slots -= sum(process.sent_at < long_ago for process in busy)
        for task_type, count in Counter([claim.job.task_type for claim in self.pending]).items():
            cost = room.cost(task_type)
            room.ahead_seconds -= count * (cost or 0)
            room.unhurried_slots -= 0 if cost else count
        return room

    def dispatch(self, now: float) -> None:
        window = max(UNRECORDED, 2 * self.concurrency) - self.unrecorded - sum(len(p.claims) for p in self.processes)
        for process in self.processes:
            if self.pending and window > 0 and process.idle and not process.retiring:
                chunk = self.next_chunk(min(window, UNRECORDED // 2))  # half, so one executes while one is recorded
                process.send(chunk, now)
                window -= len(chunk)
        booting = sum(not process.booted for process in self.processes)
        wanted = min(len(self.pending), window) - booting if self.processes else 1
        if wanted > 0 and len(self.processes) < self.concurrency:
            self.start_process(now)

    def next_chunk(self, limit: int) -> list[Claim]:
        chunk: list[Claim] = []
        seconds = 0.0
        while self.pending and len(chunk) < limit:
            seconds += self.pace.get(self.pending[0].job.task_type, QUICK)
            if chunk and seconds > CHUNK_SECONDS:
                break
            chunk.append(self.pending.popleft())
        return chunk

    def keeps_warm(self, process: Process) -> bool:
        return process is self.processes[0]


class LoopLane(Lane):
    """Async functions, on one event loop."""

    kind = LoopProcess

    def room(self) -> Room:
        running = sum(len(process.claims) for process in self.processes)
        return Room(self.concurrency - running - len(self.pending) - self.unrecorded)

    def dispatch(self, now: float) -> None:
        if not self.pending:
            return
        process = next((process for process in self.processes if not process.retiring), None)
        if process is None:
            self.start_process(now)
        elif process.idle:
            process.send(list(self.pending), now)
            self.pending.clear()
