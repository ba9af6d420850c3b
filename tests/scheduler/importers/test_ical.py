from datetime import UTC, datetime
from pathlib import Path

import pytest

from reminders.models import Notification
from scheduler.models import Event, Schedule
from scheduler.testing import run_due

WORK = Path(__file__).with_name("work.ics").read_text(encoding="utf-8")
START = "DTSTART:20270302T090000Z"


@pytest.fixture
def run_ical(run_import, register, set_now):
    set_now(datetime(2027, 3, 2, tzinfo=UTC))
    register("diary.note", lambda label, message: None)
    return lambda text, *options: run_import("ical", text, "--task-type", "diary.note", *options)


def calendar(*events):
    body = "".join(f"BEGIN:VEVENT\nUID:a\nSUMMARY:Lunch\n{event}\nEND:VEVENT\n" for event in events)
    return f"BEGIN:VCALENDAR\n{body}END:VCALENDAR\n"


def upcoming():
    return {s.name: [f"{run:%m-%d %H:%M}" for run in s.upcoming(5)] for s in Schedule.objects.all()}


@pytest.mark.parametrize(
    "text", [WORK, "\ufeff" + WORK.replace("\n", "\r\n") + "\r\n", WORK + WORK, WORK.replace("0\n", "0  \n")]
)
def test_a_calendar_keeps_its_zones_exceptions_and_moved_instances(run_ical, text):
    output = run_ical(text, "--resume", "--all-day-at", "8:30")

    assert upcoming() == {
        "Stand-up": ["03-08 14:00", "04-05 13:00", "04-12 13:00"],
        "Stand-up (moved)": ["03-23 15:00"],
        "Review": ["03-05 15:00", "04-02 14:00"],
        "Rent": ["04-01 07:30", "06-01 07:30"],
    }
    assert Schedule.objects.get(name="Stand-up").task_input == {
        "label": "Stand-up",
        "message": "Stand-up\nCafé, upstairs\nYesterday\ntoday; and a line that is long enough to have been folded",
    }
    assert "taken to be Europe/Berlin" in output
    assert "not at its alarms" in output
    assert "Last year's party (20261218T190000Z): It is in the past." in output


def test_repeating_it_changes_only_what_the_calendar_changed(run_ical):
    run_ical(WORK)
    events = Event.objects.count()
    assert "4 unchanged" in run_ical(WORK)
    assert Event.objects.count() == events

    assert "3 unchanged, 1 updated" in run_ical(WORK.replace("SUMMARY:Rent", "SUMMARY:Mortgage"))
    assert Schedule.objects.get(name="Mortgage").status == "paused"


def test_an_event_cancelled_since_the_last_import_is_pointed_out(run_ical):
    run_ical(calendar(START), "--resume")

    assert "from an earlier import, is still active" in run_ical(calendar(f"{START}\nSTATUS:CANCELLED"))


def test_two_people_can_import_the_same_event_and_each_keeps_it_private(run_ical, user, other_user):
    for owner in (user, other_user):
        run_ical(calendar(START), "--owner", owner.username)

    assert set(Schedule.objects.values_list("owner", "visibility")) == {
        (user.pk, "private"),
        (other_user.pk, "private"),
    }


@pytest.mark.parametrize(
    ("events", "runs"),
    [
        ([f"{START}\nRRULE:FREQ=WEEKLY;BYDAY=FR;COUNT=2"], ["03-02 09:00", "03-05 09:00"]),
        ([f"{START}\nRRULE:FREQ=WEEKLY;UNTIL=20270101T000000Z"], ["03-02 09:00"]),
        ([f"{START}\nRRULE:FREQ=WEEKLY;BYDAY=TU, WE;COUNT=2;\nEXDATE:"], ["03-02 09:00", "03-03 09:00"]),
        ([f"{START}\nRDATE;VALUE=PERIOD:20270304T100000Z/PT1H"], ["03-02 09:00", "03-04 10:00"]),
        (["SEQUENCE:2\nDTSTART:20270309T090000Z", f"SEQUENCE:1\n{START}"], ["03-09 09:00"]),
        (["DTSTART;TZID=/mozilla.org/20070129_1/Europe/Berlin:20270302T090000"], ["03-02 08:00"]),
        (["DTSTART:20270302T200000"], ["03-02 11:00"]),
        (["DTSTART;VALUE=DATE:20270303\nRRULE:FREQ=DAILY;COUNT=2\nEXDATE:20270303T000000Z"], ["03-03 15:00"]),
    ],
)
def test_events_as_calendar_programs_write_them(run_ical, events, runs):
    run_ical(calendar(*events), "--resume", "--timezone", "Asia/Tokyo")

    assert upcoming() == {"Lunch": runs}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (calendar("DTSTART;TZID=Atlantis:20270302T090000"), "time zone 'Atlantis'"),
        (calendar(f"{START}\nRRULE:FREQ=DAILY\nEXDATE;TZID=Atlantis:20270303T090000"), "time zone 'Atlantis'"),
        (calendar(f"{START}\nRRULE:FREQ=DAILY\nEXDATE:tomorrow"), "Its EXDATE, 'tomorrow'"),
        (calendar(f"{START}\nRRULE:RSCALE=HEBREW;FREQ=YEARLY"), "RSCALE"),
        (calendar(f"{START}\nRRULE FREQ=DAILY"), "One of its lines"),
        (calendar("DESCRIPTION:Some day"), "exactly one DTSTART"),
        (
            calendar(f"{START}\nRRULE:FREQ=DAILY", f"{START}\nRECURRENCE-ID;RANGE=THISANDFUTURE:20270305T090000Z"),
            "future",
        ),
        (calendar(f"{START}\nRRULE:FREQ=DAILY;COUNT=1\nEXDATE:20270302T090000Z"), "deleted or replaced"),
        (calendar(START).replace("VEVENT", "VTODO"), "a to-do"),
        (calendar(START).replace("END:VEVENT\n", ""), "not valid iCalendar"),
        (WORK[:900], "cut short"),
        ("Subject,Start Date\nLunch,2027-03-02", "not an iCalendar file"),
    ],
)
def test_what_cannot_be_kept_is_named_with_the_reason(run_ical, text, reason):
    assert reason in run_ical(text)
    assert not Schedule.objects.exists()


def test_an_events_text_cannot_drive_the_terminal(run_ical):
    assert "\\x1b[2JLunch" in run_ical(calendar(START).replace("Lunch", "\x1b[2JLunch"))


def test_by_default_an_event_reminds_its_owner(run_import, user):
    text = calendar(f"DTSTART:20990302T090000Z\nDESCRIPTION:{'and so on ' * 1000}")
    assert "with --owner" in run_import("ical", text)

    assert "Its text is cut" in run_import("ical", text, "--owner", user.username, "--resume")
    run_due(at=Schedule.objects.get().next_run_at)

    assert Notification.objects.get().owner == user
