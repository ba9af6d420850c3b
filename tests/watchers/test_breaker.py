import pytest

from scheduler.models import Event
from scheduler.service import update_credential
from scheduler.testing import run_due
from tests.support.http_server import Reply
from tests.watchers.driving import poll, subjects
from tests.watchers.fakes import FakeGitHubIssues
from watchers import service


@pytest.fixture
def watcher(feed, watch):
    return watch(feed, rules=[{"disposition": "silent"}])


def test_failures_back_off_and_a_success_forgives_them(feed, watcher):
    feed.script = [Reply(500)] * 4
    assert [poll(watcher) for _ in range(5)] == [120, 240, 480, 960, 60]
    feed.script = [Reply(500)] * 4
    poll(watcher, times=4)
    assert (watcher.status, watcher.health, watcher.consecutive_errors) == ("active", "failing", 4)


def test_five_passing_failures_disable_it_until_an_hourly_probe_succeeds(feed, watcher, notices):
    feed.script = [Reply(503)] * 7
    feed.add("during the outage")
    assert poll(watcher, times=5) == 3600
    assert (watcher.status, watcher.probing) == ("disabled", True)
    assert poll(watcher, times=2) == 3600
    assert poll(watcher) == 60
    assert (watcher.health, subjects(watcher)) == ("healthy", ["during the outage"])
    [notice] = notices
    assert "HTTP 503" in notice.body
    assert Event.objects.filter(type="watcher.recovered").count() == 1


def test_probing_stops_when_the_failure_turns_out_to_last(feed, watcher, notices):
    feed.script = [*[Reply(503)] * 5, Reply(410)]
    assert poll(watcher, times=6) is None
    assert "Fix its credential or settings" in notices[-1].body


def test_a_rate_limit_neither_breaks_nor_extends_a_streak(feed, watcher):
    feed.script = [Reply(500), Reply(429), Reply(500)]
    poll(watcher, times=3)
    assert watcher.consecutive_errors == 2


def test_a_fault_in_a_provider_counts_as_a_passing_failure(start, watch):
    fake = start(FakeGitHubIssues)
    watcher = watch(fake)
    fake.script = [Reply(body=[{"unexpected": True}])] * 6
    assert service.check_connection(watcher) == (False, "The source's reply was not understood (KeyError).")
    poll(watcher, times=5)
    assert watcher.probing
    assert "KeyError" in watcher.last_error


def test_a_new_secret_revives_the_watchers_that_use_it(start, watch):
    fake = start(FakeGitHubIssues)
    watcher = watch(fake)
    update_credential(watcher.credential, secret="expired-token")
    fake.add("while locked out")
    poll(watcher, times=5)
    assert watcher.status == "disabled"
    update_credential(watcher.credential, secret=" sesame-token\n")
    run_due()
    assert subjects(watcher) == ["while locked out"]
    assert (poll(watcher), watcher.status) == (60, "active")


def test_polling_a_paused_watcher_by_hand_leaves_it_paused(feed, watcher):
    service.pause_watcher(watcher)
    feed.add("new")
    assert service.poll_now(watcher) == service.poll_now(watcher)
    run_due()
    watcher.refresh_from_db()
    assert (subjects(watcher), watcher.status, watcher.next_poll_at) == (["new"], "paused", None)


def test_the_pause_that_a_service_asks_for_is_kept(start, watch):
    fake = start(FakeGitHubIssues)
    fake.poll_interval = 300
    assert poll(watch(fake)) == 300
