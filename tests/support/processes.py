"""Real `manage.py` processes on the test's database."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from django.conf import settings as django_settings
from django.db import connection

from tests.support.waiting import wait_until

ROOT = Path(__file__).resolve().parents[2]
SHARED_SETTINGS = ("SCHEDULER", "REMINDERS", "WATCHERS")


def environment(settings=None, **variables):
    """Gives a process the test's database and Belfry settings, plus these."""
    shared = {name: getattr(django_settings, name) for name in SHARED_SETTINGS if hasattr(django_settings, name)}
    settings = {"DATABASES": {"default": connection.settings_dict}} | shared | (settings or {})
    settings["SCHEDULER"] = {"POLL_SECONDS": 0.05} | shared["SCHEDULER"] | settings["SCHEDULER"]
    ours = {"DJANGO_SETTINGS_MODULE": "tests.settings", "BELFRY_TEST_SETTINGS": json.dumps(settings, default=str)}
    return os.environ | ours | variables


def manage(*args, settings=None, **variables):
    command = [sys.executable, "manage.py", *args]
    return subprocess.run(command, cwd=ROOT, env=environment(settings, **variables), capture_output=True, text=True)


class Scheduler(subprocess.Popen):
    def __init__(self, log, args, settings, variables):
        self.log = log
        with log.open("w") as output:
            super().__init__(
                [sys.executable, "manage.py", "runscheduler", *args],
                cwd=ROOT,
                env=environment(settings, **variables),
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    @property
    def output(self):
        return self.log.read_text()

    def wait_for_output(self, text):
        wait_until(lambda: text in self.output or self.poll() is not None, message=lambda: self.output)
        assert text in self.output, self.output

    def descendants(self):
        return psutil.Process(self.pid).children(recursive=True)

    def freeze(self):
        self.send_signal(signal.SIGSTOP)
        wait_until(lambda: psutil.Process(self.pid).status() == psutil.STATUS_STOPPED)

    def destroy(self):
        with suppress(psutil.Error):
            for process in [psutil.Process(self.pid), *self.descendants()] if self.poll() is None else []:
                with suppress(psutil.Error):
                    process.kill()
        self.wait()

    def stop(self):
        """Drain, and return the exit code."""
        self.send_signal(signal.SIGTERM)
        return self.wait(60)


@pytest.fixture
def start_scheduler(transactional_db, tmp_path):
    """Start `runscheduler`, by default waiting until it runs. Extra keywords are environment variables."""
    started = []

    def start(*args, settings=None, wait=True, **variables):
        started.append(Scheduler(tmp_path / f"scheduler-{len(started)}.log", args, settings, variables))
        if wait:
            started[-1].wait_for_output("is running")
        return started[-1]

    yield start
    for scheduler in started:
        scheduler.destroy()
        print(scheduler.output[-5000:])
