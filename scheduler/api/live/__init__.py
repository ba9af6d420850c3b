"""The event WebSocket."""

from scheduler.api.live.consumer import EventConsumer

__all__ = ["EventConsumer"]
