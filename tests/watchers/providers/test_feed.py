from datetime import UTC, datetime

import pytest

from tests.support.http_server import HttpServer, Reply
from tests.watchers.fakes.feed import FakeFeed
from tests.watchers.providers.reader import Reader
from watchers.providers import ProviderError, feed_process
from watchers.providers.feed_entries import read_entries


def rss(*items, prolog=""):
    entries = "".join(f"<item>{item}</item>" for item in items)
    return f'{prolog}<rss version="2.0"><channel><link>https://example.com/</link>{entries}</channel></rss>'


def items_of(body, content_type="application/xml"):
    body = body if isinstance(body, bytes) else body.encode()
    return [entry.item for entry in read_entries(body, content_type, "https://me:sesame@example.com/a/feed?k=sesame")]


class Site(HttpServer):
    provider, secret, document = "feed", None, rss()

    @property
    def config(self):
        return {"url": self.url}

    def answer(self, request):
        return Reply(body=self.document.encode())


A, B = "<title>A</title>", "<title>B</title>"
LINK, HOME = "<link>https://example.com/1</link>", "<link>https://example.com/</link>"
MONDAY, FRIDAY = "<pubDate>Mon, 02 Jun 2025 08:00:00 GMT</pubDate>", "<pubDate>Fri, 06 Jun 2025 08:00:00 GMT</pubDate>"
EDITIONS = {
    "no ids, links or dates": ([[A], [B, A]], ["B"]),
    "an edited title": ([[A + LINK], [B + LINK]], []),
    "a date stamped afresh": ([[A + LINK + MONDAY], [A + LINK + FRIDAY]], []),
    "a moved link": ([["<guid>1</guid>" + A + LINK], ["<guid>1</guid>" + A + HOME]], []),
    "a backdated entry": ([[A + FRIDAY], [A + FRIDAY, B + MONDAY]], ["B"]),
    "one link for all": ([[A + LINK], [B + LINK, A + LINK], [B + LINK]], ["B"]),
    "the site's own link": ([[A + HOME], [B + HOME]], ["B"]),
    "one guid for all": ([[], ["<guid>1</guid>" + B + LINK, "<guid>1</guid>" + A + HOME]], ["A", "B"]),
    "an entry listed twice": ([[], ["<guid>1</guid>" + A] * 2], ["A"]),
    "one title on two days": ([[A + MONDAY], [A + FRIDAY, A + MONDAY]], ["A"]),
    "briefly empty": ([[A, B], [], [A, B]], []),
    "no titles": ([[], ["<description>two</description>", "<description>one</description>"]], ["one", "two"]),
}


@pytest.mark.parametrize("case", EDITIONS)
def test_entries_are_told_apart(start, case):
    (first, *later), expected = EDITIONS[case]
    site = start(Site)
    site.document = rss(*first)
    reader, titles = Reader(site), []
    for edition in later:
        site.document = rss(*edition)
        titles += reader.titles()
    assert titles == expected


@pytest.mark.parametrize(
    ("encoding", "prolog", "content_type"),
    [
        ("utf-8", "", "text/xml"),
        ("utf-8", "\n\n<?xml version='1.0'?>", "text/html"),
        ("utf-8-sig", "", ""),
        ("utf-16", '<?xml version="1.0" encoding="utf-16"?>', "application/xml"),
        ("cp1251", '<?xml version="1.0" encoding="windows-1251"?>', "text/xml"),
        ("koi8-r", "", "application/rss+xml; charset=koi8-r"),
        ("shift_jis", '<?xml version="1.0" encoding="Shift_JIS"?>', "application/octet-stream"),
    ],
)
def test_any_declared_encoding_is_read(encoding, prolog, content_type):
    [item] = items_of(rss("<title>Привет</title>", prolog=prolog).encode(encoding), content_type)
    assert item.title == "Привет"


def test_atom_is_read_as_text():
    [item] = items_of(
        """<feed xmlns="http://www.w3.org/2005/Atom"><entry><id>tag:example.com,2025:1</id>
        <title>Use &lt;b&gt; tags</title><link href="../post"/><updated>2025-06-01T14:00:00+02:00</updated>
        <author><name>Editor</name></author><category term="html"/>
        <content type="html">&lt;p&gt;One&lt;/p&gt;&lt;script&gt;x()&lt;/script&gt;t&lt;i&gt;w&lt;/i&gt;o</content>
        </entry></feed>"""
    )
    assert (item.id, item.title, item.text) == ("tag:example.com,2025:1", "Use <b> tags", "One two")
    assert (item.url, item.sender, item.details) == ("https://example.com/post", "Editor", {"categories": "html"})
    assert item.occurred_at == datetime(2025, 6, 1, 12, tzinfo=UTC)


def test_ill_formed_xml_and_nonsense_dates_are_tolerated():
    [item] = items_of(rss("<guid>7</guid><title>Fish & chips&nbsp;now</title><pubDate>soon</pubDate>"))
    assert (item.title, item.occurred_at, item.url) == ("Fish & chips now", None, "")


def test_entities_are_not_expanded():
    prolog = f'<?xml version="1.0"?>\n<!DOCTYPE rss [\n<!ENTITY big "{"x" * 1000}">\n]>\n'
    [item] = items_of(rss("<title>&big;&big;</title>", prolog=prolog))
    assert "xxx" not in item.title


@pytest.mark.parametrize("body", [b"", b"<html><body>Sign in</body></html>", __file__.encode()])
def test_something_that_is_no_feed_is_an_error(body):
    with pytest.raises(ProviderError, match="does not serve an RSS or Atom feed"):
        items_of(body)


def test_an_unchanged_feed_is_not_sent_again(start):
    fake = start(FakeFeed)
    Reader(fake).fetch()
    assert fake.answer(fake.requests[-1]).status == 304


def test_a_feed_past_the_size_limit_is_refused(start, settings):
    settings.WATCHERS = {"MAX_RESPONSE_BYTES": 50}
    with pytest.raises(ProviderError, match="larger than 50 bytes"):
        Reader(start(Site))


def test_a_private_address_is_not_called(start, settings):
    site = start(Site)
    settings.SCHEDULER = {}
    with pytest.raises(ProviderError, match="private"):
        Reader(site)
    assert site.requests == []


@pytest.mark.parametrize(
    ("secret", "header"),
    [({"token": "sesame"}, "Bearer sesame"), ({"username": "me", "password": "sesame"}, "Basic bWU6c2VzYW1l")],
)
def test_a_private_feeds_credential_goes_to_its_own_host_alone(start, secret, header):
    site, other = start(Site), start(Site)
    site.secret, site.script = secret, [Reply(302, b"", {"Location": other.url})]
    Reader(site)
    assert [server.requests[0].headers["Authorization"] for server in (site, other)] == [header, None]


@pytest.mark.once
def test_a_feed_that_would_take_hours_to_parse_is_given_up_on(start, monkeypatch):
    site = start(Site)
    reader = Reader(site)
    with monkeypatch.context() as patch, pytest.raises(ProviderError, match="could not be read within"):
        patch.setattr(feed_process, "TIME_LIMIT_SECONDS", 0.2)
        site.document = rss(f"<author>{'a' * 1_000_000}</author>")
        reader.fetch()
    site.document = rss(A)
    assert reader.titles() == ["A"]
