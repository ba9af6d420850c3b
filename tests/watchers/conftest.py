from contextlib import ExitStack

import pytest

from scheduler.service import create_credential
from tests.watchers.driving import poll
from tests.watchers.fakes import FakeFeed
from watchers import service


@pytest.fixture
def start(settings):
    """Start a fake service and point the settings at it."""
    with ExitStack() as stack:

        def start(fake_class):
            fake = stack.enter_context(fake_class())
            settings.WATCHERS = getattr(settings, "WATCHERS", {}) | getattr(fake, "settings", {})
            settings.SCHEDULER = settings.SCHEDULER | {"ALLOWED_PRIVATE_HOSTS": ["127.0.0.1"]}
            return fake

        yield start


@pytest.fixture
def watch(user):
    """A watcher of a fake service, past its first poll unless `primed` is false."""

    def watch(fake, primed=True, **fields):
        credential = fake.secret and create_credential(owner=user, name="Account", secret=fake.secret)
        defaults = {"name": "News", "provider": fake.provider, "config": fake.config, "credential": credential}
        watcher = service.create_watcher(owner=user, **defaults | fields)
        if primed:
            poll(watcher)
        return watcher

    return watch


@pytest.fixture
def feed(start):
    return start(FakeFeed)
