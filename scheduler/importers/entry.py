"""One job, task or event of a source, and what became of it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from django.core.exceptions import ValidationError

from scheduler.choices import ConcurrencyPolicy

# Neither cron nor beat retries, or looks at whether the last run has ended.
FIRE_AND_FORGET = {"max_attempts": 1, "concurrency_policy": ConcurrencyPolicy.ALLOW_OVERLAP, "quiet": True}


class Outcome(StrEnum):
    OVER = "over"
    UNCHANGED = "unchanged"
    UPDATED = "updated"
    CREATED = "created"
    REFUSED = "refused"


class UnreadableSource(Exception):
    """Nothing can be imported from it."""


class Refused(Exception):
    """The entry's meaning cannot be kept."""


class Over(Exception):
    """The entry will never run again, so there is nothing to import."""


@dataclass
class Entry:
    label: str  # how the user finds it in the source
    identity: tuple[Any, ...]  # the same on every import
    fields: dict[str, Any] = field(default_factory=dict)  # kept in step with the source
    initial: dict[str, Any] = field(default_factory=dict)  # set by the first import, and then the operator's
    notes: list[str] = field(default_factory=list)  # how it will differ
    to_list: tuple[str, str] | None = None  # a setting, and the item that it lacks
    outcome: Outcome | None = None
    summary: str = ""

    @contextmanager
    def reading(self) -> Iterator["Entry"]:
        """Record why the entry can't be imported, rather than stop the others."""
        try:
            yield self
        except Over as reason:
            self.outcome, self.summary, self.notes = Outcome.OVER, str(reason), []
        except Refused as reason:
            self.outcome, self.summary = Outcome.REFUSED, str(reason)
        except ValidationError as error:
            causes = [f"{name}: {' '.join(messages)}" for name, messages in error.message_dict.items()]
            self.outcome, self.summary = Outcome.REFUSED, " ".join(causes)


def digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
