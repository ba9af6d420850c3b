"""What every provider promises, through the engine: no event is lost, and none is repeated."""

import logging

import pytest

from scheduler.models import Attempt, Event, Run
from tests.support.http_server import Reply
from tests.watchers.driving import poll, subjects
from tests.watchers.fakes import FAKES, FakeFeed, FakeGmail
from watchers import service, triage
from watchers.providers import providers

FIVE = list("abcde")


# The database sees the same from every provider, so two of them are enough to try on each database.
@pytest.fixture(
    params=[pytest.param(fake, marks=() if fake in (FakeFeed, FakeGmail) else pytest.mark.once) for fake in FAKES]
)
def fake(request, start):
    fake = start(request.param)
    for title in ("old", "older", "oldest"):
        fake.add(title)
    return fake


@pytest.fixture
def watcher(fake, watch):
    """It has five items to find, on three pages, in the very second of its first poll."""
    watcher = watch(fake)
    for title in FIVE:
        fake.add(title)
    return watcher


def assert_each_once(watcher, titles):
    poll(watcher, times=2)
    assert subjects(watcher) == titles
    assert watcher.health == "healthy"


def test_every_built_in_provider_is_held_to_the_contract():
    built_in = {name for name, provider in providers.items() if provider.__module__.startswith("watchers.")}
    assert built_in == {fake.provider for fake in FAKES}


def test_the_first_poll_and_idle_ones_find_nothing_and_leave_no_history(fake, watch):
    watcher = watch(fake)
    events = Event.objects.count()
    fake.tick(60)
    assert_each_once(watcher, [])
    assert (Run.objects.count(), Event.objects.count()) == (0, events)


def test_an_empty_source_can_be_watched(fake, watch):
    fake.records.clear()
    watcher = watch(fake)
    fake.add("first")
    assert_each_once(watcher, ["first"])


def test_every_page_is_read_and_ties_at_the_boundary_are_kept(fake, watcher):
    poll(watcher)
    assert subjects(watcher) == FIVE
    assert_each_once(watcher, FIVE)
    fake.add("f")
    assert_each_once(watcher, [*FIVE, "f"])


def test_items_arriving_during_paging(fake, watcher):
    fake.tick(600)
    fake.on_later_page = lambda: (fake.add("f"), fake.tick(600), fake.add("g"))
    assert_each_once(watcher, [*FIVE, "f", "g"])


def test_a_failure_on_the_second_page(fake, watcher):
    fake.tick(600)
    fake.on_later_page = lambda: Reply(503, b"")
    poll(watcher)
    assert (subjects(watcher), watcher.consecutive_errors) == ([], 1)
    assert "503" in watcher.last_error
    assert_each_once(watcher, FIVE)


def test_a_rate_limit_on_the_second_page(fake, watcher):
    fake.on_later_page = lambda: fake.rate_limit(900)
    assert poll(watcher) == 900
    assert_each_once(watcher, FIVE)


def test_rate_limits_are_waited_out_and_never_counted(fake, watcher):
    fake.limited_for = 900
    assert poll(watcher, times=5) == 900
    assert (watcher.health, watcher.consecutive_errors) == ("rate_limited", 0)
    fake.limited_for = 0
    assert_each_once(watcher, FIVE)


def test_revoked_credentials(fake, watcher, notices, caplog):
    caplog.set_level(logging.DEBUG)
    fake.revoked = True
    assert not service.check_connection(watcher).ok
    assert poll(watcher, times=5) is None
    assert (watcher.status, [notice.kind for notice in notices]) == ("disabled", ["watcher.disabled"])
    stored = [list(model.objects.values()) for model in (Run, Attempt, Event)]
    assert "sesame" not in f"{stored} {notices} {watcher.last_error} {caplog.text}"

    fake.revoked = False
    assert service.check_connection(watcher).ok
    service.resume_watcher(watcher)
    assert_each_once(watcher, FIVE)


def test_a_crash_after_the_events_are_written_and_before_they_commit(fake, watcher, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(triage, "begin", lambda *args: 1 / 0)
        poll(watcher)
    assert subjects(watcher) == []
    assert_each_once(watcher, FIVE)


def test_pruned_events_do_not_come_back(fake, watcher):
    fake.tick(10)
    poll(watcher)
    watcher.events.all().delete()
    fake.add("f")
    assert_each_once(watcher, ["f"])
