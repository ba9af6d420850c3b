"""The optional `WATCHERS` setting."""

from functools import cache
from typing import Annotated, Any

from django.conf import settings
from django.core.signals import setting_changed
from django.dispatch import receiver
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PositiveInt

BaseUrl = Annotated[str, Field(pattern=r"^https?://[^\s/]+"), AfterValidator(lambda url: url.rstrip("/"))]


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    MIN_POLL_INTERVAL_SECONDS: PositiveInt = 15
    MAX_WATCHERS_PER_OWNER: PositiveInt = 100
    MAX_RESPONSE_BYTES: PositiveInt = 10 * 1024 * 1024
    POLL_TIMEOUT_SECONDS: PositiveInt = 120
    # More notifications than this from one watcher within the window are gathered into a digest.
    DIGEST_THRESHOLD: PositiveInt = 10
    DIGEST_WINDOW_SECONDS: PositiveInt = 600
    EVENT_RETENTION_DAYS: PositiveInt = 30

    GITHUB_URL: BaseUrl = "https://api.github.com"
    GMAIL_URL: BaseUrl = "https://gmail.googleapis.com/gmail/v1"
    GOOGLE_CALENDAR_URL: BaseUrl = "https://www.googleapis.com/calendar/v3"
    GOOGLE_CONSENT_URL: BaseUrl = "https://accounts.google.com/o/oauth2/v2/auth"
    GOOGLE_TOKEN_URL: BaseUrl = "https://oauth2.googleapis.com/token"
    LINEAR_URL: BaseUrl = "https://api.linear.app"
    SLACK_URL: BaseUrl = "https://slack.com/api"


@cache
def config() -> Config:
    return Config.model_validate(getattr(settings, "WATCHERS", {}))


@receiver(setting_changed)
def _forget(setting: str, **kwargs: Any) -> None:
    if setting == "WATCHERS":
        config.cache_clear()
