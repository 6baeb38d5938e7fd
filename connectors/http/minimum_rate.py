"""Enforces a minimum transfer rate, because a socket's timeout restarts with each byte."""

import http.client
import io
import time
from functools import cache
from typing import Any

MIN_BYTES_PER_S = 2**14
MAX_LAG_S = 30.0  # how far a reply may fall behind that rate


class _MinimumRateReader(io.RawIOBase):
    """Counts only the time spent waiting for `source`, so a slow consumer causes no timeout."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self._lag_s = 0.0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        start_time = time.monotonic()
        byte_count: int = self._source.readinto(buffer)
        delay_s = time.monotonic() - start_time - byte_count / MIN_BYTES_PER_S
        self._lag_s = max(self._lag_s + delay_s, 0)
        if self._lag_s > MAX_LAG_S:
            raise TimeoutError
        return byte_count

    def close(self) -> None:
        self._source.close()
        super().close()


class _MinimumRateResponse(http.client.HTTPResponse):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fp = io.BufferedReader(_MinimumRateReader(self.fp.detach()))


@cache
def add_minimum_rate(connection_class: type) -> type:
    """Return a subclass of `connection_class` that times out on slow headers and bodies."""
    attributes = {"response_class": _MinimumRateResponse}
    return type(connection_class.__name__, (connection_class,), attributes)
