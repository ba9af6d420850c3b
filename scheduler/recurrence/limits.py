"""How much an expression may ask for, and how it is refused."""

from django.core.exceptions import ValidationError

MAX_LENGTH = 100_000
MAX_RULE_LENGTH = 5000
MAX_RULES = 50
MAX_COUNT = 100_000
MAX_STEPS = 120_000


def invalid(message: str, field: str = "expression") -> ValidationError:
    return ValidationError({field: message})


def quoted(text: str) -> str:
    """A piece of the input, short enough for a message."""
    return repr(text if len(text) <= 60 else f"{text[:60]}…")


class NeverFires(ValidationError):
    def __init__(self, cause: str) -> None:
        super().__init__({"expression": f"It can never fire: {cause}."})


class OverBudget(ValidationError):
    def __init__(self) -> None:
        super().__init__({"expression": "The search for its next run was given up: it never fires, or is too complex."})


class Budget:
    """The work spent on one search. A step is about the cost of looking at one day of one rule."""

    spent = 0

    def spend(self, steps: int = 1) -> None:
        self.spent += steps
        if self.spent > MAX_STEPS:
            raise OverBudget
