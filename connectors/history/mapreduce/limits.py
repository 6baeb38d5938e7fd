"""Bounds the time and memory spent on one history file, which any user of a cluster can write."""

import time
from typing import NamedTuple

from connectors.history.mapreduce.events import CorruptHistoryError
from simulator.units import MB

MAX_TASK_COUNT = 5_000_000
MAX_AM_ATTEMPT_COUNT = 100
MAX_STRING_LENGTH = 1000  # of a retained name, host or id

# A file may hold the first of each pair, and the second again for each task and each attempt.
# Hadoop writes about 4 lines and 5 kB for each.
_BASE_EVENT_COUNT = 10_000
_EVENT_COUNT_PER_ITEM = 16
_BASE_BYTES = 64 * MB
_BYTES_PER_ITEM = 64 * 1024
_EVENTS_PER_CLOCK_CHECK = 64
_LARGE_EVENT_BYTES = 16 * 1024  # the clock is checked after each one


class ReadLimits(NamedTuple):
    max_attempt_count: int
    max_cpu_time_s: float


COMMAND_LIMITS = ReadLimits(max_attempt_count=MAX_TASK_COUNT, max_cpu_time_s=3600)
DAEMON_LIMITS = ReadLimits(max_attempt_count=60_000, max_cpu_time_s=30)


class ReadBudget:
    """Rejects a history as soon as its size is out of proportion to the tasks that it describes."""

    def __init__(self, limits: ReadLimits) -> None:
        self._limits = limits
        self._cpu_deadline_s = time.thread_time() + limits.max_cpu_time_s
        self._event_count = 0
        self._byte_count = 0

    def charge_event(self, byte_count: int, task_count: int, attempt_count: int) -> None:
        """Count one event or blank line, after `task_count` tasks and `attempt_count` attempts."""
        self._event_count += 1
        self._byte_count += byte_count
        item_count = task_count + attempt_count
        if (
            self._event_count > _BASE_EVENT_COUNT + _EVENT_COUNT_PER_ITEM * item_count
            or self._byte_count > _BASE_BYTES + _BYTES_PER_ITEM * item_count
        ):
            raise CorruptHistoryError(
                f"too large for a job history: {self._event_count:,} lines or events "
                f"({self._byte_count / MB:,.0f} MB) describe only {attempt_count:,} task attempts"
            )
        if max(task_count, attempt_count) > self._limits.max_attempt_count:
            raise CorruptHistoryError(
                f"too large: it has over {self._limits.max_attempt_count:,} tasks or task attempts"
            )
        is_large = byte_count > _LARGE_EVENT_BYTES
        is_check_due = is_large or self._event_count % _EVENTS_PER_CLOCK_CHECK == 0
        if is_check_due and time.thread_time() > self._cpu_deadline_s:
            raise CorruptHistoryError(
                f"too large: reading it takes over {self._limits.max_cpu_time_s:g} s of CPU time"
            )
