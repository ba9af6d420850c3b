"""Shared by every adapter. An adapter is one module in this package that defines:

setup()      create the product's tables in the empty database at DSN
add(items)   store one schedule per (id, due epoch); each firing calls record(id, due)
SERVICES     functions that block; the runner starts one process for each
RESOLUTION   optional: due times are rounded up to a multiple of this many seconds
add_now(id)  optional: for products that cannot store a schedule that is already due
"""

import os
import time
from datetime import UTC, datetime

DAY = 86400
DSN = os.environ["BENCH_DSN"]
SQLITE = os.environ["BENCH_OUT"] + ".sqlite3" if os.environ.get("BENCH_OPT_store") == "sqlite" else None  # noqa: SIM112
SQLALCHEMY_URL = f"sqlite:///{SQLITE}" if SQLITE else "postgresql+psycopg://" + DSN.partition("://")[2]


def record(id, due):
    """The whole task body."""
    line = f"{id} {due} {time.time()}\n"
    fd = os.open(os.environ["BENCH_OUT"], os.O_WRONLY | os.O_APPEND)
    os.write(fd, line.encode())
    os.close(fd)


def at(epoch):
    return datetime.fromtimestamp(epoch, UTC)


def option(name, default):
    """A setting that `run.py --set name=value` can override."""
    return type(default)(os.environ.get(f"BENCH_OPT_{name}", default))


def configure_django(apps, **extra):
    import django
    from django.conf import settings
    from psycopg.conninfo import conninfo_to_dict

    params = conninfo_to_dict(DSN)
    database = {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": params["dbname"],
        "CONN_MAX_AGE": None,
        **{key.upper(): params.get(key, "") for key in ("host", "port", "user", "password")},
    }
    if SQLITE:
        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": SQLITE}
    settings.configure(
        SECRET_KEY="benchmark", TIME_ZONE="UTC", INSTALLED_APPS=apps, DATABASES={"default": database}, **extra
    )
    django.setup()
