"""iCalendar files. Each event becomes a schedule that runs when the event starts."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from django.utils import timezone as django_timezone
from icalendar import Calendar, vBroken

from scheduler.choices import MissedRunPolicy, Visibility
from scheduler.importers.calendar_zones import CalendarZones
from scheduler.importers.entry import Entry, Over, Refused, UnreadableSource, shortened
from scheduler.recurrence import parse
from scheduler.recurrence.limits import NeverFires

_UTC = "UTC"
_LONGEST_MESSAGE = 4000


def read(text: str, *, timezone: str, task_type: str, all_day_at: time = time()) -> list[Entry]:
    series: dict[str, list[Event]] = defaultdict(list)
    for calendar in _calendars(text):
        zones = CalendarZones(calendar, timezone)
        for component in calendar.subcomponents:
            if component.name in ("VEVENT", "VTODO", "VJOURNAL"):
                event = Event(component, zones, all_day_at)
                series[event.uid].append(event)
    entries = []
    for versions in series.values():
        # A file can hold several revisions of one event, and overrides of single instances of it.
        latest = {event.raw("RECURRENCE-ID"): event for event in sorted(versions, key=lambda event: event.sequence)}
        overrides = [event for instance, event in latest.items() if instance]
        cancelled = "" in latest and latest[""].is_cancelled
        for instance, event in latest.items():
            with event.entry.reading() as entry:
                entries.append(entry)
                if cancelled or event.is_cancelled:
                    raise Over("It is cancelled.")
                event.read(task_type, [] if instance else overrides)
    return entries


def _calendars(text: str) -> list[Any]:
    # Spaces at the end of a line are content only where the next line continues it.
    text = re.sub(r"(?<![ \t])[ \t]++(?=\n(?![ \t]))", "", text.strip())
    if not text.upper().startswith("BEGIN:VCALENDAR"):
        raise UnreadableSource("It is not an iCalendar file: it does not start with BEGIN:VCALENDAR.")
    if not text.upper().endswith("END:VCALENDAR"):
        raise UnreadableSource("The file is cut short: it does not end with END:VCALENDAR.")
    try:
        with warnings.catch_warnings(action="ignore"):  # about its guesses at zones, which are not used
            calendars = Calendar.from_ical(text, multiple=True)
    except (ValueError, TypeError, KeyError, AttributeError, OSError) as error:
        raise UnreadableSource(f"It is not valid iCalendar: {shortened(str(error), 200)}") from None
    if len(calendars) != len(re.findall(r"(?im)^BEGIN:VCALENDAR", text)):
        raise UnreadableSource("It is not valid iCalendar: a BEGIN line has no END.")
    return list(calendars)


class Event:
    def __init__(self, component: Any, zones: CalendarZones, all_day_at: time) -> None:
        self.component, self.zones, self.all_day_at = component, zones, all_day_at
        self.title = " ".join(self.text("SUMMARY").split()) or "Untitled event"
        self.uid = self.text("UID") or f"{self.title} {self.raw('DTSTART')} {self.raw('RRULE')}"
        self.is_cancelled = self.text("STATUS").upper() in ("CANCELLED", "COMPLETED")
        self.sequence = int(number) if (number := self.text("SEQUENCE")).isdecimal() else 0
        instance = self.raw("RECURRENCE-ID")
        label = f"{shortened(self.title, 80)} ({f'in place of {instance}' if instance else self.raw('DTSTART')})"
        self.entry = Entry(label, (self.uid, instance))

    def values(self, name: str) -> list[Any]:
        found = self.component.get(name, [])
        return found if isinstance(found, list) else [found]

    def text(self, name: str) -> str:
        return next((str(value).strip() for value in self.values(name)), "")

    def raw(self, name: str) -> str:
        return next(map(_as_written, self.values(name)), "")

    def read(self, task_type: str, overrides: list["Event"]) -> None:
        if self.component.name != "VEVENT":
            raise Refused("It is a to-do or a journal entry, not an event.")
        if any(name is None for name, _ in self.component.errors):
            raise Refused("One of its lines is not iCalendar. A long line must go on after a leading space.")
        if any(value.params.get("RANGE") for event in (self, *overrides) for value in event.values("RECURRENCE-ID")):
            raise Refused("It has a change to 'this and future' instances. Split the series in the calendar.")
        message = "\n".join(filter(None, [self.title, self.text("LOCATION"), self.text("DESCRIPTION")]))
        self.entry.fields = self._timing(overrides) | {
            "name": shortened(self.title, 200),
            "source_id": shortened(self.uid, 200),
            "task_type": task_type,
            "task_input": {"label": shortened(self.title, 200), "message": shortened(message, _LONGEST_MESSAGE)},
        }
        self.entry.initial = {"visibility": Visibility.PRIVATE, "missed_run_policy": MissedRunPolicy.RUN_ONCE}
        if len(message) > _LONGEST_MESSAGE:
            self.entry.notes.append(f"Its text is cut to {_LONGEST_MESSAGE:,} characters.")
        if self.component.walk("VALARM"):
            self.entry.notes.append("It runs when the event starts, not at its alarms.")

    def _timing(self, overrides: list["Event"]) -> dict[str, Any]:
        starts = list(self.moments("DTSTART"))
        if len(starts) != 1:
            raise Refused("It needs exactly one DTSTART.")
        all_day = not isinstance(starts[0], datetime)
        zone = getattr(starts[0], "tzinfo", None) or self.zones.find(None, self.entry.notes)
        start = datetime.combine(starts[0], self.all_day_at) if all_day else starts[0]
        start, now = start.replace(tzinfo=zone), django_timezone.now()
        if self.values("RECURRENCE-ID") or not (self.values("RRULE") or self.values("RDATE")):
            if start <= now:
                raise Over("It is in the past.")
            return {"run_at": start.astimezone(UTC), "timezone": zone.key}

        excluded = [
            *self.moments("EXDATE"),
            *(moment for event in overrides for moment in event.moments("RECURRENCE-ID")),
        ]
        lines = [
            *self._rules(start),
            *(f"EXRULE:{_as_written(rule)}" for rule in self.values("EXRULE")),
            *_date_lines("RDATE", list(self.moments("RDATE")), all_day),
        ]
        included = parse("\n".join(lines), zone.key)
        try:
            recurrence = parse("\n".join([included.expression, *_date_lines("EXDATE", excluded, all_day)]), zone.key)
        except NeverFires:
            raise Over("Every instance of it is deleted or replaced.") from None
        if not recurrence.next_after(now):
            raise Over("It has no instance left.")
        return {"expression": recurrence.expression, "timezone": zone.key}

    def _rules(self, start: datetime) -> list[str]:
        """DTSTART and the RRULEs. In a calendar the start is an instance, and counts, even if no rule matches it."""
        lines, unmatched = _date_lines("DTSTART", [start], False), False
        for rule in map(_as_written, self.values("RRULE")):
            try:
                first = parse(f"{lines[0]}\nRRULE:{rule}").next_after(start.astimezone(UTC) - timedelta(seconds=1))
            except NeverFires:
                first = None
            count = re.search(r"COUNT=(\d+)", rule)
            if first != start.astimezone(UTC):
                unmatched = True
                if not first or (count and int(count[1]) == 1):
                    continue
                rule = rule.replace(count[0], f"COUNT={int(count[1]) - 1}") if count else rule
            lines.append(f"RRULE:{rule}")
        return [*lines, *_date_lines("RDATE", [start] if unmatched else [], False)]

    def moments(self, name: str) -> Iterator[Any]:
        """Dates, floating times, and times in an IANA zone."""
        for value in self.values(name):
            if isinstance(value, vBroken):
                if str(value).strip() or name == "DTSTART":
                    raise Refused(f"Its {name}, {shortened(str(value), 60)!r}, is not a time like 20260105T090000.")
                continue
            for item in getattr(value, "dts", [value]):
                moment = item.dt[0] if isinstance(item.dt, tuple) else item.dt
                if not isinstance(moment, date):
                    raise Refused(f"Its {name} has no date.")
                yield self._in_zone(moment, value.params)

    def _in_zone(self, moment: date, parameters: Any) -> date:
        if not isinstance(moment, datetime):
            return moment
        if str(parameters.get("VALUE")).upper() == "DATE" and moment.time() == time():
            return moment.date()
        tzid = parameters.get("TZID") or (moment.tzinfo and _UTC)
        return moment.replace(tzinfo=self.zones.find(str(tzid), self.entry.notes)) if tzid else moment


def _as_written(value: Any) -> str:
    return (str(value) if isinstance(value, vBroken) else value.to_ical().decode()).strip().upper()


def _date_lines(name: str, moments: list[Any], all_day: bool) -> list[str]:
    """One line for each zone, in an order that does not depend on the file's."""
    lines = defaultdict(set)
    for moment in moments:
        text = moment.isoformat()[:19].replace("-", "").replace(":", "")
        if all_day or not isinstance(moment, datetime):
            lines[f"{name};VALUE=DATE"].add(text[:8])
        else:
            lines[f"{name};TZID={moment.tzinfo}" if moment.tzinfo else name].add(text)
    return [f"{head}:{','.join(sorted(texts))}" for head, texts in sorted(lines.items())]
