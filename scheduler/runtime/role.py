"""A thread with a database connection of its own, which outlives the database's restarts."""

import logging
import threading
import time
from contextlib import suppress
from typing import Any

from django.db import Error, connections

from scheduler import db
from scheduler.conf import config
from scheduler.engine.journal import first_line

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1.0
COMPLAIN_EVERY = 30

logger = logging.getLogger("scheduler")


class Role(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name=type(self).__name__.lower(), daemon=True)
        self.stopping = threading.Event()
        self.turned_at = time.monotonic()
        self.complained_at = self.cut_off_at = float("-inf")
        self.is_direct = False  # to PostgreSQL, with no pooler between

    def turn(self) -> None:
        """Do one round of work, waiting first if there is none."""
        raise NotImplementedError

    def on_connect(self, connection: Any) -> None:
        pass

    def on_stop(self) -> None:
        pass

    def stop(self) -> None:
        self.stopping.set()

    def run(self) -> None:
        connection, pause = db.connection(), FIRST_PAUSE
        adapt(connection)
        prepared = None
        while not self.stopping.is_set():
            try:
                if connection.connection is None or connection.connection is not prepared:
                    connection.ensure_connection()
                    self.is_direct = prepare(connection)
                    self.on_connect(connection)
                    prepared = connection.connection
                self.turn()
                self.turned_at, pause = time.monotonic(), FIRST_PAUSE
            except Exception as error:
                if connection.connection is None or connection.connection is not prepared:
                    self.cut_off_at = time.monotonic()
                self.complain(error)
                with suppress(Error):
                    connections.close_all()
                self.stopping.wait(pause)
                pause = min(2 * pause, LONGEST_PAUSE)
        with suppress(Error):
            self.on_stop()
        connections.close_all()

    def complain(self, error: Exception) -> None:
        if time.monotonic() > self.complained_at + COMPLAIN_EVERY:
            self.complained_at = time.monotonic()
            trace = None if isinstance(error, Error) else error
            logger.warning("The %s thread will try again after: %s", self.name, first_line(str(error)), exc_info=trace)


def adapt(connection: Any) -> None:
    connection.make_debug_cursor = connection.make_cursor  # DEBUG would keep every statement
    if connection.vendor == "postgresql":
        # Notice a dead server in seconds, and keep our session's settings out of the host's pool.
        options = {"connect_timeout": 10, "tcp_user_timeout": 15_000, "keepalives_idle": 10}
        options |= {name: value for name, value in connection.settings_dict["OPTIONS"].items() if name != "pool"}
        connection.settings_dict = connection.settings_dict | {"OPTIONS": options}


def prepare(connection: Any) -> bool:
    """Never wait long for someone else's lock, and never hold ours long while frozen."""
    frozen_seconds = int(max(10, config().LEASE_SECONDS))
    with connection.cursor() as cursor:
        if connection.vendor == "mysql":
            cursor.execute("SET SESSION innodb_lock_wait_timeout = 1")
            if connection.mysql_is_mariadb:
                cursor.execute(f"SET SESSION idle_transaction_timeout = {frozen_seconds}")
        if connection.vendor != "postgresql":
            return False
        settings = [
            "lock_timeout = '500ms'",
            f"idle_in_transaction_session_timeout = '{frozen_seconds}s'",
            "enable_seqscan = off",  # a burst outruns the planner's statistics, and every statement has its index
            "jit = off",
        ]
        cursor.execute("SELECT pg_backend_pid()")
        is_direct = cursor.fetchone()[0] == connection.connection.info.backend_pid
        if is_direct:
            cursor.execute("; ".join(f"SET {setting}" for setting in settings))
        connection.preparing_cursor = None
        if is_direct and hasattr(connection.Database, "ClientCursor"):  # psycopg 3
            connection.preparing_cursor, connection.connection.prepare_threshold = connection.Database.Cursor, 5
        connection.transaction_prelude = (
            None if is_direct else "; ".join(f"SET LOCAL {setting}" for setting in settings)
        )
        return is_direct
