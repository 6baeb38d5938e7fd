"""The engine-neutral summary of one YARN application, which holds no task data."""

from collections.abc import Mapping
from dataclasses import dataclass

from simulator.hadoop.failures import Failure

_MIN_RUNTIME_S = 0.1


@dataclass(frozen=True, kw_only=True)
class ApplicationSummary:
    """What listings, savings and drift detection need. It outlives the full record."""

    id: str
    engine: str
    name: str
    code_digest: str  # the same for each run of one stage of a command
    complete: bool
    submit_ms: int
    finish_ms: int
    runtime_s: float | None
    queued_s: float
    memory_gb_s: float
    input_bytes: int
    task_count: int
    settings_applied: bool  # its recorded configuration has all of its trial's changes
    failure_counts: tuple[tuple[Failure, int], ...]
    peak_memory_mb: Mapping[str, float]  # by the id of the container or heap parameter

    @property
    def active_runtime_s(self) -> float:
        return max((self.runtime_s or 0) - self.queued_s, _MIN_RUNTIME_S)

    def list_failures(self) -> list[Failure]:
        """Return each failure as often as it occurred."""
        return [failure for failure, count in self.failure_counts for _ in range(count)]
