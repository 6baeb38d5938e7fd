"""Stores runs: those that the daemon reads from history, and those of `tune` and `validate`."""

import json
import sqlite3
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tuner.store.database import Database
from tuner.store.job_repository import request_decision
from tuner.store.properties import Property
from tuner.store.records import JobSource
from tuner.store.runs.skipped_histories import SkippedHistory, insert_skipped_history
from tuner.store.runs.trial_rows import encode_run, insert_application, insert_trial
from tuner.tuning.application_summary import ApplicationSummary
from tuner.tuning.trial import Trial, TrialState
from tuner.wrapper.launch_metadata import Origin, compute_digest

_MAX_CLOCK_SKEW_MS = 300_000
_FIRST_OUTCOME = json.dumps(
    {"status": "learning", "reason": "It has no finished run or confirmed tuning yet."}
)


class JobIdentity(NamedTuple):
    """The columns that say whose job this is."""

    id: str
    source: JobSource
    name: str
    user: str
    queue: str


class AssignedApplication(NamedTuple):
    """One application from the history, ready to be stored."""

    job: JobIdentity
    trial: Trial  # without applications
    application: ApplicationSummary
    record: bytes
    failed_trial: Trial | None  # an earlier launch whose exit code this one reports


class RunWriter:
    """Each application is stored once, and each trial counts as one run of its job."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add_applications(self, runs: Sequence[AssignedApplication], now_ms: int) -> None:
        with self._database.open_transaction() as connection:
            for run in sorted(runs, key=lambda run: run.application.submit_ms):
                query = "SELECT 1 FROM applications WHERE id = ?"
                if not connection.execute(query, (run.application.id,)).fetchone():
                    _add_application(connection, run, now_ms)

    def add_skipped_history(
        self, skipped: SkippedHistory, now_ms: int, launch: tuple[JobIdentity, Trial] | None = None
    ) -> None:
        """Record `skipped`, as part of `launch` if its stamp could be read."""
        with self._database.open_transaction() as connection:
            trial_key = (launch[0].id, launch[1].id) if launch else None
            insert_skipped_history(connection, skipped, trial_key)
            if launch:
                job, trial = launch
                _extend_trial(connection, job, trial, skipped.finish_ms, skipped.finish_ms, now_ms)
                _end_trial(connection, job, trial, TrialState.SUCCEEDED)

    def save_command_trial(self, job: JobIdentity, command_id: str, trial: Trial) -> None:
        """Add or replace a trial of `tune` or `validate`. Its job is created by its first run."""
        records = [encode_run(run) for run in trial.runs]
        with self._database.open_transaction() as connection:
            write_command_trial(connection, job, command_id, trial, records)


def write_command_trial(
    connection: sqlite3.Connection,
    job: JobIdentity,
    command_id: str,
    trial: Trial,
    records: Sequence[bytes],
) -> None:
    """Write a trial of `tune` or `validate`, with the `records` of its applications, if any."""
    insert_trial(connection, job.id, trial, command_id)
    for application, record in zip(trial.applications, records, strict=False):
        insert_application(connection, job.id, trial.id, application, record)
    if records:
        _insert_job(connection, job)
        connection.execute(
            "UPDATE jobs SET last_ms = max(last_ms, ?) WHERE id = ?",
            (trial.applications[-1].finish_ms, job.id),
        )
    connection.execute(
        "UPDATE jobs SET run_count = (SELECT count(*) FROM trials WHERE job_id = ?1 "
        "AND state NOT IN ('RUNNING', 'INTERRUPTED')) WHERE id = ?1 AND source = 'tune'",
        (job.id,),
    )


def _add_application(connection: sqlite3.Connection, run: AssignedApplication, now_ms: int) -> None:
    job, trial, application = _salt_job_id(connection, run.job), run.trial, run.application
    _extend_trial(connection, job, trial, application.submit_ms, application.finish_ms, now_ms)
    insert_application(connection, job.id, trial.id, application, run.record)
    connection.execute("DELETE FROM skipped_histories WHERE id = ?", (application.id,))
    if run.failed_trial:
        _record_exit_failure(connection, job, run.failed_trial, trial.id)
    if not application.complete:
        _end_trial(connection, job, trial, TrialState.FAILED)
    elif not _lacks_usual_stages(connection, job.id, trial.id):
        _end_trial(connection, job, trial, TrialState.SUCCEEDED)
    elif connection.execute(
        "SELECT 1 FROM trials WHERE job_id = ? AND id != ? AND state = 'RUNNING'",
        (job.id, trial.id),
    ).fetchone():
        request_decision(connection, job.id)  # the earlier trial may have ended without a stage


def _salt_job_id(connection: sqlite3.Connection, job: JobIdentity) -> JobIdentity:
    """Return `job` with its stored id. An observed job's is salted, as it digests a query."""
    is_stored = connection.execute("SELECT 1 FROM jobs WHERE id = ?", (job.id,)).fetchone()
    if is_stored or job.source is not JobSource.HISTORY:
        return job
    query = "SELECT value FROM properties WHERE name = ?"
    (salt,) = connection.execute(query, (Property.SALT,)).fetchone()
    return job._replace(id=compute_digest(salt, job.id))


def _insert_job(connection: sqlite3.Connection, job: JobIdentity) -> None:
    outcome = _FIRST_OUTCOME if job.source is JobSource.RUN else "{}"
    connection.execute(
        "INSERT OR IGNORE INTO jobs (id, source, name, user, queue, outcome) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        (*job, outcome),
    )


def _extend_trial(
    connection: sqlite3.Connection,
    job: JobIdentity,
    trial: Trial,
    start_ms: int,
    end_ms: int,
    now_ms: int,
) -> None:
    """Make the trial's row span `start_ms` to `end_ms`. A new row starts as RUNNING."""
    _insert_job(connection, job)
    is_stored = connection.execute(
        "UPDATE trials SET start_ms = min(start_ms, ?1 + clock_offset_ms), "
        "end_ms = max(end_ms, ?2 + clock_offset_ms) WHERE job_id = ?3 AND id = ?4",
        (start_ms, end_ms, job.id, trial.id),
    ).rowcount
    if is_stored:
        return
    offset_ms = _compute_clock_offset_ms(connection, job.id, start_ms, end_ms, now_ms)
    insert_trial(
        connection, job.id, replace(trial, start_ms=start_ms + offset_ms, end_ms=end_ms + offset_ms)
    )
    connection.execute(
        "UPDATE trials SET clock_offset_ms = ? WHERE job_id = ? AND id = ?",
        (offset_ms, job.id, trial.id),
    )


def _compute_clock_offset_ms(
    connection: sqlite3.Connection, job_id: str, start_ms: int, end_ms: int, now_ms: int
) -> int:
    """Return what to add to a new trial's times, so that future times never decide the order.

    If the trial or an earlier one of its job is dated in the future, one of the clocks is or was
    wrong. So it is if `tune` has dated an earlier trial after this one, by its own host's clock.
    The trial is then placed by its arrival: it ends now, but after all earlier ones.
    """
    query = "SELECT coalesce(max(end_ms), 0) FROM trials WHERE job_id = ?"
    (latest_end_ms,) = connection.execute(query, (job_id,)).fetchone()
    is_in_future = max(end_ms, latest_end_ms) > now_ms + _MAX_CLOCK_SKEW_MS
    misdated_command_trial = connection.execute(
        "SELECT 1 FROM trials JOIN applications "
        "ON applications.job_id = trials.job_id AND trial_id = trials.id "
        "WHERE trials.job_id = ?1 AND command_id IS NOT NULL AND start_ms > ?2 AND finish_ms <= ?2",
        (job_id, start_ms),
    ).fetchone()
    if not (is_in_future or misdated_command_trial):
        return 0
    return int(max(now_ms - end_ms, latest_end_ms + 1 - start_ms))


def _end_trial(
    connection: sqlite3.Connection, job: JobIdentity, trial: Trial, state: TrialState
) -> None:
    """Count the trial unless it has been counted, and request a decision. FAILED is final."""
    stored = connection.execute(
        "SELECT state, end_ms FROM trials WHERE job_id = ? AND id = ?", (job.id, trial.id)
    ).fetchone()
    if stored["state"] == TrialState.FAILED:
        state = TrialState.FAILED
    connection.execute(
        "UPDATE trials SET state = ?, needs_review = 1 WHERE job_id = ? AND id = ?",
        (state, job.id, trial.id),
    )
    if stored["state"] == TrialState.RUNNING and trial.origin in (None, Origin.RUN):
        connection.execute("UPDATE jobs SET run_count = run_count + 1 WHERE id = ?", (job.id,))
    if job.name and job.queue:
        connection.execute(
            "UPDATE jobs SET queue = ?1, name = iif(source = 'run' AND name != '', name, ?2) "
            "WHERE id = ?3 AND last_ms <= ?4",
            (job.queue, job.name, job.id, stored["end_ms"]),
        )
    connection.execute(
        "UPDATE jobs SET last_ms = max(last_ms, ?) WHERE id = ?", (stored["end_ms"], job.id)
    )
    request_decision(connection, job.id)


def _record_exit_failure(
    connection: sqlite3.Connection, job: JobIdentity, failed: Trial, reporter_id: str
) -> None:
    """Mark the launch `failed`, which may have left no history, as the trial `reporter_id` says."""
    query = "SELECT * FROM trials WHERE job_id = ? AND id = ?"
    stored = connection.execute(query, (job.id, failed.id)).fetchone()
    if stored and stored["exit_failed"] and stored["fails_untuned"] >= failed.fails_untuned:
        return
    if not stored:
        time_ms = connection.execute(query, (job.id, reporter_id)).fetchone()["start_ms"] - 1
        insert_trial(connection, job.id, replace(failed, start_ms=time_ms, end_ms=time_ms))
    connection.execute(
        "UPDATE trials SET exit_failed = 1, fails_untuned = ? WHERE job_id = ? AND id = ?",
        (failed.fails_untuned, job.id, failed.id),
    )
    _end_trial(connection, job, failed, TrialState.FAILED)


def _lacks_usual_stages(connection: sqlite3.Connection, job_id: str, trial_id: str) -> bool:
    """Return whether the trial is RUNNING with only some of the stages that its job usually has.

    No history says that a command has ended, so such a trial is taken to be still in progress.
    The usual stages are the learned ones, or else those of the preceding successful trial.
    """
    trial = connection.execute(
        "SELECT state, start_ms, origin FROM trials WHERE job_id = ? AND id = ?", (job_id, trial_id)
    ).fetchone()
    if trial["state"] != TrialState.RUNNING or trial["origin"] is None:
        return False
    stages_query = "SELECT code_digest FROM applications WHERE job_id = ?1 AND trial_id = "
    usual_stages = connection.execute(
        "SELECT value FROM jobs, json_each(details, '$.stage_signature') "
        "WHERE jobs.id = ? AND json_valid(details)",
        (job_id,),
    ).fetchall()
    if not usual_stages:
        usual_stages = connection.execute(
            f"{stages_query} (SELECT id FROM trials WHERE job_id = ?1 AND state = 'SUCCEEDED' "
            "AND start_ms < ?2 ORDER BY start_ms DESC LIMIT 1)",
            (job_id, trial["start_ms"]),
        ).fetchall()
    stages = connection.execute(f"{stages_query} ?2", (job_id, trial_id)).fetchall()
    return Counter(row[0] for row in stages) < Counter(row[0] for row in usual_stages)
