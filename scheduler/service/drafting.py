"""Applying a caller's fields to a schedule in memory: defaults, validation, authorisation and its next run."""

import hashlib
import random
import zlib
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.utils import timezone

from scheduler import access, recurrence
from scheduler.actors import Actor
from scheduler.choices import MissedRunPolicy, ScheduleStatus, ScheduleType, Syntax, Visibility
from scheduler.conf import Defaults, config
from scheduler.engine.spawning import checked_input, known_task_type
from scheduler.models import Conversation, Run, Schedule
from scheduler.models.schedule import DECLARED
from scheduler.registry import task_types
from scheduler.service.fields import TYPES
from scheduler.timing import BY_EXPRESSION, BY_INTERVAL, TICK
from scheduler.validation import instant

NEEDS: dict[str, str] = {
    **dict.fromkeys(BY_EXPRESSION, "expression"),
    **dict.fromkeys(BY_INTERVAL, "interval_seconds"),
    ScheduleType.ONE_TIME: "run_at",
}
SOURCES_OF_TIMING = {"expression": "", "interval_seconds": None, "run_at": None}
WHEN = frozenset({"type", "timezone", "start_at", "end_at", "stagger_seconds", *SOURCES_OF_TIMING})
WHAT = frozenset({"task_type", "task_input", "task_metadata", "conversation_id"})
FROM_TASK = ("queue", "timeout_seconds", "max_attempts")
STORED = [
    {"owner": "owner_id", "conversation": "conversation_id"}.get(name, name) for name in TYPES if name != "enabled"
]

Changes = dict[str, tuple[Any, Any]]


def draft(fields: dict[str, Any], actor: Actor, now: datetime) -> Schedule:
    """A new schedule, not yet stored, from cleaned fields."""
    if missing := [name for name in ("name", "task_type") if not fields.get(name)]:
        raise ValidationError(dict.fromkeys(missing, "This field is required."))
    schedule = Schedule(created_at=now, updated_at=now, trusted=actor.is_trusted, managed_by=actor.app)
    owner = fields.get("owner") or actor.user
    implied = dict.fromkeys(Defaults.model_fields) | {"owner": owner, "timezone": None}
    origin = {"source": actor.source, "source_id": actor.source_id, "created_by": actor.label}
    if actor.is_trusted:
        origin = {name: fields.get(name) or value for name, value in origin.items()}
    elif not actor.is_agent and fields.get("source") != DECLARED:
        origin |= {name: fields[name] for name in ("source", "source_id") if fields.get(name)}
    apply(schedule, implied | fields | origin | {"owner": owner}, actor)
    if actor.app:
        schedule.visibility = Visibility.PRIVATE
    access.require_task(actor, schedule)
    check_task(schedule)
    check_timing(schedule, actor, now)
    if (first := first_occurrence(schedule, now)) is None and schedule.type != ScheduleType.MANUAL:
        field = "end_at" if schedule.end_at else NEEDS[schedule.type]
        raise ValidationError({field: "The schedule would never run: it has no occurrence left."})
    schedule.confirmation_reason = access.reason_to_confirm(actor, schedule, now)
    if fields.get("enabled") is False:
        schedule.status = ScheduleStatus.DISABLED
    elif schedule.confirmation_reason:
        schedule.status = ScheduleStatus.PENDING_CONFIRMATION
    else:
        schedule.next_run_at = first
    return schedule


def revise(schedule: Schedule, fields: dict[str, Any], actor: Actor, now: datetime) -> Changes:
    """Change a stored schedule in memory; return each changed field's old and new value."""
    before = {name: getattr(schedule, name) for name in [*STORED, "enabled"]}
    if not actor.is_trusted:
        fields = {name: value for name, value in fields.items() if name not in ("source", "source_id", "created_by")}
    if fields.get("task_type", schedule.task_type) != schedule.task_type:
        fields = dict.fromkeys(FROM_TASK) | fields
    if emptied := [name for name in ("name", "task_type") if name in fields and not fields[name]]:
        raise ValidationError(dict.fromkeys(emptied, "This field is required."))
    apply(schedule, fields, actor)
    if schedule.managed_by:
        schedule.visibility = Visibility.PRIVATE
    if any(before[name] != getattr(schedule, name) for name in WHAT):
        check_new_task(schedule, actor)
    enabled = before["enabled"] if fields.get("enabled") is None else fields["enabled"]
    after = {name: getattr(schedule, name) for name in STORED} | {"enabled": enabled}
    changes = {name: (old, after[name]) for name, old in before.items() if old != after[name]}

    if "enabled" in changes and not enabled:
        access.require_untainted(actor, schedule)
    if "required_permissions" in changes:
        access.require_permissions(actor, {*before["required_permissions"], *schedule.required_permissions}, schedule)
    if changes.keys() & {"requires_confirmation", "confirmation_policy"} and before["requires_confirmation"]:
        access.require_person(actor, schedule)
    if retimed := bool(changes.keys() & WHEN):
        check_timing(schedule, actor, now, is_new_time="run_at" in changes)
    reconsider_confirmation(schedule, changes, actor, now)
    ended = schedule.status == ScheduleStatus.COMPLETED or (schedule.status == ScheduleStatus.FAILED and retimed)
    live = schedule.status in access.LIVE
    if not enabled:
        schedule.status, schedule.next_run_at = ScheduleStatus.DISABLED, None
    elif "enabled" in changes or ((live or ended) and (retimed or changes.keys() & {"max_runs"})):
        keep = None if retimed else schedule.next_run_at
        activate(schedule, now, keep or (first_occurrence(schedule, now) if "run_at" in changes else None))
    elif live and bool(schedule.confirmation_reason) != (schedule.status == ScheduleStatus.PENDING_CONFIRMATION):
        activate(schedule, now)
    return changes


def reconsider_confirmation(schedule: Schedule, changes: Changes, actor: Actor, now: datetime) -> None:
    terms = changes.keys() & {"requires_confirmation", "confirmation_policy"}
    if terms or changes.keys() & (WHEN | WHAT | {"max_runs"}) or (actor.read_untrusted_text and changes):
        # An edit must not become a way around a question that is still open.
        still_open = "" if terms and not actor.is_agent else schedule.confirmation_reason
        schedule.confirmation_reason = access.reason_to_confirm(actor, schedule, now) or still_open


def activate(schedule: Schedule, now: datetime, next_run_at: datetime | None = None) -> None:
    """Set the status and next run of a schedule that nobody has stopped."""
    schedule.status, schedule.next_run_at = ScheduleStatus.ACTIVE, None
    if schedule.confirmation_reason:
        schedule.status = ScheduleStatus.PENDING_CONFIRMATION
    elif schedule.runs_left == 0:
        schedule.status = ScheduleStatus.COMPLETED
    elif schedule.type != ScheduleType.MANUAL and not awaits_its_run(schedule):
        after = max(now, schedule.last_occurrence_at or now)
        schedule.next_run_at = next_run_at or schedule.timing.next_after(after, last_run(schedule))
        if schedule.next_run_at is None:
            schedule.status = ScheduleStatus.COMPLETED


def awaits_its_run(schedule: Schedule) -> bool:
    return (
        schedule.type == ScheduleType.FIXED_DELAY
        and Run.objects.unfinished().filter(schedule=schedule, rearms=True).exists()
    )


def last_run(schedule: Schedule) -> datetime | None:
    if schedule.type == ScheduleType.FIXED_DELAY:
        ends = Run.objects.filter(schedule=schedule, rearms=True).order_by("-scheduled_at")
        return ends.values_list("finished_at", flat=True).first() or schedule.last_run_at
    return schedule.last_run_at


def first_occurrence(schedule: Schedule, now: datetime) -> datetime | None:
    if schedule.run_at is None:
        return schedule.timing.next_after(now)
    # A time just past still runs, but never as an occurrence that has already fired.
    first = schedule.timing.next_after(schedule.run_at - TICK)
    fired = schedule.last_occurrence_at
    return max(now, fired + TICK) if first and fired and first <= fired else first


def apply(schedule: Schedule, fields: dict[str, Any], actor: Actor) -> None:
    stagger_before = schedule.stagger_seconds
    if "owner" in fields:
        set_owner(schedule, fields["owner"], actor)
    if "conversation" in fields:
        set_conversation(schedule, fields["conversation"])
    if fields.get("task_type"):
        schedule.task_type = fields["task_type"]
    set_type(schedule, fields)
    for name, value in fields.items():
        if name not in ("owner", "conversation", "enabled", "type", "syntax"):
            setattr(schedule, name, default(schedule, name) if value is None else value)

    if fields.get("visibility") == Visibility.SYSTEM and not actor.is_administrator:
        access.refuse(actor, "Only administrators may use system visibility.")
    if "key" in fields:
        keeper = actor if actor.is_trusted else Actor(schedule.owner)  # not an administrator who edits it
        schedule.key_digest = key_digest(schedule.key, keeper) if schedule.key else None
    if schedule.stagger_seconds != stagger_before:
        chance = zlib.crc32(schedule.key.encode()) if schedule.key else random.getrandbits(32)
        schedule.stagger_offset = chance % (schedule.stagger_seconds or 1)
    if fields.keys() & WHEN or "syntax" in fields:
        read_times(schedule, fields)


def default(schedule: Schedule, name: str) -> Any:
    if name == "timezone":
        of_user = config().USER_TIMEZONE
        chosen = of_user(schedule.owner) if of_user and schedule.owner_id is not None else None
        return str(chosen or timezone.get_current_timezone_name())
    if name not in Defaults.__pydantic_fields__:
        return Schedule._meta.get_field(name).get_default()  # type: ignore[union-attr]
    of_task = task_types[schedule.task_type].schedule_defaults if schedule.task_type in task_types else {}
    value = of_task.get(name, getattr(config().DEFAULTS, name))
    if value is None:
        on_a_grid = schedule.type in BY_EXPRESSION or schedule.type == ScheduleType.FIXED_RATE
        value = MissedRunPolicy.SKIP if on_a_grid else MissedRunPolicy.RUN_ONCE
    return str(value) if isinstance(value, str) else value


def key_digest(key: str, actor: Actor) -> str:
    """Each user has keys of their own, apart from the host's."""
    scope = "" if actor.is_trusted else actor.user.pk
    return hashlib.sha256(f"{scope}\n{key}".encode()).hexdigest()


def set_owner(schedule: Schedule, owner: Any, actor: Actor) -> None:
    if owner is not None and not (isinstance(owner, get_user_model()) and owner.pk is not None):
        if not actor.is_active:
            access.refuse(actor, "Sign in first.")
        raise ValidationError({"owner": "Give a saved user."})
    allowed = schedule.owner_id if schedule.pk else getattr(actor.user, "pk", None)
    if getattr(owner, "pk", None) != allowed and not actor.is_trusted:
        access.refuse(actor, "You may not schedule work as someone else.")
    schedule.owner = owner


def set_conversation(schedule: Schedule, conversation: Any) -> None:
    pk = getattr(conversation, "pk", conversation)
    theirs = Conversation.objects.filter(owner_id=schedule.owner_id)
    if pk is not None and not (str(pk).isdecimal() and theirs.filter(pk=pk).exists()):
        raise ValidationError({"conversation": "The schedule's owner has no such conversation."})
    schedule.conversation_id = None if pk is None else int(pk)


def set_type(schedule: Schedule, fields: dict[str, Any]) -> None:
    """Take the type as given or infer it, and drop the timing that belonged to another."""
    given = [name for name in SOURCES_OF_TIMING if fields.get(name) is not None]
    kind = fields.get("type")
    if not kind and given == ["expression"]:
        syntax = fields.get("syntax") or recurrence.detect_syntax(fields["expression"])
        kind = ScheduleType.CALENDAR if syntax == Syntax.RRULE else ScheduleType.CRON
    elif not kind and given:
        if len(given) > 1:
            raise ValidationError({given[1]: f"Give either {given[0]} or {given[1]}, not both."})
        inferred = ScheduleType.ONE_TIME if given == ["run_at"] else ScheduleType.INTERVAL
        kind = schedule.type if NEEDS.get(schedule.type) == given[0] else inferred
    schedule.type = str(kind or schedule.type or ScheduleType.MANUAL)
    for name, empty in SOURCES_OF_TIMING.items():
        if name != NEEDS.get(schedule.type):
            if name in given:
                raise ValidationError({name: f"A {schedule.type} schedule takes no {name}."})
            setattr(schedule, name, empty)


def read_times(schedule: Schedule, fields: dict[str, Any]) -> None:
    zone = recurrence.zone(schedule.timezone)
    schedule.timezone, schedule.syntax = zone.key, ""
    for name in ("run_at", "start_at", "end_at"):
        if moment := fields.get(name):
            setattr(schedule, name, instant(moment, zone, name))
    if (needed := NEEDS.get(schedule.type)) and not getattr(schedule, needed):
        raise ValidationError({needed: f"A {schedule.type} schedule needs this."})
    if schedule.type in BY_EXPRESSION:
        rule = recurrence.parse(schedule.expression, zone.key, fields.get("syntax"))
        if (rule.syntax == Syntax.CRON) != (schedule.type == ScheduleType.CRON):
            raise ValidationError(
                {"expression": f"This is {rule.syntax} syntax, which a {schedule.type} schedule doesn't take."}
            )
        schedule.expression, schedule.syntax = rule.expression, str(rule.syntax)


def check_timing(schedule: Schedule, actor: Actor, now: datetime, *, is_new_time: bool = True) -> None:
    if schedule.start_at and schedule.end_at and schedule.end_at < schedule.start_at:
        raise ValidationError({"end_at": "It is before start_at."})
    if schedule.run_at and schedule.start_at and schedule.run_at < schedule.start_at:
        raise ValidationError({"run_at": "It is before start_at."})
    if is_new_time and schedule.run_at and schedule.run_at < now - timedelta(seconds=schedule.grace_seconds):
        raise ValidationError({"run_at": f"That time has passed. It is now {now:%Y-%m-%d %H:%M} UTC."})
    access.check_frequency(actor, schedule, now)


def check_task(schedule: Schedule) -> None:
    schedule.task_input = checked_input(known_task_type(schedule.task_type), schedule.task_input)


def check_new_task(schedule: Schedule, actor: Actor) -> None:
    if not actor.is_trusted and schedule.owner_id is not None:
        if not actor.owns(schedule):
            access.refuse(actor, "Only its owner may change what a schedule runs.", schedule)
        schedule.trusted = False
    access.require_task(replace(actor, app=actor.app or schedule.managed_by), schedule)
    check_task(schedule)
