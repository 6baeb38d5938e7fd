"""Reads the memory that a job's tasks used from their counters."""

from __future__ import annotations

from typing import NamedTuple

from simulator.hadoop.failures import FailureCause, Role, extract_failures
from simulator.hadoop.mapreduce.effective_settings import (
    DEFAULT_TASK_TIMEOUT_MS,
    get_task_timeout_ms,
    runs_child_process,
)
from simulator.hadoop.mapreduce.records import JobRun, TaskAttempt
from simulator.units import MB

_REPORTS_PER_TIMEOUT = 100  # the default of mapreduce.task.progress-report.interval


class MemoryUsage(NamedTuple):
    """Amounts of memory in MB. One that the counters lack is 0."""

    heap_mb: float  # committed, which is an upper bound on what was live
    physical_mb: float  # of the container's whole process tree
    virtual_mb: float


def get_attempt_memory(attempt: TaskAttempt) -> MemoryUsage:
    """Return the highest usage that `attempt` recorded, which may be only its last sample."""

    def get_highest_mb(counter: str) -> float:
        max_counter = f"{attempt.kind.upper()}_{counter}_MAX"
        return max(attempt.counters.get(counter, 0), attempt.counters.get(max_counter, 0)) / MB

    return MemoryUsage(
        heap_mb=attempt.counters.get("COMMITTED_HEAP_BYTES", 0) / MB,
        physical_mb=get_highest_mb("PHYSICAL_MEMORY_BYTES"),
        virtual_mb=get_highest_mb("VIRTUAL_MEMORY_BYTES"),
    )


def get_peak_memory(job: JobRun, role: str) -> MemoryUsage | None:
    """Return the true peak over the attempts of `role`, or None if the history has none.

    There is none for the ApplicationMaster, for a role without tasks, before Hadoop 3 (whose
    counters are the last sample), for a child process that ended before it was sampled, and for a
    role that was killed at an unrecorded size. A role without a true peak must not shrink.
    """
    attempts = [attempt for attempt in job.attempts if attempt.kind == role]
    max_counter = f"{role.upper()}_PHYSICAL_MEMORY_BYTES_MAX"
    sampled = [attempt for attempt in attempts if attempt.counters.get(max_counter)]
    if not sampled or role in find_killed_roles(job):
        return None
    longest_s = max(attempt.duration_s for attempt in sampled)
    # The first interval may pass while the JVM and its child process start.
    if runs_child_process(job.conf) and longest_s < 2 * _get_sampling_interval_s(job):
        return None
    heap_mb, physical_mb, virtual_mb = map(max, zip(*map(get_attempt_memory, attempts)))
    return MemoryUsage(heap_mb, physical_mb, virtual_mb) if heap_mb else None


def find_killed_roles(job: JobRun) -> set[str]:
    """Return the roles that may have run out of memory, although no diagnostics say so."""
    failures = extract_failures([job])
    roles: set[str] = {role for role, cause in failures if cause == FailureCause.KILLED}
    if job.am_attempt_count > 1:
        roles.add(Role.AM)
    return roles


def _get_sampling_interval_s(job: JobRun) -> float:
    """Return the time between a task's progress reports, each of which samples its memory."""
    return max(get_task_timeout_ms(job.conf), DEFAULT_TASK_TIMEOUT_MS) / _REPORTS_PER_TIMEOUT / 1000
