"""Distinguishes recorded times from the placeholders that Hadoop writes for unrecorded ones."""

from dataclasses import replace

from connectors.history.mapreduce.events import CorruptHistoryError
from simulator.hadoop.application import SUCCEEDED
from simulator.hadoop.mapreduce.records import JobRun

_MIN_TIME_MS = 10**12  # the year 2001
_MAX_TIME_MS = 10**13  # the year 2286


def parse_timestamp(value: int) -> int | None:
    """Return `value`, or None if it is 0, -1 or otherwise implausible as epoch milliseconds."""
    return int(value) if _MIN_TIME_MS <= value < _MAX_TIME_MS else None


def fill_missing_times(run: JobRun) -> JobRun:
    """Return `run` with substitutes for a `submit_ms` of 0 and an attempt's `finish_ms` of 0.

    The submit time becomes the earliest recorded time. An attempt ends when its job does.
    """
    if run.finish_ms is None and run.state == SUCCEEDED:
        raise CorruptHistoryError("the job succeeded, but has no valid finish time")
    times_ms = [run.am_start_ms, run.launch_ms, run.finish_ms]
    times_ms += [attempt.start_ms for attempt in run.attempts]
    recorded_ms = [time_ms for time_ms in times_ms if time_ms is not None]
    # A job cannot end before it is submitted: the ResourceManager's clock was wrong.
    if not run.submit_ms or run.submit_ms > (run.finish_ms or run.submit_ms):
        if not recorded_ms:
            raise CorruptHistoryError("the job has no valid submit, start or finish time")
        run = replace(run, submit_ms=min(recorded_ms), submit_time_missing=True)
    attempts = [
        attempt
        if attempt.finish_ms
        else attempt._replace(finish_ms=run.finish_ms or attempt.start_ms)
        for attempt in run.attempts
    ]
    return replace(run, attempts=attempts)
