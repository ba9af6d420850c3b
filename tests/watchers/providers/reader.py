import asyncio
import json

from watchers.providers import providers


class Reader:
    """Drives a provider with no database, keeping what the engine would keep: the watermark and the secret."""

    def __init__(self, fake, **config):
        self.provider, self.config, self.secret = (
            providers[fake.provider],
            fake.config | config,
            dict(fake.secret or {}),
        )
        self.watermark = asyncio.run(self._instance().first_watermark())

    def _instance(self):
        async def save(values):
            self.secret |= values

        return self.provider(self.config, self.secret, save)

    def fetch(self):
        batch = asyncio.run(self._instance().fetch_new(json.loads(json.dumps(self.watermark))))
        self.watermark = batch.watermark
        return batch

    def items(self):
        """Everything new, however many polls it takes."""
        batch = self.fetch()
        return [*batch.items, *(self.items() if batch.more else [])]

    def titles(self):
        return [item.title for item in self.items()]
