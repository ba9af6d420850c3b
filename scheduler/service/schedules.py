"""Creating and editing schedules."""

import copy
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db import IntegrityError
from django.utils import timezone

from scheduler import access, bulk, db, events
from scheduler.access import transactional
from scheduler.actors import Actor, AnyActor
from scheduler.choices import RunStatus, ScheduleStatus
from scheduler.engine import alerts, firing
from scheduler.exceptions import EditConflict
from scheduler.models import Event, Run, Schedule
from scheduler.policies import last_due, span
from scheduler.service import drafting
from scheduler.service.fields import clean

T = TypeVar("T")

LOOKED_UP_AT_ONCE = 900
EDITED = [field.attname for field in Schedule._meta.concrete_fields if not field.primary_key]


def create_schedule(*, actor: AnyActor = None, **fields: Any) -> Schedule:
    return create_schedules([fields], actor=actor)[0]


@transactional
def create_schedules(items: Iterable[dict[str, Any]], actor: AnyActor = None) -> list[Schedule]:
    """All or nothing."""
    actor, now = Actor.of(actor), timezone.now()
    schedules = each(list(items), lambda fields: drafting.draft(clean(fields), actor, now))
    store_new(schedules, actor)
    return schedules


def preview_schedule(*, actor: AnyActor = None, count: int = 5, **fields: Any) -> tuple[str, list[datetime]]:
    """An unsaved timing in plain words, and its next runs."""
    actor, now = Actor.of(actor), timezone.now()
    schedule = Schedule(created_at=now, owner=actor.user, grace_seconds=300)
    drafting.apply(schedule, {"timezone": None} | clean(fields), actor)
    drafting.check_timing(schedule, actor, now)
    schedule.next_run_at = drafting.first_occurrence(schedule, now)
    return schedule.timing.describe(), schedule.upcoming(count)


def upsert_schedule(*, key: str, actor: AnyActor = None, **fields: Any) -> Schedule:
    return upsert_schedules([{"key": key, **fields}], actor=actor)[0]


@transactional
def upsert_schedules(items: Iterable[dict[str, Any]], actor: AnyActor = None) -> list[Schedule]:
    """Create each key's schedule, or change the fields given. A pause is kept, as is an unchanged timing's next run."""
    actor, now = Actor.of(actor), timezone.now()
    cleaned = each(list(items), with_key)
    digests = [drafting.key_digest(fields["key"], actor) for fields in cleaned]
    if len(set(digests)) < len(digests):
        raise ValidationError({"key": "The same key is given twice."})
    for attempts_left in (1, 0):
        try:
            with db.atomic():
                return upsert(cleaned, digests, actor, now)
        except KeyTaken:  # created by someone else just now, so it is an update after all
            if not attempts_left:
                raise
    raise AssertionError


def upsert(cleaned: list[dict[str, Any]], digests: list[str], actor: Actor, now: datetime) -> list[Schedule]:
    stored: dict[str | None, Schedule] = {}
    for start in range(0, len(digests), LOOKED_UP_AT_ONCE):
        found = Schedule.objects.filter(key_digest__in=digests[start : start + LOOKED_UP_AT_ONCE])
        stored |= {schedule.key_digest: schedule for schedule in found.order_by("pk").select_for_update()}
    edits = Edits(actor, now)

    def save(fields: dict[str, Any]) -> Schedule:
        if schedule := stored.get(drafting.key_digest(fields["key"], actor)):
            access.require_manager(actor, schedule)
            return edits.add(schedule, fields)
        return drafting.draft(fields, actor, now)

    schedules = each(cleaned, save)
    edits.store()
    store_new([schedule for schedule in schedules if schedule.pk is None], actor)
    return schedules


@transactional
def update_schedule(
    schedule: Schedule, actor: AnyActor = None, *, version: int | None = None, **fields: Any
) -> Schedule:
    """Change the fields given, in the database and on `schedule`.

    Raises `EditConflict` if `version` is out of date or, without one, if someone else has changed one of these fields.
    """
    actor, fields = Actor.of(actor), clean(fields)
    current = lock(schedule, actor)
    if version is not None and str(version) != str(current.version):
        raise EditConflict
    if version is None and schedule.version != current.version:
        overwritten = fields.keys() & set(drafting.STORED)
        if any(getattr(schedule, name) != getattr(current, name) for name in overwritten):
            raise EditConflict
    if fields.get("key", current.key) == current.key:
        fields.pop("key", None)
    edits = Edits(actor, timezone.now())
    edited = edits.add(current, fields)
    edits.store()
    return refreshed(schedule, edited)


class KeyTaken(ValidationError):
    def __init__(self) -> None:
        super().__init__({"key": "A schedule with this key already exists."})


class Edits:
    """Changes to locked schedules, stored together."""

    def __init__(self, actor: Actor, now: datetime) -> None:
        self.actor, self.now = actor, now
        self.edited: list[tuple[Schedule, Schedule, drafting.Changes]] = []

    def add(self, before: Schedule, fields: dict[str, Any]) -> Schedule:
        schedule = copy.copy(before)
        changes = drafting.revise(schedule, fields, self.actor, self.now)
        if before.next_run_at and before.next_run_at <= self.now and schedule.next_run_at != before.next_run_at:
            # What is already due is accounted for on the terms that it was due under.
            if schedule.status == ScheduleStatus.DISABLED:
                skip_due(before, self.now, "The schedule was disabled.")
            else:
                firing.fire_due(self.now, ids=[before.pk])
                db.wake_schedulers("runs")
                before.refresh_from_db()
            schedule = copy.copy(before)
            changes = drafting.revise(schedule, fields, self.actor, self.now)
        if changes:
            schedule.version, schedule.updated_at = schedule.version + 1, self.now
            self.edited.append((before, schedule, changes))
        return schedule

    def store(self) -> None:
        if not self.edited:
            return
        revived = sum(new.status in access.LIVE and old.status not in access.LIVE for old, new, _ in self.edited)
        access.check_room_for_schedules(self.actor, revived)
        names = [
            name for name in EDITED if any(getattr(old, name) != getattr(new, name) for old, new, _ in self.edited)
        ]
        try:
            bulk.update_objects([schedule for _, schedule, _ in self.edited], names)
        except IntegrityError:
            raise KeyTaken from None
        new_events = []
        for before, schedule, changes in self.edited:
            if changes.keys() & {"owner_id", "visibility"}:
                share_history(schedule)
            new_events.append(events.about(schedule, "schedule.updated", self.actor, changes=changes))
            if schedule.status == ScheduleStatus.COMPLETED != before.status:
                new_events.append(events.about(schedule, "schedule.completed", self.actor))
        events.emit(new_events)
        alerts.ask_to_confirm(
            [new for old, new, _ in self.edited if new.confirmation_reason and not old.confirmation_reason]
        )
        db.wake_schedulers("schedules")


def store_new(schedules: Sequence[Schedule], actor: Actor) -> None:
    if not schedules:
        return
    access.check_room_for_schedules(actor, sum(schedule.status in access.LIVE for schedule in schedules))
    try:
        bulk.insert_objects(schedules)
    except IntegrityError:
        raise KeyTaken from None
    events.emit([events.about(s, "schedule.created", actor, name=s.name, task_type=s.task_type) for s in schedules])
    alerts.ask_to_confirm([schedule for schedule in schedules if schedule.confirmation_reason])
    db.wake_schedulers("schedules")


def share_history(schedule: Schedule) -> None:
    """Runs and events are seen by whoever sees their schedule."""
    audience: dict[str, Any] = {"owner_id": schedule.owner_id, "visibility": schedule.visibility}
    roots = Run.objects.filter(schedule=schedule)
    if descendants := list(Run.objects.filter(root__in=roots).values_list("pk", flat=True)):
        bulk.update(Run, descendants, {}, **audience)
        Event.objects.filter(schedule=None, run__in=Run.objects.filter(root__in=roots)).update(**audience)
    roots.update(**audience)
    Event.objects.filter(schedule=schedule).update(**audience)


def skip_due(schedule: Schedule, now: datetime, reason: str) -> None:
    """Record the occurrences that are due and now won't run."""
    first, timing = schedule.next_run_at, schedule.timing
    if first and first <= now and not Run.objects.filter(schedule=schedule, scheduled_at=first).exists():
        entry = span(timing, first, last_due(timing, first, now), RunStatus.SKIPPED, reason)
        run = run_of(schedule, now, finished_at=now, **entry._asdict())
        bulk.insert_objects([run])
        events.record(run, "schedule.skipped", reason=reason)
        schedule.last_occurrence_at = entry.covers_until or first
        bulk.update_objects([schedule], ["last_occurrence_at"])


def run_of(schedule: Schedule, now: datetime, **fields: Any) -> Run:
    return Run(
        schedule_id=schedule.pk, ready_at=now, **{name: getattr(schedule, name) for name in firing.COPIED} | fields
    )


def lock(schedule: Schedule, actor: Actor) -> Schedule:
    """The schedule as it now stands, locked, if the actor may change it."""
    current = Schedule.objects.select_for_update().filter(pk=schedule.pk).first()
    access.require_manager(actor, current or schedule)
    if current is None or current.status == ScheduleStatus.DELETED:
        raise ValidationError({"status": "This schedule has been deleted."})
    return current


def refreshed(given: T, current: T) -> T:
    """Bring the caller's instance up to date."""
    vars(given).update(vars(current))
    return given


def with_key(fields: dict[str, Any]) -> dict[str, Any]:
    fields = clean(fields)
    if not fields.get("key"):
        raise ValidationError({"key": "This field is required."})
    return fields


def each(items: list[dict[str, Any]], function: Callable[[dict[str, Any]], T]) -> list[T]:
    """Map over the items; when there are several, an error says which it is about."""
    results = []
    for number, item in enumerate(items, 1):
        try:
            if not isinstance(item, dict):
                raise ValidationError({"__all__": "Give an object of fields."})
            results.append(function(item))
        except ValidationError as error:
            if len(items) == 1:
                raise
            by_field = error.message_dict.items()
            raise ValidationError(
                {name: [f"Item {number}: {text}" for text in texts] for name, texts in by_field}
            ) from None
    return results
