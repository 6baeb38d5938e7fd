"""The record of one finished MapReduce job. Times are epoch milliseconds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from simulator.hadoop.application import FAILED, SUCCEEDED, ApplicationRun
from simulator.hadoop.failures import Failure, FailureCause, Role, classify_failure

MAP = "map"
REDUCE = "reduce"

# The values of JobRun.pinned: what overrides a site file. They are stored, and shown in JSON.
JOB_CODE = "job code"
COMMAND_LINE = "the command line"
FINAL = "final"
HIVE_SERVER = "HiveServer2, whose allow-list lacks it"

# Stored key to field of JobRun. The keys and the order of TaskAttempt's fields never change.
_STORED_FIELDS = {
    "job_id": "job_id",
    "name": "name",
    "user": "user",
    "queue": "queue",
    "state": "state",
    "submit_ms": "submit_ms",
    "master_start_ms": "am_start_ms",
    "launch_ms": "launch_ms",
    "finish_ms": "finish_ms",
    "maps": "maps",
    "reduces": "reduces",
    "uber": "uber",
    "diagnostics": "diagnostics",
    "counters": "counters",
    "conf": "conf",
    "pinned": "pinned",
}
# These are stored under their own names, and only if they differ from their defaults.
_OPTIONAL_FIELDS = ("am_attempt_count", "submit_time_missing")


class TaskAttempt(NamedTuple):
    """One attempt at a task, in its own container."""

    kind: str  # MAP or REDUCE
    task: int
    state: str  # SUCCEEDED, FAILED or KILLED
    host: str  # the NodeManager, as host:port
    rack: str
    locality: str  # NODE_LOCAL, RACK_LOCAL, OFF_SWITCH, or empty if not recorded
    start_ms: int
    finish_ms: int
    input_done_ms: int | None  # a map's last record, or a reducer's last fetch
    merge_done_ms: int | None  # reducers only
    counters: Mapping[str, int]  # Hadoop's built-in counters; an unrecorded one is absent
    diagnostics: str  # in the form that summarize_diagnostics returns

    @property
    def duration_s(self) -> float:
        return max(self.finish_ms - self.start_ms, 0) / 1000


@dataclass(frozen=True)
class JobRun(ApplicationRun):
    """A finished MapReduce job, with its task attempts."""

    engine: ClassVar[str] = "mapreduce"

    launch_ms: int | None = None  # when the ApplicationMaster had initialized the job
    maps: int | None = None
    reduces: int | None = None
    uber: bool = False
    attempts: Sequence[TaskAttempt] = ()

    @property
    def complete(self) -> bool:
        """Whether the job and all its tasks succeeded: a job may be set to tolerate failures."""
        return self.state == SUCCEEDED and all(
            task_count is not None and len(self.get_successful_attempts(kind)) >= task_count
            for kind, task_count in ((MAP, self.maps), (REDUCE, self.reduces))
        )

    def get_successful_attempts(self, kind: str) -> list[TaskAttempt]:
        """Return the last successful attempt of each task of this `kind`, in task order."""
        by_task = {
            attempt.task: attempt
            for attempt in self.attempts
            if attempt.kind == kind and attempt.state == SUCCEEDED
        }
        return [by_task[task] for task in sorted(by_task)]

    def list_task_failures(self) -> list[Failure]:
        """Return a failure for each attempt that failed, or was killed without an explanation."""
        failures = []
        for attempt in self.attempts:
            if attempt.state != SUCCEEDED:
                cause = classify_failure(attempt.diagnostics)
                if attempt.state == FAILED or cause == FailureCause.KILLED:
                    failures.append(Failure(Role(attempt.kind), cause))
        return failures

    def to_json(self) -> dict[str, Any]:
        """Return the stored form, whose keys are a released format."""
        stored = {key: getattr(self, name) for key, name in _STORED_FIELDS.items()}
        for name in _OPTIONAL_FIELDS:
            if getattr(self, name) != getattr(JobRun, name):
                stored[name] = getattr(self, name)
        return {**stored, "attempts": [list(attempt) for attempt in self.attempts]}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> JobRun:
        """Return the run that `to_json` stored."""
        fields = {name: stored[key] for key, name in _STORED_FIELDS.items() if key in stored}
        fields.update({name: stored[name] for name in _OPTIONAL_FIELDS if name in stored})
        return cls(**fields, attempts=[TaskAttempt(*row) for row in stored["attempts"]])
