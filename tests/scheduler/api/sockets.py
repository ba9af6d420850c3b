"""The WebSocket's ASGI application on an event loop of its own, for tests that are plain functions."""

import asyncio
import json
import threading

from asgiref.sync import sync_to_async
from django.db import connections

from scheduler.asgi import with_events
from tests.support.browser import session_cookie


class Socket:
    """Nothing is sent to it until the test asks, so one that isn't read is a stalled client."""

    def __init__(self, server, scope):
        self.server, self.incoming, self.outgoing = server, asyncio.Queue(), asyncio.Queue(1)
        self.incoming.put_nowait({"type": "websocket.connect"})
        self.done = server.start(server.application(scope, self.incoming.get, self.outgoing.put))
        self.accepted = self.frame()["type"] == "websocket.accept"
        self.greeting = self.receive() if self.accepted else None

    def frame(self):
        return self.server.start(self.outgoing.get()).result(60)

    def receive(self):
        frame = self.frame()
        return json.loads(frame["text"]) if "text" in frame else {"type": "closed", "code": frame.get("code")}

    def until(self, type):
        """The events before the next message of this type."""
        events = []
        while (message := self.receive())["type"] != type:
            assert message["type"] != "closed"
            events += [message] if "id" in message else []
        return events

    def close(self):
        self.server.start(self.incoming.put({"type": "websocket.disconnect", "code": 1000}))
        self.done.result(60)


class Server:
    def __init__(self):
        self.application, self.sockets = with_events(None), []
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever)
        self.thread.start()

    def start(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def connect(self, user=None, query="", *, scope=None, **headers):
        headers = {"host": "testserver", "origin": "http://testserver"} | headers
        if user:
            headers["cookie"] = "{name}={value}".format(**session_cookie(user, ""))
        encoded = [(name.encode(), value.encode()) for name, value in headers.items() if value is not None]
        request = {"type": "websocket", "path": "/ws/events/", "query_string": query.encode(), "headers": encoded}
        self.sockets.append(Socket(self, request | (scope or {})))
        return self.sockets[-1]

    def stop(self):
        try:
            for socket in self.sockets:
                socket.close()
            self.start(sync_to_async(connections.close_all)()).result(60)
        finally:
            self.loop.call_soon_threadsafe(self.loop.stop)
            self.thread.join()
            self.loop.close()
        for thread in threading.enumerate():
            if thread.name.startswith("belfry-events"):
                thread.join(60)
