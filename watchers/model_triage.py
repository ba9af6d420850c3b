"""The question that is put to the model, and its memory of earlier ones."""

from typing import Any

Question: Any = Any
Answer: Any = Any


def is_available() -> bool:
    return False
