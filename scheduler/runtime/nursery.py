"""The process that starts, and buries, every child.

It is forked before the scheduler has threads or connections, which would make forking unsafe. It outlives a killed
scheduler just long enough to kill the children, and kills them too when a frozen one lets its lease run out. This
module must be importable before Django is set up.
"""

import gc
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import django
import psutil
from django.apps import apps

HAS_SESSIONS = hasattr(os, "setsid")


def lease_clock() -> float:
    """Steady, like the monotonic clock, but it goes on while the machine sleeps, as the database's does."""
    if sys.platform == "win32":
        return time.monotonic()
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Nursery:
    """The scheduler's handle on it."""

    def __init__(self, method: str, task_modules: Collection[str]) -> None:
        self.task_modules = task_modules
        self.deadline = 0.0
        self.open(method)

    def open(self, method: str) -> None:
        context: Any = multiprocessing.get_context(method)
        self.connection, theirs = context.Pipe()
        inherited = self.connection if method == "fork" else None
        self.process = context.Process(target=serve, args=(theirs, inherited, method, self.task_modules))
        gc.freeze()  # so that the collector doesn't touch, and thereby copy, memory shared with children
        self.process.start()
        theirs.close()

    def ask(self, *request: Any) -> Any:
        try:
            self.connection.send(request)
            return self.connection.recv()
        except (EOFError, OSError):
            self.close()
            self.open("spawn")
            self.connection.send(request)
            return self.connection.recv()

    def start(self, is_async: bool) -> tuple[int, socket.socket]:
        ours, theirs = socket.socketpair()
        with theirs:
            return self.ask("start", is_async, theirs), ours

    def bury(self, pid: int) -> tuple[int | None, int]:
        """Kill a child and all that it started; return its exit code, and the run that had its event loop, or 0."""
        return self.ask("bury", pid)

    def extend(self, deadline: float) -> None:
        """Let the children live until then, by the lease's clock."""
        if deadline > self.deadline:
            self.deadline = deadline
            self.ask("extend", deadline)

    def close(self) -> None:
        self.connection.close()
        self.process.join()


def serve(connection: Connection, inherited: Connection | None, method: str, task_modules: Collection[str]) -> None:
    if inherited:
        inherited.close()
    stand_apart()
    context: Any = multiprocessing.get_context(method)
    children: dict[int, Any] = {}
    deadline = None
    try:
        while True:
            if deadline and not connection.poll(max(0, deadline - lease_clock())):
                kill_families(children)
            match connection.recv():
                case ("extend", deadline):
                    connection.send(None)
                case ("start", is_async, wire):
                    unwanted = connection if method == "fork" else None
                    active = context.RawValue("q") if is_async else None  # shared memory, so it survives a crash
                    child = context.Process(target=live, args=(active, wire, unwanted, task_modules))
                    with wire:
                        child.start()
                    children[child.pid] = child, active
                    connection.send(child.pid)
                case ("bury", pid):
                    kill_families([pid])
                    connection.send(remains(*children.pop(pid)) if pid in children else (None, 0))
    except (EOFError, OSError):
        pass
    finally:
        kill_families(children)


def remains(child: Any, active: Any) -> tuple[int | None, int]:
    child.join(10)
    return child.exitcode, 0 if active is None else active.value


def stand_apart() -> None:
    """Leave the scheduler's session and ignore its signals: it decides when work stops."""
    if HAS_SESSIONS:
        os.setsid()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)


def live(active: Any, wire: socket.socket, unwanted: Connection | None, task_modules: Collection[str]) -> None:
    if unwanted:
        unwanted.close()
    stand_apart()
    threading.Thread(target=die_with_parent, daemon=True).start()
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("500")  # short of memory, Linux should pick a task, not us
    if not apps.ready:
        django.setup()
    for module in task_modules:
        import_module(module)

    from scheduler.runtime import child

    child.serve(wire, active)
    kill_families([os.getpid()])


def die_with_parent() -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    kill_families([os.getpid()])


def family(pids: Collection[int]) -> list[psutil.Process]:
    """These processes, their descendants, and orphans left in their sessions."""
    members = []
    for pid in psutil.pids() if HAS_SESSIONS else ():
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) in pids and pid not in pids:
                members.append(psutil.Process(pid))
    for pid in pids:
        with suppress(psutil.Error):
            members += [*psutil.Process(pid).children(recursive=True), psutil.Process(pid)]
    return members


def kill_families(pids: Collection[int]) -> None:
    for pid in pids if HAS_SESSIONS else ():
        if pid != os.getpid():
            with suppress(OSError):
                os.killpg(pid, signal.SIGSTOP)  # at once, so that nothing more is started while we look
    for process in family(pids):
        with suppress(psutil.Error):
            process.kill()


def default_start_method() -> str:
    return "fork" if sys.platform == "linux" else "spawn"
