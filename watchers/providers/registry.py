from typing import TypeVar

from django.core.exceptions import ImproperlyConfigured

from watchers.providers.base import WatcherProvider

P = TypeVar("P", bound=type[WatcherProvider])

providers: dict[str, type[WatcherProvider]] = {}


def register(provider: P) -> P:
    """Class decorator: make a provider available under its `name`."""
    known = providers.get(provider.name, provider)
    if (known.__module__, known.__qualname__) != (provider.__module__, provider.__qualname__):
        raise ImproperlyConfigured(f"The watcher provider {provider.name!r} is already defined in {known.__module__}.")
    providers[provider.name] = provider
    return provider
