from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

from django.utils.http import http_date

from tests.support.http_server import HttpServer, Reply


@dataclass
class Record:
    number: int
    title: str
    created: datetime
    updated: datetime
    version: int  # rises with every change to any record
    extra: dict = field(default_factory=dict)


class FakeService(HttpServer):
    """Holds records and serves them two to a page. Its clock is far from ours, and moves only by `tick`."""

    provider = ""
    config = {}
    secret = {"token": "sesame-token"}
    page_size = 2

    def __init__(self):
        super().__init__()
        self.now = datetime(2025, 6, 1, 12, tzinfo=UTC)
        self.records = []
        self.version = 1000
        self.revoked = False
        self.limited_for = 0
        self.on_later_page = None  # called once, before a page other than the first; may return the reply

        class Handler(self.RequestHandlerClass):
            def date_time_string(handler, timestamp=None):
                return http_date(self.now.timestamp())

        self.RequestHandlerClass = Handler

    @property
    def settings(self):
        """The `WATCHERS` settings that point its provider here."""
        return {}

    def tick(self, seconds):
        self.now += timedelta(seconds=seconds)

    def add(self, title, **extra):
        self.version += 3
        self.records.append(Record(self.version, title, self.now, self.now, self.version, extra))
        return self.records[-1]

    def change(self, record, **extra):
        self.version += 3
        record.updated, record.version = self.now, self.version
        record.extra |= extra

    def answer(self, request):
        url = urlsplit(request.path)
        request.route, request.query = url.path, dict(parse_qsl(url.query))
        if self.limited_for:
            return self.rate_limit(self.limited_for)
        if self.on_later_page and self.is_later_page(request):
            hook, self.on_later_page = self.on_later_page, None
            if isinstance(reply := hook(), Reply):
                return reply
        return self.serve(request)

    def rate_limit(self, seconds):
        return Reply(429, b"", {"Retry-After": seconds})

    def cut(self, rows, offset):
        """A page, and the next page's offset if there is one."""
        start = int(offset or 0)
        end = start + self.page_size
        return rows[start:end], str(end) if end < len(rows) else None


class OAuth:
    """Mixed into a fake that issues access tokens."""

    secret = {"client_id": "client-1", "client_secret": "sesame-client", "refresh_token": "sesame-refresh"}
    rotates = False
    refresh_token = "sesame-refresh"
    access_token = None
    refreshes = 0

    def issue_token(self, request):
        expected = self.secret | {"grant_type": "refresh_token", "refresh_token": self.refresh_token}
        if self.revoked or dict(parse_qsl(request.body.decode())) != expected:
            return Reply(400, {"error": "invalid_grant"})
        self.refreshes += 1
        self.access_token = f"sesame-access-{self.refreshes}"
        tokens = {"access_token": self.access_token, "expires_in": 3599}
        if self.rotates:
            tokens["refresh_token"] = self.refresh_token = f"sesame-refresh-{self.refreshes}"
        return Reply(body=tokens)

    def has_access(self, request):
        return not self.revoked and request.headers["Authorization"] == f"Bearer {self.access_token}"


def stamp(moment, timespec="milliseconds"):
    return moment.isoformat(timespec=timespec).replace("+00:00", "Z")
