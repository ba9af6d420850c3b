"""REST and the admin."""

import pytest

from scheduler.agent import transcript
from scheduler.models import Conversation, Run, Schedule
from scheduler.testing import run_due


@pytest.fixture
def send(client, operator):
    client.force_login(operator)
    return lambda path, **body: client.post(f"/api/{path}", body, content_type="application/json")


def test_the_tool_over_rest_acts_as_the_users_agent(send, client, operator):
    assert client.get("/api/cron/").json()["parameters"]["required"] == ["action"]
    added, refused = send("cron/", action="add", every="2m", text="Blink"), send("cron/", action="add")
    assert (added.status_code, added.json()["job"]["status"]) == (200, "pending_confirmation")
    assert (refused.status_code, refused.json()["status"]) == (400, "error")
    assert (Schedule.objects.get().source, Schedule.objects.get().owner) == ("agent", operator)
    client.logout()
    assert send("cron/", action="list").status_code == 403


def test_a_user_posts_and_reads_messages(send, client, model):
    model.say("Hello to you.")
    path = f"conversations/{send('conversations/').json()['id']}/"
    posted = send(f"{path}messages/", text=" Hello\r\nthere ")
    assert (posted.status_code, posted.json()["status"]) == (201, "queued")
    run_due()
    messages = client.get(f"/api/{path}messages/").json()["results"]
    assert [(each["text"], each["status"]) for each in messages] == [
        ("Hello to you.", "succeeded"),
        ("Hello\nthere", "succeeded"),
    ]
    assert send(f"{path}interrupt/").json()["title"] == "Hello there"
    assert client.delete(f"/api/{path}").status_code == 204


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "text"),
        ({"text": " "}, "text"),
        ({"text": "x" * 40_000}, "text"),
        ({"text": "x", "timezone": 5}, "timezone"),
    ],
    ids=["absent", "blank", "long", "zone"],
)
def test_a_bad_message_is_refused_by_field(send, chat, body, field):
    response = send(f"conversations/{chat.pk}/messages/", **body)
    assert (response.status_code, list(response.json()), Run.objects.count()) == (400, [field], 0)


def test_a_transcript_outlives_its_runs(send, client, chat, post):
    post("Hello")
    Run.objects.all().delete()
    assert client.get(f"/api/conversations/{chat.pk}/messages/").json()["results"][0]["status"] is None


def test_hidden_conversations_and_other_peoples_are_not_found(send, client, chat, operator, other_user, fire, model):
    model.say("Fine.")
    run = fire()
    run_due()
    for unseen in (
        Conversation.objects.create(owner=other_user),
        Conversation.objects.create(owner=operator, hidden=True),
    ):
        path = f"conversations/{unseen.pk}/messages/"
        assert client.get(f"/api/{path}").status_code == send(path, text="Hi").status_code == 404
    for scheduled, expected in [("false", chat), ("true", run.conversations.get())]:
        listed = client.get(f"/api/conversations/?scheduled={scheduled}&owner={operator.pk}").json()["results"]
        assert [each["id"] for each in listed] == [expected.pk]


def test_a_superuser_reads_a_conversation_but_cannot_speak_as_its_owner(send, client, chat, admin_user):
    client.force_login(admin_user)
    assert client.get(f"/api/conversations/{chat.pk}/messages/").status_code == 200
    assert send(f"conversations/{chat.pk}/messages/", text="Hi").status_code == 403


def test_the_admin_shows_a_transcript_as_text_and_only_within_visibility(client, chat, post, make_user, admin_user):
    post("<b>Mine</b>")
    transcript.escalate(chat.owner_id, "<script>theirs</script>", conversation_id=chat.pk)
    path = f"/admin/scheduler/conversation/{chat.pk}/change/"
    client.force_login(admin_user)
    page = client.get(path).text
    assert all(words in page for words in ("&lt;b&gt;Mine", "&lt;script&gt;theirs", "Untrusted", "Interrupt"))
    assert "&lt;b&gt;Mine" in client.get("/admin/scheduler/conversation/").text
    client.force_login(make_user("keeper", "scheduler.administer", is_staff=True))
    assert "Mine" not in client.get(path, follow=True).text
