"""What really ran, by the tasks' own account, and ways to wait for runs and processes."""

from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.waiting import wait_until


class Mark(NamedTuple):
    what: str
    run_id: int
    attempt: int
    pid: int
    at: float


class Trail:
    """The file that the sample tasks append to, and the file whose appearance lets the gated ones end."""

    def __init__(self, directory: Path):
        self.log, self.gate = directory / "trail", directory / "gate"
        self.log.touch()
        self.input = {"log": str(self.log)}
        self.gated = self.input | {"until_file": str(self.gate)}

    def open_gate(self):
        self.gate.touch()

    def marks(self, what, run=None):
        lines = [line.split() for line in self.log.read_text().split("\n")[:-1]]
        marks = [Mark(what, *map(int, words[1:4]), float(words[4])) for words in lines if words[0] == what]
        return [mark for mark in marks if run is None or mark.run_id == run.pk]

    def started(self, run=None, times=1):
        """Wait for that many starts, and return the last of them."""
        return wait_until(lambda: self.marks("start", run)[times - 1 :])[0]


def reaches(run, status):
    def has_arrived():
        run.refresh_from_db()
        return run.status == status or run.finished_at

    wait_until(has_arrived, message=lambda: f"{run} is still {run.status}: {run.error} {run.reason}")
    assert run.status == status, f"{run} is {run.status}: {run.error} {run.reason}"
    return run


def endings(run):
    return [attempt.ending for attempt in run.attempts.all()]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_for_deaths(pids):
    wait_until(lambda: not any(map(is_alive, pids)), message=lambda: f"alive: {[*filter(is_alive, pids)]}")
