from scheduler.testing import run_due


def poll(watcher, times=1):
    """Let time pass until the watcher's next poll. Returns the seconds from that poll to the one after."""
    for _ in range(times):
        watcher.refresh_from_db()
        run_due(at=watcher.next_poll_at)
    watcher.refresh_from_db()
    return watcher.next_poll_at and round((watcher.next_poll_at - watcher.last_poll_at).total_seconds())


def subjects(watcher):
    """The titles that the fake was given, without what a provider puts before them."""
    return sorted(event.title.rpartition(": ")[2] for event in watcher.events.all())
