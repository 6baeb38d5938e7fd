"""Summarizes one finished job from its history."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from statistics import median
from typing import Any

from simulator.errors import ConfigurationError
from simulator.hadoop.mapreduce.effective_settings import get_effective_conf
from simulator.hadoop.mapreduce.records import MAP, REDUCE, JobRun


@dataclass(frozen=True)
class TaskSummary:
    """The tasks of one kind. The field names are JSON keys."""

    finished: int
    median_s: float | None
    longest_s: float | None
    failed_attempts: int
    killed_attempts: int


@dataclass(frozen=True)
class RunSummary:
    """The field names are the keys of `inspect --json`."""

    job_id: str
    name: str
    user: str
    queue: str
    state: str | None
    complete: bool
    submit_ms: int | None
    runtime_s: float | None  # from the earliest recorded time, if `submit_ms` is None
    maps: int | None
    reduces: int | None
    uber: bool
    tasks: Mapping[str, TaskSummary]  # by task kind
    diagnostics: str | None
    first_failure: str | None
    counters: Mapping[str, int]
    settings: Mapping[str, str]  # the effective value of each tunable key
    settings_problem: str | None  # why `settings` is empty
    pinned: Mapping[str, str]  # key to who overrides the site files

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def get_nondefault_settings(self) -> dict[str, str]:
        """Return the settings that differ from Hadoop's defaults."""
        defaults = get_effective_conf({})
        return {key: value for key, value in self.settings.items() if value != defaults.get(key)}


def summarize_run(run: JobRun) -> RunSummary:
    settings: dict[str, str] = {}
    settings_problem = None
    if not run.conf:
        settings_problem = "no configuration was found beside the history"
    else:
        try:
            settings = get_effective_conf(run.conf)
        except ConfigurationError as error:  # often the cause of the job's failure
            settings_problem = str(error)
    failures = (attempt.diagnostics for attempt in run.attempts if attempt.state == "FAILED")
    return RunSummary(
        job_id=run.job_id,
        name=run.name,
        user=run.user,
        queue=run.queue,
        state=run.state,
        complete=run.complete,
        submit_ms=None if run.submit_time_missing else run.submit_ms,
        runtime_s=run.runtime_s,
        maps=run.maps,
        reduces=run.reduces,
        uber=run.uber,
        tasks={kind: _summarize_tasks(run, kind) for kind in (MAP, REDUCE)},
        diagnostics=run.diagnostics or None,
        first_failure=next(failures, None),
        counters=dict(run.counters),
        settings=settings,
        settings_problem=settings_problem,
        pinned={key: source for key, source in run.pinned.items() if key in settings},
    )


def _summarize_tasks(run: JobRun, kind: str) -> TaskSummary:
    durations_s = [attempt.duration_s for attempt in run.get_successful_attempts(kind)]
    states = [attempt.state for attempt in run.attempts if attempt.kind == kind]
    return TaskSummary(
        finished=len(durations_s),
        median_s=round(median(durations_s), 3) if durations_s else None,
        longest_s=max(durations_s, default=None),
        failed_attempts=states.count("FAILED"),
        killed_attempts=states.count("KILLED"),
    )
