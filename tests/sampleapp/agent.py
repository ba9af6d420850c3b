import asyncio


async def count_messages(turn):
    """A host's own agent. It lingers, so that turns would overlap if they could."""
    await asyncio.sleep(0.05)
    return str(len(turn.history))
