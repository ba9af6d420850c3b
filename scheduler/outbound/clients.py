"""HTTP clients that live as long as their event loop, keep no cookies and log no secrets."""

import asyncio
import logging
from contextvars import ContextVar
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpcore2
import httpx2

from scheduler.outbound.guard import GuardedBackend

TIMEOUT = httpx2.Timeout(20, connect=10)
# A pool scans all its connections on every request, so hundreds of requests go faster through many small pools.
POOLS = 31

_sending: ContextVar[bool] = ContextVar("sending", default=False)
_ssl_context = cache(httpx2.create_ssl_context)
_by_loop: dict[asyncio.AbstractEventLoop, "_Clients"] = {}


def client(guarded: bool) -> httpx2.AsyncClient:
    """A shared client; don't close it. A guarded one reaches only public addresses, and so never uses a proxy."""
    loop = asyncio.get_running_loop()
    if loop not in _by_loop:
        _by_loop[loop] = _Clients(loop)
    return _by_loop[loop][guarded, hash(asyncio.current_task()) % POOLS]


class _Clients(dict[tuple[bool, int], httpx2.AsyncClient]):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.closer = loop.create_task(self._close_when_cancelled())
        self.closer.add_done_callback(lambda _: _by_loop.pop(loop))

    def __missing__(self, key: tuple[bool, int]) -> httpx2.AsyncClient:
        guarded, _ = key
        self[key] = _DiscreetClient(
            transport=_GuardedTransport() if guarded else None,
            trust_env=not guarded,
            verify=_ssl_context(),
            timeout=TIMEOUT,
            headers={"User-Agent": "Belfry"},
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        )
        return self[key]

    async def _close_when_cancelled(self) -> None:
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            for each in list(self.values()):
                await each.aclose()
            raise


class _GuardedTransport(httpx2.AsyncHTTPTransport):
    def __init__(self) -> None:
        self._pool = httpcore2.AsyncConnectionPool(
            _ssl_context(), max_connections=None, keepalive_expiry=5, network_backend=GuardedBackend()
        )


class _DiscreetClient(httpx2.AsyncClient):
    async def send(self, *args: Any, **kwargs: Any) -> httpx2.Response:
        token = _sending.set(True)
        try:
            return await super().send(*args, **kwargs)
        finally:
            _sending.reset(token)


def _log_only_the_origin(record: logging.LogRecord) -> bool:
    """A bot token, or a webhook's whole secret, can be in the path."""
    if _sending.get() and isinstance(record.args, tuple):
        record.args = tuple(
            f"{arg.scheme}://{arg.netloc.decode()}/…" if isinstance(arg, httpx2.URL) else arg for arg in record.args
        )
    return True


logging.getLogger("httpx2").addFilter(_log_only_the_origin)
logging.getLogger("httpcore2.http11").addFilter(lambda record: not _sending.get())  # its debug lines quote headers
