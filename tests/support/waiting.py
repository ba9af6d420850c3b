import time


def wait_until(condition, timeout=60, message=None):
    """Return the condition's first truthy value; fail if none comes in time."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, message() if message else f"still waiting after {timeout} s"
        time.sleep(0.02)
    return value
