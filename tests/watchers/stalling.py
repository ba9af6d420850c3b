"""An app for a scheduler that is to be killed: every poll stops between its fetch and its commit."""

import asyncio
from pathlib import Path

from django.apps import AppConfig
from django.conf import settings


class Stalling(AppConfig):
    name = __name__

    def ready(self):
        from watchers.providers import providers

        for provider in providers.values():
            provider.fetch_new = stalling(provider.fetch_new)


def stalling(fetch_new):
    async def fetch_and_stall(self, watermark):
        for item in (await fetch_new(self, watermark)).items:
            Path(settings.FETCHED_DIRECTORY, item.title.rpartition(": ")[2]).touch()
        await asyncio.Event().wait()

    return fetch_and_stall
