"""Messages between the scheduler and its child processes, and between its threads."""

import pickle
import socket
from contextlib import suppress
from typing import Any

HEADER = 4
READ_SIZE = 256 * 1024


class Wire:
    """Pickled tuples over a socket. One read takes everything that has arrived, however many messages that is."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.inbox = bytearray()
        self.outbox = bytearray()

    def send(self, *message: Any) -> None:
        body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self.outbox += len(body).to_bytes(HEADER) + body
        self.flush()

    def flush(self) -> None:
        """On a non-blocking socket, what doesn't fit stays in the outbox."""
        with suppress(BlockingIOError):
            while self.outbox:
                del self.outbox[: self.socket.send(self.outbox)]

    def receive(self) -> list[tuple[Any, ...]]:
        try:
            if not (data := self.socket.recv(READ_SIZE)):
                raise EOFError
        except BlockingIOError:
            return []
        inbox, messages, start = self.inbox, [], 0
        inbox += data
        while (end := start + HEADER + int.from_bytes(inbox[start : start + HEADER])) <= len(inbox):
            messages.append(pickle.loads(inbox[start + HEADER : end]))
            start = end
        del inbox[:start]
        return messages


class Bell:
    """Wakes a thread that is waiting in `select`."""

    def __init__(self) -> None:
        self.reader, self.writer = socket.socketpair()
        self.reader.setblocking(False)
        self.writer.setblocking(False)

    def fileno(self) -> int:
        return self.reader.fileno()

    def ring(self) -> None:
        with suppress(OSError):
            self.writer.send(b".")

    def clear(self) -> None:
        with suppress(BlockingIOError):
            self.reader.recv(4096)

    def close(self) -> None:
        self.reader.close()
        self.writer.close()
