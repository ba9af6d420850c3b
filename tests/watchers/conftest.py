from contextlib import ExitStack

import pytest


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
