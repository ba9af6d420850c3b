import hashlib
from datetime import datetime
from urllib.parse import urlencode

from django.utils.http import http_date, parse_http_date

from tests.support.http_server import Reply
from tests.watchers.fakes.base import FakeService, stamp


class FakeGitHub(FakeService):
    provider = "github"
    poll_interval = 0

    @property
    def settings(self):
        return {"GITHUB_URL": self.url}

    def rate_limit(self, seconds):
        headers = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(self.now.timestamp()) + seconds}
        return Reply(403, {"message": "API rate limit exceeded"}, headers)

    def is_later_page(self, request):
        return "offset" in request.query

    def serve(self, request):
        if self.revoked or request.headers["Authorization"] != "Bearer sesame-token":
            return Reply(401, {"message": "Bad credentials"})
        if request.route != self.route:
            return Reply(404, {"message": "Not Found"})
        assert self.required.items() <= request.query.items()
        since = datetime.strptime(request.query["since"], "%Y-%m-%dT%H:%M:%S%z")
        matching = [record for record in self.records if record.updated.replace(microsecond=0) > since]
        page, offset = self.cut(sorted(matching, key=lambda record: -record.version), request.query.get("offset"))
        rows = [self.row(record) for record in page]
        headers, unchanged = self.validate(request, rows)
        if offset:
            headers["Link"] = f'<{self.url}{self.route}?{urlencode(request.query | {"offset": offset})}>; rel="next"'
        headers["X-Poll-Interval"] = self.poll_interval
        return Reply(304, b"", headers) if unchanged else Reply(200, rows, headers)


class FakeGitHubNotifications(FakeGitHub):
    route = "/notifications"
    required = {"all": "true"}

    def validate(self, request, rows):
        modified = int(max((record.updated.timestamp() for record in self.records), default=0))
        asked = request.headers["If-Modified-Since"]
        return {"Last-Modified": http_date(modified)}, asked and parse_http_date(asked) >= modified

    def row(self, record):
        subject = {"title": record.title, "type": "PullRequest", "url": f"{self.url}/repos/acme/app/pulls/7"}
        return {
            "id": str(record.number),
            "reason": "mention",
            "updated_at": stamp(record.updated, "seconds"),
            "subject": subject | record.extra,
            "repository": {"full_name": "acme/app"},
        }


class FakeGitHubIssues(FakeGitHub):
    config = {"repository": "acme/app"}
    route = "/repos/acme/app/issues"
    required = {"state": "all", "sort": "updated", "direction": "desc"}

    def validate(self, request, rows):
        etag = f'W/"{hashlib.sha256(repr(rows).encode()).hexdigest()}"'
        return {"ETag": etag}, request.headers["If-None-Match"] == etag

    def row(self, record):
        return {
            "id": record.number,
            "number": record.number,
            "title": record.title,
            "body": None,
            "user": None,
            "state": "open",
            "updated_at": stamp(record.updated, "seconds"),
            "html_url": f"https://github.com/acme/app/issues/{record.number}",
        } | record.extra
