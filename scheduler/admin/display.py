"""Small pieces of safe HTML, for list columns and templates."""

import json
from datetime import datetime, timedelta
from typing import Any

from django.contrib.admin.utils import quote
from django.urls import NoReverseMatch, reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.text import capfirst

NOTHING = "-"
TONES = {
    "good": "active succeeded delivered sent alive connected",
    "busy": "running waiting queued pending scheduled notify",
    "warn": "held missed pending_confirmation paused snoozed escalate lost interrupted",
    "bad": "failed permanent timed_out error dead",
}
UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def tone_of(status: str) -> str:
    return next((tone for tone, statuses in TONES.items() if status in statuses.split()), "plain")


def badge(status: str, label: str = "", tone: str = "") -> str:
    """`tone` is good, busy, warn, bad or plain; the usual statuses know theirs."""
    label = label or capfirst(status.replace("_", " "))
    return format_html('<span class="belfry-badge {}">{}</span>', tone or tone_of(status), label)


def span(length: timedelta | float | None) -> str:
    """In its two largest units: 2 h 5 min."""
    if length is None:
        return NOTHING
    seconds = abs(length.total_seconds() if isinstance(length, timedelta) else length)
    if seconds < 10:
        return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{round(seconds, 1):g} s"
    parts, rest = [], round(seconds)
    for unit, size in UNITS:
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count:,} {unit}" if count else "")
    return " ".join(parts[:2]).strip()


def moment(when: datetime | None) -> str:
    """How far off it is, with the exact time on hover."""
    if when is None:
        return NOTHING
    seconds = round((when - timezone.now()).total_seconds())
    unit, size = next((pair for pair in UNITS if abs(seconds) >= pair[1]), UNITS[-1])
    distance = f"{round(abs(seconds) / size):,} {unit}"
    text = "now" if not seconds else f"in {distance}" if seconds > 0 else f"{distance} ago"
    return format_html('<time datetime="{}" title="{}">{}</time>', when.isoformat(), clock(when), text)


def clock(when: datetime | None, zone: Any = None) -> str:
    return f"{timezone.localtime(when, zone):%a %Y-%m-%d %H:%M:%S %Z}" if when else NOTHING


def code(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False, default=str)
    return format_html('<pre class="belfry-code">{}</pre>', text)


def link(obj: Any, text: Any = None, site: str = "admin") -> str:
    """To the object's page, if it has one."""
    if obj is None:
        return NOTHING
    try:
        url = reverse(f"admin:{obj._meta.app_label}_{obj._meta.model_name}_change", None, [quote(obj.pk)], None, site)
    except NoReverseMatch:
        return format_html("{}", text or obj)
    return format_html('<a href="{}">{}</a>', url, text or obj)
