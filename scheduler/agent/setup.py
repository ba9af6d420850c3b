from scheduler import llm
from scheduler.conf import config


def missing_setup() -> str:
    """What the operator has yet to do before a turn can run; empty if nothing."""
    return "" if config().AGENT else llm.missing_setup()
