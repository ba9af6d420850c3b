"""The `REMINDERS` setting."""

from django.conf import settings
from pydantic import BaseModel, ConfigDict, SecretStr


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, str_strip_whitespace=True)

    CHANNELS: list[str] = []
    FROM_EMAIL: str | None = None
    TELEGRAM_BOT_TOKEN: SecretStr = SecretStr("")
    TELEGRAM_BOT_USERNAME: str = ""
    TELEGRAM_API_URL: str = "https://api.telegram.org"
    SLACK_BOT_TOKEN: SecretStr = SecretStr("")
    SLACK_API_URL: str = "https://slack.com/api"
    APPRISE: dict[str, SecretStr] = {}


def config() -> Config:
    return Config(**getattr(settings, "REMINDERS", {}))
