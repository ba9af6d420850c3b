"""What service functions share: locking, updating the caller's instance, and going through a bulk call's items."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.core.exceptions import ValidationError

from scheduler import access
from scheduler.actors import Actor
from scheduler.choices import ScheduleStatus
from scheduler.models import Schedule

T = TypeVar("T")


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
