"""Stateful stand-ins for the watched services, on loopback."""

from tests.watchers.fakes.feed import FakeFeed
from tests.watchers.fakes.github import FakeGitHubIssues, FakeGitHubNotifications
from tests.watchers.fakes.google import FakeCalendar, FakeGmail
from tests.watchers.fakes.linear import FakeLinearIssues, FakeLinearNotifications
from tests.watchers.fakes.slack import FakeSlack

FAKES = [
    FakeCalendar,
    FakeFeed,
    FakeGitHubIssues,
    FakeGitHubNotifications,
    FakeGmail,
    FakeLinearIssues,
    FakeLinearNotifications,
    FakeSlack,
]
