from typing import TypeVar

from django.core.exceptions import ValidationError

from scheduler import access
from scheduler.actors import Actor
from scheduler.models.base import Model

M = TypeVar("M", bound=Model)


def lock(thing: M, actor: Actor) -> M:
    """The row as it now stands, locked, if the actor may change it."""
    current = type(thing).objects.select_for_update().filter(pk=thing.pk).first()
    access.require_manager(actor, current or thing)
    if current is None:
        raise ValidationError({"status": f"This {thing._meta.verbose_name} no longer exists."})
    return current
