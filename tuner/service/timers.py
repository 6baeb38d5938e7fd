"""Runs periodic work on one thread, at intervals that a jump of the clock does not change."""

import logging
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.interval import IntervalTrigger

_MAX_CLOCK_STEP_S = 2

logger = logging.getLogger("mrtune")


class _DelayTrigger(IntervalTrigger):  # type: ignore[misc]
    """Fires an interval after now, so that a clock far ahead has no missed runs to enumerate."""

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        next_fire_time: datetime = now + self.interval
        return next_fire_time


class Timers:
    """APScheduler keeps wall-clock times, so `check_clock` must be called every second or so."""

    def __init__(self) -> None:
        self._scheduler = BackgroundScheduler(
            executors={"default": ThreadPoolExecutor(1)},
            job_defaults={"coalesce": True, "misfire_grace_time": None},
            timezone=UTC,
        )
        self._intervals_s: Mapping[Callable[[], None], float] = {}
        self._clock_offset_s = _measure_clock_offset_s()

    def start(self) -> None:
        self._scheduler.start()

    def stop(self) -> None:
        self._scheduler.shutdown(wait=False)

    def schedule(self, intervals_s: Mapping[Callable[[], None], float]) -> None:
        """Run each function now, in this order, and then at its interval."""
        self._intervals_s = intervals_s
        for function, interval_s in intervals_s.items():
            self._scheduler.add_job(
                function,
                _DelayTrigger(seconds=interval_s, timezone=UTC),
                id=function.__name__,
                replace_existing=True,
                next_run_time=datetime.now(UTC),
            )

    def check_clock(self) -> None:
        """Schedule all work again if the wall clock has jumped against the monotonic one."""
        offset_s = _measure_clock_offset_s()
        step_s = offset_s - self._clock_offset_s
        if abs(step_s) > _MAX_CLOCK_STEP_S:
            logger.warning("The system clock jumped by %+.0f s", step_s)
            self.schedule(self._intervals_s)
        self._clock_offset_s = offset_s


def _measure_clock_offset_s() -> float:
    return datetime.now(UTC).timestamp() - time.monotonic()
