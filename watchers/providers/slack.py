from copy import deepcopy
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any

from pydantic import Field, StringConstraints, field_validator

from watchers.conf import config
from watchers.providers.base import Batch, Item, ProviderConfig, TokenSecret, WatcherProvider
from watchers.providers.errors import ProviderError, RateLimited, Refused
from watchers.providers.registry import register

REQUESTS_PER_POLL = 40
PASSING_ERRORS = {"internal_error", "fatal_error", "service_unavailable", "request_timeout", "team_added_to_org"}


class SlackConfig(ProviderConfig):
    channels: list[Annotated[str, StringConstraints(to_upper=True, max_length=20)]] = Field(
        min_length=1, max_length=20, description="Channel ids, such as C0123ABCDEF."
    )
    threads: bool = Field(True, description="Also report replies to each channel's latest 100 messages.")

    @field_validator("channels")
    @classmethod
    def ids_not_names(cls, channels: list[str]) -> list[str]:
        if not all(id_.isascii() and id_.isalnum() and id_[0] in "CDG" and not id_.isalpha() for id_ in channels):
            raise ValueError("give channel ids such as C0123ABCDEF (see the channel's details in Slack), not names")
        return list(dict.fromkeys(channels))


@register
class Slack(WatcherProvider):
    """The watermark holds the newest `ts` of each channel, and the pages still to read.

    Keeping those lets a poll stop anywhere, which it must for apps that Slack allows one request a minute.
    """

    name = "slack"
    label = "Slack"
    config_model = SlackConfig
    secret_model = TokenSecret
    details = ("channel", "thread")
    guarded = False
    watermark_outlives_config = True

    async def first_watermark(self) -> dict[str, Any]:
        me = await self._call("auth.test")
        start = {"site": me.get("url", ""), "bot": me.get("bot_id"), "newest": {}, "unread": []}
        return (await self.fetch_new(start)).watermark

    async def fetch_new(self, watermark: dict[str, Any]) -> Batch:
        state, channels = deepcopy(watermark), self.config.channels
        state["newest"] = {channel: ts for channel, ts in state["newest"].items() if channel in channels}
        state["unread"] = [step for step in state["unread"] if step["channel"] in channels]
        state["unread"] = state["unread"] or [{"channel": channel} for channel in channels]
        items: list[Item] = []
        wait = 0.0
        for done in range(REQUESTS_PER_POLL):
            try:
                found, further = await self._read(state["unread"][0], state)
            except RateLimited as limit:
                if not done:
                    raise
                wait = limit.seconds
                break
            items += found
            state["unread"][:1] = further
            if not state["unread"]:
                break
        items.sort(key=lambda item: Decimal(item.id.partition(":")[2]))
        return Batch(items, state, more=bool(state["unread"]), wait_seconds=wait)

    async def _read(self, step: dict[str, str], state: dict[str, Any]) -> tuple[list[Item], list[dict[str, str]]]:
        """One page of a channel or thread: its new messages, and the pages that it leads to."""
        channel, thread = step["channel"], step.get("thread")
        after = step.get("after") or state["newest"].get(channel)
        query = {"channel": channel, "limit": 100, "cursor": step.get("cursor")}
        if thread:
            page = await self._call("conversations.replies", **query, ts=thread, oldest=after)
        else:  # no `oldest`: it would hide the older messages whose `latest_reply` has moved
            page = await self._call("conversations.history", **query)
        if page.get("error") == "invalid_cursor":
            return [], [step | {"cursor": ""}]
        messages = page.get("messages", [])
        if "after" not in step:
            stamps = [message.get("latest_reply", message["ts"]) for message in messages]
            state["newest"][channel] = max([after or "0", *stamps], key=Decimal)
        if after is None:
            return [], []

        new = [message for message in messages if Decimal(message["ts"]) > Decimal(after)]
        further = []
        cursor = page.get("response_metadata", {}).get("next_cursor")
        if cursor and (thread or len(new) == len(messages)):
            further.append(step | {"after": after, "cursor": cursor})
        if self.config.threads and not thread:
            parents = [
                message["ts"] for message in messages if Decimal(message.get("latest_reply", 0)) > Decimal(after)
            ]
            further += [{"channel": channel, "thread": parent, "after": after} for parent in parents]
        # The app's own messages are left out, or its notifications would come back as events.
        wanted = [m for m in new if m["ts"] != thread and not (state["bot"] and m.get("bot_id") == state["bot"])]
        return [_item(message, channel, state["site"]) for message in wanted], further

    async def _call(self, method: str, **params: Any) -> dict[str, Any]:
        body = await self.get_json(
            f"{config().SLACK_URL}/{method}",
            params={name: value for name, value in params.items() if value},
            headers={"Authorization": f"Bearer {self.secret.token}"},
        )
        error = body.get("error")
        if body["ok"] or error in ("invalid_cursor", "thread_not_found"):
            return body
        if error in ("ratelimited", "rate_limited"):
            raise RateLimited
        where = f" for {params['channel']}" if "channel" in params else ""
        raise (ProviderError if error in PASSING_ERRORS else Refused)(f"Slack answered {error} to {method}{where}.")


def _item(message: dict[str, Any], channel: str, site: str) -> Item:
    ts, thread = message["ts"], message.get("thread_ts", "")
    # Integrations often leave the text empty and speak in attachments.
    parts = [
        message.get("text"),
        *(part.get("fallback") or part.get("text") for part in message.get("attachments", [])),
    ]
    text = "\n".join(filter(None, parts)).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()
    return Item(
        id=f"{channel}:{ts}",
        kind="reply" if thread not in ("", ts) else message.get("subtype", "message"),
        title=text.partition("\n")[0][:120] or "(no text)",
        text=text,
        sender=message.get("user") or message.get("username") or message.get("bot_id") or "",
        url=f"{site}archives/{channel}/p{ts.replace('.', '')}" if site else "",
        occurred_at=datetime.fromtimestamp(float(ts), UTC),
        details={"channel": channel, "thread": thread},
    )
