"""One poll: ask the provider, then store its items and its watermark in one transaction."""

from functools import partial
from typing import Any

import pydantic
from asgiref.sync import sync_to_async

from scheduler import PermanentError, db, redaction
from scheduler.batching import batched
from scheduler.context import Context
from scheduler.exceptions import RetryAfter
from scheduler.models import Credential
from scheduler.models.encrypted import UnreadableSecret, seal
from scheduler.validation import describe_problems
from watchers import intake, triage
from watchers.models import Watcher
from watchers.providers import Batch, ProviderError, RateLimited, Refused, WatcherProvider, providers

TASK = "watcher.poll"
LONGEST_WAIT = 24 * 3600


@batched
def watcher_of(schedule_ids: list[Any]) -> list[Watcher | None]:
    found = Watcher.objects.filter(schedule_id__in=schedule_ids).select_related("credential")
    by_schedule = {watcher.schedule_id: watcher for watcher in found}
    return [by_schedule.get(pk) for pk in schedule_ids]


async def poll(context: Context) -> dict[str, Any] | None:
    """Returns None when there was no news, which leaves no run in the history."""
    if (watcher := await watcher_of(context.schedule_id)) is None:
        return None
    try:
        provider = provider_for(watcher)
        if watcher.watermark is None:
            batch = Batch([], await provider.first_watermark())
        else:
            batch = await provider.fetch_new(watcher.watermark["at"])
    except RateLimited as limit:
        return {"rate_limited_seconds": min(max(limit.seconds, 1), LONGEST_WAIT)}
    except Refused as error:
        raise PermanentError(str(error)) from None
    except ProviderError as error:
        raise RetryAfter(0, str(error)) from None  # fails the run, with no traceback: the fault is not in this code

    # Wrapped, so that a provider's watermark may be any JSON, even null.
    state = {
        "watermark": {"at": batch.watermark},
        "backlog": batch.more,
        "wait_seconds": min(batch.wait_seconds, LONGEST_WAIT),
    }
    if not batch.items and all(getattr(watcher, name) == value for name, value in state.items()):
        return None
    count = await commit_with_others((context, watcher, batch, state))
    return {"events": count} if count else None


@batched
def commit_with_others(polls: list[tuple[Context, Watcher, Batch, dict[str, Any]]]) -> list[int]:
    """Polls that end together share a transaction, which spares SQLite's one write lock."""
    with db.atomic():
        return [commit(*each) for each in polls]


def commit(context: Context, polled: Watcher, batch: Batch, state: dict[str, Any]) -> int:
    """Store nothing if the run was taken over, or the watcher deleted or pointed elsewhere, during the fetch."""
    same_source = Watcher.objects.filter(pk=polled.pk, generation=polled.generation)
    if not (context.still_current() and same_source.update(**state) and batch.items):
        return 0
    watcher = same_source.defer("watermark").get()
    found = intake.store(watcher, batch.items)
    triage.begin(watcher, found)
    return len(found)


def provider_for(watcher: Watcher) -> WatcherProvider:
    if watcher.provider not in providers:
        raise ProviderError(f"This release has no provider named {watcher.provider}.")
    credential = watcher.credential
    try:
        secret = credential.reveal() if credential and credential.owner_id == watcher.owner_id else None
        return providers[watcher.provider](watcher.config, secret, partial(sync_to_async(save_tokens), credential))
    except UnreadableSecret as error:
        raise Refused(str(error)) from None
    except pydantic.ValidationError as error:
        raise Refused(f"Its settings or its credential no longer fit. {' '.join(describe_problems(error))}") from None


def save_tokens(credential: Any, tokens: dict[str, str]) -> None:
    """Unless the owner has replaced the secret in the meantime."""
    redaction.remember(tokens)
    with db.atomic():
        row = Credential.objects.filter(pk=credential.pk)
        current = row.select_for_update().first()
        if current and current.reveal() == (secret := credential.reveal()):
            credential.sealed = seal(secret | tokens)
            row.update(sealed=credential.sealed)
