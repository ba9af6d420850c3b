"""Time zones by name."""

from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from scheduler.recurrence.limits import invalid, quoted

_LONGEST_NAME = 100


def zone(name: str) -> ZoneInfo:
    """The IANA zone of that name, in any case and with spaces for underscores. `.key` is its proper spelling."""
    typed = str(name).strip()[:_LONGEST_NAME]
    folded = "/".join("_".join(part.split()) for part in typed.lower().split("/"))
    # Only listed names reach ZoneInfo, which would otherwise treat the text as a path.
    if key := _keys().get(folded):
        return _load(key)
    cities = {key.rpartition("/")[2]: key for key in sorted(_keys(), reverse=True)}
    close = get_close_matches(folded.rpartition("/")[2], cities, n=1, cutoff=0.75)
    hint = f"Did you mean '{_keys()[cities[close[0]]]}'?" if close else "Use an IANA name such as 'Europe/Rome'."
    raise invalid(f"{quoted(typed)} is not a time zone. {hint}", "timezone")


def windows_zone(name: str) -> ZoneInfo | None:
    """The zone that Outlook and Exchange mean by a name such as "W. Europe Standard Time"."""
    from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON

    folded = name.strip().lower()
    return next((_load(key) for windows, key in WINDOWS_TO_OLSON.items() if windows.lower() == folded), None)


@cache
def _keys() -> dict[str, str]:
    # "localtime" would mean something different on each host.
    return {key.lower(): key for key in available_timezones() - {"localtime", "Factory"}}


@cache
def _load(key: str) -> ZoneInfo:
    # ZoneInfo itself holds on to only eight zones, and reads the file again for the others.
    return ZoneInfo(key)
