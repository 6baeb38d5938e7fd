"""Polling with a timeout."""

import time


def wait_until(condition, timeout_s=120, description="the condition", interval_s=0.02):
    """Return the first truthy result of `condition()`, or fail after `timeout_s` seconds."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_s} s: {description}"
        time.sleep(interval_s)
    return result
