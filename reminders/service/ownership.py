from typing import Any, TypeVar

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError

from scheduler import access
from scheduler.actors import Actor
from scheduler.models.base import Model

M = TypeVar("M", bound=Model)


def require_owner(owner: Any, actor: Actor) -> Any:
    """The user that something is being made for: only trusted code may name anyone but the actor."""
    owner = actor.user if owner is None else owner
    if not actor.is_active:
        access.refuse(actor, "Sign in first.")
    if not isinstance(owner, get_user_model()) or owner.pk is None:
        raise ValidationError({"owner": "Give a saved user."})
    if not actor.is_trusted and owner.pk != actor.user.pk:
        access.refuse(actor, "You may not do this for someone else.")
    return owner


def lock(thing: M, actor: Actor) -> M:
    """The row as it now stands, locked, if the actor may change it."""
    current = type(thing).objects.select_for_update().filter(pk=thing.pk).first()
    access.require_manager(actor, current or thing)
    if current is None:
        raise ValidationError({"status": f"This {thing._meta.verbose_name} no longer exists."})
    return current
