from watchers.providers import feed, github, gmail, google_calendar, linear, slack  # noqa: F401
from watchers.providers.base import Batch, Item, ProviderConfig, ProviderSecret, TokenSecret, WatcherProvider
from watchers.providers.errors import ProviderError, RateLimited, Refused
from watchers.providers.registry import providers, register

__all__ = [
    "Batch",
    "Item",
    "ProviderConfig",
    "ProviderError",
    "ProviderSecret",
    "RateLimited",
    "Refused",
    "TokenSecret",
    "WatcherProvider",
    "providers",
    "register",
]
