"""Runs checks concurrently, under one shared deadline."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, as_completed, wait
from contextlib import suppress

from simulator.errors import ClusterError


class Deadline:
    """No timeout covers a DNS lookup or a KDC, so late work is abandoned in daemon threads."""

    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self._expiry = time.monotonic() + timeout_s

    def submit[T](self, function: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return future

    def wait_for[T](self, future: Future[T]) -> bool:
        """Return whether `future` is done by the deadline."""
        return bool(wait([future], self._get_remaining_s()).done)

    def get_result[T](self, future: Future[T], peer: str) -> T:
        """Return the result of `future`, or raise a ClusterError that names `peer` on timeout."""
        if not self.wait_for(future):
            raise ClusterError(f"{peer} did not respond within {self.timeout_s:g} s")
        return future.result()

    def wait_for_any_success[T](self, futures: Iterable[Future[T]]) -> bool:
        """Return True as soon as one of `futures` succeeds, or False if none does in time."""
        with suppress(TimeoutError):
            completed = as_completed(futures, self._get_remaining_s())
            return any(future.exception() is None for future in completed)
        return False

    def _get_remaining_s(self) -> float:
        return max(self._expiry - time.monotonic(), 0)
