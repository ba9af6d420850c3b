class OutboundError(Exception):
    """A request got no usable reply. The message holds no path, query or header, so it may be stored and shown."""


class BlockedAddress(OutboundError):
    """The host is, or resolves to, an address that users may not reach."""

    def __init__(self, host: str) -> None:
        super().__init__(
            f'{host} is a private or reserved address. An operator can allow it in SCHEDULER["ALLOWED_PRIVATE_HOSTS"].'
        )


class ResponseTooLarge(OutboundError):
    """The reply, once decompressed, is longer than the caller allows."""
