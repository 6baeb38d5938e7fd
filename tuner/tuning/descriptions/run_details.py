"""An engine-neutral description of one finished application, for reports.

An application is a MapReduce job, a Tez DAG or a Spark application, and is one stage of its
command. Its own `TaskStage`s are the maps and reduces, the vertices, or the Spark stages.
Times that end in `_ms` are epoch milliseconds.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class Phase(NamedTuple):
    """A kind of work inside a task attempt, such as the shuffle."""

    name: str
    color: str  # as #rrggbb; must be visible on light and on dark backgrounds


class PhaseInterval(NamedTuple):
    phase: Phase
    start_ms: int
    end_ms: int


class AttemptState(StrEnum):
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    KILLED = "KILLED"


class TaskStage(NamedTuple):
    """Tasks that run the same code, on the output of the stages in `parent_names`."""

    name: str
    parent_names: tuple[str, ...] = ()


class AttemptDetails(NamedTuple):
    stage_name: str  # of its TaskStage
    task_index: int
    host: str
    state: AttemptState
    start_ms: int
    finish_ms: int
    intervals: Sequence[PhaseInterval] = ()  # consecutive; empty unless the attempt succeeded
    input_record_count: int | None = None
    failure_cause: str = ""
    diagnostics: str = ""


@dataclass(frozen=True, kw_only=True)
class RunDetails:
    """One application as it ran."""

    id: str
    name: str  # also its name as a stage of its command
    signature: Hashable  # equal for the same stage in every run of the command
    user: str
    queue: str
    state: str | None
    complete: bool  # it succeeded, with no task dropped
    diagnostics: str
    submit_ms: int
    runtime_s: float | None
    queued_s: float
    input_bytes: int
    task_stages: Sequence[TaskStage]
    phases: Sequence[Phase]  # all that its attempts can have, in legend order
    attempts: Sequence[AttemptDetails]
    memory_gb_s_by_role: Mapping[str, float]  # empty if container sizes are unknown
    summary: Sequence[tuple[str, str]]  # labels and formatted values, as `inspect` prints them

    @property
    def memory_gb_s(self) -> float | None:
        return sum(self.memory_gb_s_by_role.values()) if self.memory_gb_s_by_role else None

    @property
    def commit_s(self) -> float:
        """The time from the end of the last attempt to the end of the application."""
        if not self.attempts or self.runtime_s is None:
            return 0
        last_finish_ms = max(attempt.finish_ms for attempt in self.attempts)
        return max(self.runtime_s - (last_finish_ms - self.submit_ms) / 1000, 0)

    def group_successful_attempts(self) -> dict[str, list[AttemptDetails]]:
        """Return each task's last successful attempt, by the name of its task stage."""
        attempts: dict[str, dict[int, AttemptDetails]] = defaultdict(dict)
        for attempt in self.attempts:
            if attempt.state is AttemptState.SUCCEEDED:
                attempts[attempt.stage_name][attempt.task_index] = attempt
        return {stage.name: list(attempts[stage.name].values()) for stage in self.task_stages}

    def compute_elapsed_s_by_stage(self) -> dict[str, float]:
        """Divide the time from the first attempt's start to the last one's end among task stages.

        Time in which stages overlap counts for the stage that ends first.
        """
        finish_ms: dict[str, int] = defaultdict(int)
        for attempt in self.attempts:
            finish_ms[attempt.stage_name] = max(finish_ms[attempt.stage_name], attempt.finish_ms)
        elapsed_s = {stage.name: 0.0 for stage in self.task_stages}
        previous_ms = min((attempt.start_ms for attempt in self.attempts), default=0)
        for name in sorted(finish_ms, key=finish_ms.__getitem__):
            elapsed_s[name] = max(finish_ms[name] - previous_ms, 0) / 1000
            previous_ms = max(previous_ms, finish_ms[name])
        return elapsed_s
