"""How the scheduler tells people things. It logs, unless an app or a setting gives it a better way."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from scheduler import db
from scheduler.conf import config

logger = logging.getLogger("scheduler.notices")


@dataclass(frozen=True, kw_only=True)
class Notice:
    kind: str  # such as "schedule.result", "schedule.failed", "schedule.missed" or "schedule.confirmation"
    owner_id: Any
    title: str
    body: str
    dedupe_key: str  # the same whenever the same occurrence is reported
    schedule_id: int | None = None
    run_id: int | None = None


Notifier = Callable[[Sequence[Notice]], Any]


def log(notices: Sequence[Notice]) -> None:
    for notice in notices:
        level = logging.INFO if notice.kind == "schedule.result" else logging.WARNING
        logger.log(level, "%r: %r", notice.title, notice.body)


plugged_in: Notifier = log


def use(notifier: Notifier) -> None:
    """Send owners' notices here. It is called inside the transaction that they report on, so it must not block."""
    global plugged_in
    plugged_in = notifier


def notify(notices: Sequence[Notice]) -> bool:
    """Say whether the notifier accepted them all. Those that it didn't are logged."""
    refused: list[Notice] = []
    log([notice for notice in notices if notice.owner_id is None])
    if owned := [notice for notice in notices if notice.owner_id is not None]:
        db.contained(config().NOTIFIER or plugged_in, owned, otherwise=refused.extend)
    log(refused)
    return not refused
