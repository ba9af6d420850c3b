"""The reference site's page, as someone who is not staff uses it."""

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from reminders import service
from reminders.models import Reminder
from tests.support.http_server import HttpServer
from tests.support.processes import manage
from tests.support.site import serve_site
from tests.support.waiting import wait_until

MARKUP = "<img src=x onerror=alert(1)> Water the plants"


@pytest.mark.once
def test_a_reminder_arrives_live_and_on_a_connected_channel(open_page, user, settings):
    settings.SCHEDULER = {"ALLOWED_PRIVATE_HOSTS": ["127.0.0.1"]}
    with HttpServer() as endpoint, serve_site() as site:
        page = open_page(site.url, timezone_id="Europe/Rome")
        page.goto("/")
        page.get_by_label("Username").fill("owner")
        page.get_by_label("Password").fill("password")
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator("#live")).to_have_text("live")
        inbox, upcoming, channels = (page.get_by_role("region", name=n) for n in ("Inbox", "Upcoming", "Channels"))

        channels.get_by_role("combobox").select_option("webhook")
        for url, outcome in ("http://10.0.0.1/", "private or reserved"), (endpoint.url, "whsec_"):
            page.get_by_label("Endpoint URL").fill(url)
            page.get_by_role("button", name="Connect channel").click()
            expect(channels.get_by_text(outcome)).to_be_visible()

        page.get_by_label("Remind me to").fill(MARKUP)
        page.get_by_label("When").select_option("daily")
        page.get_by_label("Send to").select_option("all_channels")
        page.get_by_role("button", name="Add reminder").click()
        expect(upcoming).to_contain_text("9:00")
        reminder = Reminder.objects.get()
        assert (reminder.expression, reminder.timezone) == ("0 9 * * *", "Europe/Rome")

        service.snooze_reminder(reminder, seconds=1)
        wait_until(lambda: timezone.now() > reminder.next_fire_at)
        assert manage("runscheduler", "--once").returncode == 0
        expect(inbox.get_by_role("heading", name=MARKUP)).to_be_visible()
        expect(inbox).to_contain_text("webhook: delivered")
        expect(page).to_have_title("(1) Reminders · Belfry")
        assert endpoint.requests[0].json["data"]["title"] == MARKUP

        page.get_by_role("button", name="Mark read").click()
        expect(page).to_have_title("Reminders · Belfry")
        page.get_by_role("button", name="Cancel").click()
        expect(upcoming.get_by_role("listitem")).to_have_count(0)

        page.route("**/api/**", lambda route: route.abort())
        service.notify(owner=user, title="While the API is down")
        expect(page.locator("#problem")).to_contain_text("could not be updated")
        page.unroute("**/api/**")
        service.notify(owner=user, title="Once it is back")
        expect(page.locator("#problem")).to_be_hidden()
