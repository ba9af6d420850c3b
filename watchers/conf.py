"""The optional `WATCHERS` setting."""

from typing import Annotated

from pydantic import AfterValidator, Field, PositiveInt

from scheduler.conf import Section, settings_reader

BaseUrl = Annotated[str, Field(pattern=r"^https?://[^\s/]+"), AfterValidator(lambda url: url.rstrip("/"))]


class WatcherSettings(Section):
    MIN_POLL_INTERVAL_SECONDS: PositiveInt = 15
    MAX_WATCHERS_PER_OWNER: PositiveInt = 100
    MAX_RESPONSE_BYTES: PositiveInt = 10 * 1024 * 1024
    # A watcher sends at most this many notifications in a window; what doesn't fit goes into a digest.
    DIGEST_THRESHOLD: PositiveInt = 10
    DIGEST_WINDOW_SECONDS: PositiveInt = 600

    GITHUB_URL: BaseUrl = "https://api.github.com"
    GMAIL_URL: BaseUrl = "https://gmail.googleapis.com/gmail/v1"
    GOOGLE_CALENDAR_URL: BaseUrl = "https://www.googleapis.com/calendar/v3"
    GOOGLE_CONSENT_URL: BaseUrl = "https://accounts.google.com/o/oauth2/v2/auth"
    GOOGLE_TOKEN_URL: BaseUrl = "https://oauth2.googleapis.com/token"
    LINEAR_URL: BaseUrl = "https://api.linear.app"
    SLACK_URL: BaseUrl = "https://slack.com/api"


config = settings_reader("WATCHERS", WatcherSettings)
