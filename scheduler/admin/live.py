"""Parts of a page that `live.js` keeps up to date."""

from typing import Any

from django.core.handlers.asgi import ASGIRequest
from django.db.models import Prefetch
from django.http import HttpRequest

from scheduler.admin.base import actor_of
from scheduler.models import Schedule


def socket_path(request: HttpRequest) -> str:
    """Events only hurry the next poll along, so a server with no WebSockets loses little."""
    return "/ws/events/" if isinstance(request, ASGIRequest) else ""


def schedule_names(request: HttpRequest) -> Any:
    return Prefetch("schedule", Schedule.objects.visible_to(actor_of(request)).only("name"))
