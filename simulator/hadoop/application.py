"""The record of one finished YARN application, whichever engine ran it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from simulator.hadoop.failures import Failure, FailureCause, Role, classify_failure

SUCCEEDED = "SUCCEEDED"
FAILED = "FAILED"
KILLED = "KILLED"
MIN_ACTIVE_RUNTIME_S = 0.1  # keeps ratios and logarithms of runtimes finite


@dataclass(frozen=True)
class ApplicationRun:
    """A finished application. Times are epoch milliseconds.

    A value that the history does not record is None or absent, never zero. Each engine extends
    this class with its tasks. Pass the fields after `state` by keyword.
    """

    engine: ClassVar[str]

    job_id: str
    name: str  # with secrets redacted
    user: str
    queue: str
    state: str | None
    submit_ms: int
    am_start_ms: int | None  # when the JVM of the first ApplicationMaster attempt was up
    finish_ms: int | None
    diagnostics: str = ""  # in the form that summarize_diagnostics returns
    counters: Mapping[str, int] = field(default_factory=dict)  # totals, by counter name
    conf: Mapping[str, str] = field(default_factory=dict)  # allow-listed keys only
    pinned: Mapping[str, str] = field(default_factory=dict)  # key to what overrides a site file
    am_attempt_count: int = 1
    # If true, submit_ms is the earliest recorded time, so runtime_s excludes the queue wait.
    submit_time_missing: bool = False

    @property
    def runtime_s(self) -> float | None:
        return None if self.finish_ms is None else (self.finish_ms - self.submit_ms) / 1000

    @property
    def queued_s(self) -> float:
        """The wait for the ApplicationMaster, which no setting of the job determines."""
        return max((self.am_start_ms or 0) - self.submit_ms, 0) / 1000

    @property
    def active_runtime_s(self) -> float:
        """The runtime without the wait for the ApplicationMaster."""
        return max((self.runtime_s or 0) - self.queued_s, MIN_ACTIVE_RUNTIME_S)

    @property
    def complete(self) -> bool:
        """Whether the application produced all of its output."""
        return self.state == SUCCEEDED

    def list_failures(self) -> list[Failure]:
        """Return a failure for each failed task attempt and each ApplicationMaster restart.

        An incomplete run with no failed task attempt counts as one more ApplicationMaster failure.
        """
        failures = self.list_task_failures()
        if not failures and not self.complete:
            failures = [Failure(Role.AM, classify_failure(self.diagnostics))]
        # A history does not record why an earlier ApplicationMaster attempt ended.
        restarts = [Failure(Role.AM, FailureCause.UNKNOWN) for _ in range(1, self.am_attempt_count)]
        return failures + restarts

    def list_task_failures(self) -> list[Failure]:
        """Return a failure for each failed task attempt. Each engine overrides this."""
        return []

    def to_json(self) -> dict[str, Any]:
        """Return the stored form, for the engine's `deserialize_run`. Each engine defines it."""
        raise NotImplementedError
