import pytest
from rest_framework.test import APIClient

from scheduler.service import create_credential
from scheduler.testing import run_due
from tests.watchers.driving import poll
from tests.watchers.fakes import FakeSlack


def client_of(user):
    client = APIClient()
    client.force_authenticate(user)
    client.default_format = "json"
    return client


@pytest.fixture
def api(user):
    return client_of(user)


def test_a_watchers_life(api, user, start):
    slack = start(FakeSlack)
    credential = create_credential(owner=user, name="Slack", secret="sesame-token")
    rules = [{"field": "text", "contains": "lunch", "disposition": "silent"}]
    fields = {"name": "Team", "provider": "slack", "config": slack.config, "credential": credential.pk, "rules": rules}
    created = api.post("/api/watchers/", fields)
    assert (created.status_code, created.data["health"]) == (201, "starting")
    assert created.json()["owner"] == user.pk
    url = f"/api/watchers/{created.data['id']}/"
    assert api.post(f"{url}test-connection/").data == {"ok": True, "message": "Connected."}
    run_due()

    slack.add("Lunch?"), slack.add("Deployed")
    assert api.post(f"{url}poll-now/").status_code == 202
    run_due()
    [event] = api.get(f"{url}events/?disposition=silent").data["results"]
    assert (event["title"], event["reason"]) == ("Lunch?", "Rule 1: text contains “lunch”.")
    assert len(api.get(f"/api/watcher-events/?watcher={created.data['id']}").data["results"]) == 2

    shown = api.get(url).json()
    assert api.put(url, shown | {"name": "Chat"}).data["health"] == "healthy"
    assert api.patch(url, {"name": "Stale", "version": shown["version"]}).status_code == 409
    assert api.post(f"{url}pause/").data["next_poll_at"] is None
    assert [each["name"] for each in api.get("/api/watchers/?status=paused").data["results"]] == ["Chat"]
    assert api.post(f"{url}resume/").data["enabled"]
    assert api.delete(url).status_code == 204
    assert api.get("/api/watcher-events/").data["results"] == []


@pytest.mark.parametrize("field", ["name", "provider", "config", "credential", "poll_interval_seconds", "rules"])
@pytest.mark.parametrize("value", [[[]], True, -1.5])
def test_a_value_of_the_wrong_type_is_refused_by_name(api, field, value):
    fields = {"name": "News", "provider": "feed", "config": {"url": "https://example.com/"}}
    response = api.post("/api/watchers/", fields | {field: value})
    assert (response.status_code, list(response.data)) == (400, [field])


def test_others_see_and_change_nothing(feed, watch, make_user):
    watcher = watch(feed)
    feed.add("Private"), poll(watcher)
    api, url = client_of(make_user("admin", "scheduler.administer")), f"/api/watchers/{watcher.pk}/"
    answers = [api.get(url), api.patch(url, {}), api.delete(url), api.get(f"{url}events/")]
    answers += [api.post(f"{url}{action}/") for action in ("pause", "resume", "poll-now", "test-connection")]
    answers += [api.get(f"/api/watcher-events/{watcher.events.get().pk}/")]
    assert {answer.status_code for answer in answers} == {404}
    for path in ("/api/watchers/", "/api/watcher-events/"):
        assert api.get(path).data["results"] == []
        assert APIClient().get(path).status_code in (401, 403)


def test_providers_describe_what_they_need(api):
    described = {each["name"]: each for each in api.get("/api/watcher-providers/").json()["results"]}
    assert described["feed"]["config_schema"]["required"] == ["url"]
    assert described["github"]["secret_schema"]["required"] == ["token"]
    assert "from_address" in described["gmail"]["rule_fields"]
