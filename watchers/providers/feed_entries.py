"""From the bytes of an RSS or Atom document to entries that can be told apart."""

import hashlib
import io
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

import feedparser
from feedparser.encodings import convert_to_utf8

from watchers.providers.base import Item
from watchers.providers.errors import ProviderError
from watchers.providers.markup import plain_text

MAX_ENTRIES = 20_000


class Entry(NamedTuple):
    item: Item
    # The first says whether the entry is new. The other is kept for the day when its id or link becomes
    # shared with another entry, or stops being so.
    fingerprints: tuple[str, str]


def read_entries(body: bytes, content_type: str, url: str) -> list[Entry]:
    """The document's entries, oldest first."""
    document = convert_to_utf8({"content-type": content_type}, body, {})
    parsed = feedparser.parse(
        # A stream, since feedparser would open a path; without entities, which could expand to any size.
        io.BytesIO(document.replace(b"<!ENTITY", b"<!IGNORED")),
        response_headers={"content-type": "application/xml; charset=utf-8"},
        sanitize_html=False,
        resolve_relative_uris=False,
    )
    if not parsed.get("version") and not parsed.entries:
        raise ProviderError("The address does not serve an RSS or Atom feed.")
    if len(parsed.entries) > MAX_ENTRIES:
        raise ProviderError(f"The feed lists more than {MAX_ENTRIES:,} entries.")

    distinct = {_content_key(raw): raw for raw in reversed(parsed.entries)}
    uses = Counter(map(_name, distinct.values()))
    entries = []
    for key, raw in distinct.items():
        name = _name(raw)
        if name and uses[name] == 1 and (raw.get("id") or name != parsed.feed.get("link")):
            entries.append(Entry(_item(raw, name, url), (_hash(name), key)))
        else:
            entries.append(Entry(_item(raw, key, url), (key, _hash(name))))
    if all(entry.item.occurred_at for entry in entries):
        entries.sort(key=lambda entry: entry.item.occurred_at or 0)
    return entries


def _name(raw: Any) -> str:
    enclosures = [enclosure.get("href") for enclosure in raw.get("enclosures", [])]
    return next(filter(None, [raw.get("id"), raw.get("link"), *enclosures]), "")


def _content_key(raw: Any) -> str:
    """What tells apart entries that share a name, or have none. Entries equal in this are one entry."""
    if raw.get("id"):
        return _hash(repr([raw["id"], raw.get("link")]))
    title, published = raw.get("title"), raw.get("published")
    return _hash(repr([_name(raw), title, published, "" if title and published else raw.get("summary")]))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _item(raw: Any, id_: str, feed_url: str) -> Item:
    text = _text(raw.get("summary_detail") or next(iter(raw.get("content", [])), None))
    return Item(
        id=id_,
        kind="entry",
        title=_text(raw.get("title_detail")) or text[:120] or "(untitled)",
        text=text,
        sender=raw.get("author", ""),
        url=_link(raw, feed_url),
        occurred_at=_date(raw),
        details={"categories": ", ".join(tag.get("term") or "" for tag in raw.get("tags", []))},
    )


def _text(element: Any) -> str:
    if not element:
        return ""
    return " ".join(element["value"].split()) if element["type"] == "text/plain" else plain_text(element["value"])


def _link(raw: Any, feed_url: str) -> str:
    link = raw.get("link", "")
    if link == raw.get("id") and "://" not in link:  # feedparser offers any guid as a link
        return ""
    with suppress(ValueError):
        base = urlsplit(feed_url)  # its password and query may be secret
        return link and urljoin(f"{base.scheme}://{base.netloc.rpartition('@')[2]}{base.path}", link)
    return ""


def _date(raw: Any) -> datetime | None:
    # Read as a plain dict: feedparser warns when it stands one of these in for the other.
    if parts := dict.get(raw, "published_parsed") or dict.get(raw, "updated_parsed"):
        with suppress(ValueError):
            return datetime(parts[0], parts[1], parts[2], parts[3], parts[4], parts[5], tzinfo=UTC)
    return None
