"""What the management commands share."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import ObjectDoesNotExist
from django.core.management.base import CommandError


def printable(text: str) -> str:
    """Someone else's text must not be able to drive the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def table(rows: Sequence[Sequence[Any]]) -> Iterator[str]:
    cells = [[printable("-" if cell is None else str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def find_user(username: str) -> Any:
    try:
        return get_user_model()._default_manager.get_by_natural_key(username.strip())
    except ObjectDoesNotExist:
        raise CommandError(f"There is no user {username!r}.") from None
