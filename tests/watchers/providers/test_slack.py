import pytest
from pydantic import ValidationError

from tests.watchers.fakes.slack import FakeSlack, failure
from tests.watchers.providers.reader import Reader
from watchers.providers import Refused
from watchers.providers.slack import SlackConfig


@pytest.fixture
def fake(start):
    return start(FakeSlack)


def test_new_replies_to_an_old_message_are_reported(fake):
    parent = fake.add("question")
    fake.add("old reply", parent=parent)
    reader, without_threads = Reader(fake), Reader(fake, threads=False)
    for text in "abc":
        fake.add(text, parent=parent)
    assert [(item.kind, item.title) for item in reader.items()] == [("reply", "a"), ("reply", "b"), ("reply", "c")]
    assert reader.titles() == without_threads.titles() == []


def test_the_apps_own_messages_are_left_out(fake):
    reader = Reader(fake)
    fake.add("echo", fields={"bot_id": "B0SELF"})
    fake.add("", fields={"bot_id": "B0CI", "user": None, "attachments": [{"fallback": "Build &lt;7&gt; failed"}]})
    assert [(item.sender, item.title) for item in reader.items()] == [("B0CI", "Build <7> failed")]


def test_one_request_a_minute_still_reads_everything(fake):
    reader = Reader(fake)
    for number in range(5):
        fake.add(str(number))
    fake.add("elsewhere", channel="C02")
    titles = []
    for _ in range(4):
        fake.allowance = 1
        titles += [item.title for item in reader.fetch().items]
    assert sorted(titles) == ["0", "1", "2", "3", "4", "elsewhere"]


def test_an_expired_page_cursor_restarts_the_listing(fake):
    reader = Reader(fake)
    for text in "abc":
        fake.add(text)
    fake.on_later_page = lambda: failure("invalid_cursor")
    assert set(reader.titles()) == {"a", "b", "c"}


def test_an_added_channel_starts_from_now_and_the_others_carry_on(fake):
    reader = Reader(fake)
    fake.add("old", channel="C03"), fake.add("new")
    reader.config["channels"] = ["C01", "C03"]
    assert reader.titles() == ["new"]
    fake.add("newer", channel="C03")
    assert reader.titles() == ["newer"]


def test_an_unknown_channel_is_named(fake):
    with pytest.raises(Refused, match=r"channel_not_found .* C09"):
        Reader(fake, channels=["c09"])


@pytest.mark.parametrize("name", ["#general", "general", ""])
def test_a_channel_name_is_not_taken_for_an_id(name):
    with pytest.raises(ValidationError, match="not names"):
        SlackConfig(channels=[name])
