import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

from django.core.exceptions import ValidationError

from reminders.channels.base import Address, Channel, DeliveryError, Message, Rejected, Unreachable
from reminders.conf import config

_senders = ThreadPoolExecutor(16, thread_name_prefix="apprise")
_sending: ContextVar[bool] = ContextVar("sending", default=False)


class AppriseChannel(Channel):
    """Users pick one of the operator's destinations by name: an Apprise URL can reach anything, even programs."""

    kind = "apprise"
    label = "Apprise"
    address_fields = ("destination",)

    def is_available(self) -> bool:
        return bool(config().APPRISE)

    def clean(self, user: Any, address: Address) -> Address:
        names = {name.lower(): name for name in config().APPRISE}
        if not (name := names.get(address.get("destination", "").lower())):
            raise ValidationError({"destination": f"Choose one of: {', '.join(names.values())}."})
        return {"destination": name}

    def describe(self, address: Address) -> str:
        return address["destination"]

    def needs_proof(self, user: Any, address: Address) -> bool:
        return True

    async def send(self, address: Address, message: Message) -> str:
        if not (url := config().APPRISE.get(address["destination"])):
            raise Unreachable("The operator has removed this destination.")
        return await asyncio.get_running_loop().run_in_executor(_senders, _send, url.get_secret_value(), message)


def _send(url: str, message: Message) -> str:
    import apprise

    _sending.set(True)  # for good: these threads do nothing else
    client = apprise.Apprise()
    if not client.add(url):
        raise Rejected("Apprise can't read the URL that the operator gave this destination.")
    if not client.notify(title=message.title, body=message.text, body_format=apprise.NotifyFormat.TEXT):
        raise DeliveryError("The service behind Apprise did not accept the message.")
    return "accepted"


def _from_elsewhere(record: logging.LogRecord) -> bool:
    """These libraries' log lines quote URLs, tokens included."""
    return not _sending.get()


for _name in ("apprise", "urllib3.connectionpool", "urllib3.connection", "urllib3.poolmanager"):
    logging.getLogger(_name).addFilter(_from_elsewhere)
