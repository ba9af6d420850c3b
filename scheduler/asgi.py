"""Mounting the event WebSocket. This module may be imported before Django is set up."""

from typing import Any

from django.core.handlers.asgi import ASGIHandler, get_script_prefix


def with_events(application: Any, path: str = "/ws/events/") -> Any:
    """Serve the WebSocket at `path`, and leave everything else to `application`."""
    from scheduler.api.live import EventConsumer

    events = EventConsumer.as_asgi()

    async def route(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "websocket":
            await application(scope, receive, send)
        elif scope["path"].removeprefix(get_script_prefix(scope).rstrip("/")).strip("/") == path.strip("/"):
            await events(scope, receive, send)
        elif isinstance(application, ASGIHandler):  # Django itself would raise
            await send({"type": "websocket.close"})
        else:
            await application(scope, receive, send)

    return route
