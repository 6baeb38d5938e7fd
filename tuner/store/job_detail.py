"""One stored job in full, for `show` and `report`. Only the report's runs have task data."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from simulator.hadoop.application import ApplicationRun
from tuner.store.connection import open_database_for_reading
from tuner.store.database import Database
from tuner.store.job_repository import JobRepository
from tuner.store.job_state import JobState
from tuner.store.queries import list_jobs
from tuner.store.records import JobSource, JobSummary, LoggedDecision
from tuner.store.runs.run_repository import RunRepository
from tuner.tuning.descriptions.trial_summary import TrialSummary
from tuner.tuning.trial import Trial
from tuner.wrapper.launch_metadata import Origin
from tuner.wrapper.proposal import Purpose

_MAX_RUN_COUNT = 200
_MAX_DECISION_COUNT = 20


class StageSummary(NamedTuple):
    """One application of a job, in its latest untuned and tuned runs. Times are measured."""

    name: str
    baseline_runtime_s: float | None
    tuned_runtime_s: float | None


@dataclass(frozen=True)
class JobDetail:
    job: JobSummary
    state: JobState
    runs: Sequence[TrialSummary]  # the latest that have ended, oldest first
    stages: Sequence[StageSummary]
    decisions: Sequence[LoggedDecision]  # the latest, oldest first
    # The latest runs of each kind whose full records are retained, without those records.
    baseline_trial: Trial | None
    tuned_trial: Trial | None
    failed_trial: Trial | None

    def to_json(self) -> dict[str, Any]:
        """Return the object that `mrtune show --json` prints."""
        return self.job.to_json() | {
            "reasons": [reason.to_json() for reason in self.state.reasons],
            "left_alone": self.state.locked_keys,
            "stages": [stage._asdict() for stage in self.stages],
            "runs": [run.to_json() for run in self.runs],
            "decisions": [decision._asdict() for decision in self.decisions],
        }


def load_job_detail(job: JobSummary) -> JobDetail:
    database = _open_database()
    runs = RunRepository(database)
    state = JobRepository(database).load_state(job.id)
    latest = [
        trial for trial in runs.list_latest_trials(job.id, _MAX_RUN_COUNT) if trial.is_finished
    ]
    retained = [trial for trial in runs.list_retained_trials(job.id) if trial.applications]
    successful = [trial for trial in retained if trial.succeeded]
    baseline = _get_last([t for t in successful if t.proposal.purpose == Purpose.BASELINE])
    tuned = _get_last([trial for trial in successful if _has_best_settings(trial, state)])
    return JobDetail(
        job=job,
        state=state,
        runs=[TrialSummary.from_trial(trial) for trial in latest],
        stages=_summarize_stages(baseline, tuned),
        decisions=_load_decisions(database, job.id),
        baseline_trial=baseline,
        tuned_trial=tuned,
        failed_trial=_get_last([trial for trial in retained if trial.failed]),
    )


def load_runs(trial: Trial | None) -> Sequence[ApplicationRun]:
    """Return the full records of `trial`; none if it is None, or if they are corrupt."""
    loaded = RunRepository(_open_database()).load_readable_trials([trial] if trial else [])
    return loaded[0].runs if loaded else ()


def list_stage_names() -> Mapping[str, list[str]]:
    """Return the application names of each job's latest successful run, by job id."""
    names: dict[str, list[str]] = {}
    if database := open_database_for_reading():
        for job_id, name in database.fetch_rows(
            "SELECT jobs.id, applications.name FROM jobs JOIN applications ON job_id = jobs.id "
            "AND trial_id = (SELECT id FROM trials WHERE job_id = jobs.id AND state = 'SUCCEEDED' "
            "ORDER BY start_ms DESC LIMIT 1) WHERE source != 'history' ORDER BY submit_ms"
        ):
            names.setdefault(job_id, []).append(name)
    return names


def iterate_untuned_runs() -> Iterator[ApplicationRun]:
    """Yield the retained ordinary runs without settings from mrtune, each job's newest first."""
    for job in list_jobs():
        if job.source is not JobSource.TUNE:
            runs = RunRepository(_open_database())
            for trial in reversed(runs.list_retained_trials(job.id)):
                if trial.origin in (None, Origin.RUN) and not trial.changes:
                    yield from load_runs(trial)


def _open_database() -> Database:
    database = open_database_for_reading()
    assert database  # a job has been found in it
    return database


def _get_last(trials: Sequence[Trial]) -> Trial | None:
    return trials[-1] if trials else None


def _has_best_settings(trial: Trial, state: JobState) -> bool:
    if not state.settings:
        return False
    return trial.settings == state.settings or (
        bool(trial.changes) and trial.changes == state.best.changes
    )


def _summarize_stages(baseline: Trial | None, tuned: Trial | None) -> list[StageSummary]:
    """Return the stages in the order of submission. They are matched by their code."""
    if baseline is None:
        return []
    tuned_runtimes_s = {}
    if tuned and tuned.stage_signature == baseline.stage_signature:
        pairs = zip(baseline.stages, tuned.stages, strict=True)
        tuned_runtimes_s = {before.id: after.runtime_s for before, after in pairs}
    return [
        StageSummary(stage.name, stage.runtime_s, tuned_runtimes_s.get(stage.id))
        for stage in baseline.applications
    ]


def _load_decisions(database: Database, job_id: str) -> list[LoggedDecision]:
    rows = database.fetch_rows(
        "SELECT * FROM decisions WHERE job_id = ? AND json_valid(settings) "
        "ORDER BY rowid DESC LIMIT ?",
        job_id,
        _MAX_DECISION_COUNT,
    )
    return [
        LoggedDecision(row["time_ms"], row["status"], row["reason"], json.loads(row["settings"]))
        for row in reversed(rows)
    ]
