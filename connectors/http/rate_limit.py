"""Limits the rate of this process's requests to all services together."""

import threading
import time

_lock = threading.Lock()
_next_request_time = 0.0


def wait_for_request_slot(requests_per_second: float) -> None:
    global _next_request_time
    with _lock:
        now = time.monotonic()
        start_time = max(_next_request_time, now)
        _next_request_time = start_time + 1 / requests_per_second
    time.sleep(start_time - now)
