from datetime import datetime

from tests.support.http_server import Reply
from tests.watchers.fakes.base import FakeService, OAuth, stamp


def failure(status, kind, code, headers=None):
    return Reply(status, {"errors": [{"message": kind, "extensions": {"type": kind, "code": code}}]}, headers or {})


class FakeLinear(FakeService):
    provider = "linear"

    @property
    def settings(self):
        return {"LINEAR_URL": self.url}

    def rate_limit(self, seconds):
        reset = int(self.now.timestamp() + seconds) * 1000
        headers = {"X-RateLimit-Requests-Remaining": 0, "X-RateLimit-Requests-Reset": reset}
        return failure(400, "ratelimited", "RATELIMITED", headers)

    def is_later_page(self, request):
        return request.route == "/graphql" and request.json["variables"]["after"]

    def has_access(self, request):
        return not self.revoked and request.headers["Authorization"] == "sesame-token"

    def serve(self, request):
        if request.route == "/oauth/token":
            return self.issue_token(request)
        if not self.has_access(request):
            return failure(401, "authentication error", "AUTHENTICATION_ERROR")
        assert f"{self.listing}(first:" in request.json["query"]
        variables = request.json["variables"]
        since = datetime.fromisoformat(variables["filter"]["updatedAt"]["gte"])
        team = variables["filter"].get("team", {"key": {"eq": "ENG"}})["key"]["eq"]
        before = int(variables["after"] or self.version + 1)
        matching = [r for r in self.records if r.updated >= since and r.version < before and team == "ENG"]
        page, more = self.cut(sorted(matching, key=lambda record: -record.version), 0)
        info = {"hasNextPage": bool(more), "endCursor": str(page[-1].version) if page else None}
        return Reply(body={"data": {self.listing: {"nodes": [self.node(r) for r in page], "pageInfo": info}}})

    def issue(self, record):
        key = f"ENG-{record.number}"
        return {"identifier": key, "title": record.title, "url": f"https://linear.app/acme/issue/{key}"}


class FakeLinearNotifications(FakeLinear):
    listing = "notifications"

    def node(self, record):
        node = {"id": f"n-{record.number}", "type": "issueMention", "createdAt": stamp(record.created), "actor": None}
        return node | {"issue": self.issue(record)} | record.extra


class FakeLinearIssues(OAuth, FakeLinear):
    listing = "issues"
    config = {"watch": "issues", "team": "eng"}
    rotates = True

    def node(self, record):
        return {"id": f"i-{record.number}", "updatedAt": stamp(record.updated), **self.issue(record)} | record.extra
