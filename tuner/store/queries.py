"""Lists and finds the stored jobs. It reads no trials, and imports nothing heavy."""

import json
import os
import sqlite3

from connectors.local.state_directory import get_state_directory
from simulator.errors import UsageError
from tuner.store.connection import open_database_for_reading
from tuner.store.publishing.location import read_recorded_location
from tuner.store.publishing.pauses import read_pauses
from tuner.store.records import JobSource, JobStatus, JobSummary
from tuner.terminal.formatting import sanitize_text
from tuner.wrapper import settings_file

PARSE_ERRORS = settings_file.PARSE_ERRORS
CORRUPT_JOB_REASON = "Its stored state is corrupt, so it has no settings until its next decision."

_MIN_ID_PREFIX_LENGTH = 3
_MAX_LISTED_MATCHES = 5


def list_jobs() -> list[JobSummary]:
    """Return all jobs and the skipped histories that belong to none, the most recent first."""
    database = open_database_for_reading()
    if database is None:
        return []
    with database.open_transaction(writes=False) as connection:
        job_rows = connection.execute(
            "SELECT id, name, user, queue, source, run_count, last_ms, outcome FROM jobs"
        ).fetchall()
        skipped_rows = connection.execute(
            "SELECT id, finish_ms, reason FROM skipped_histories "
            "WHERE job_id IS NULL AND cause != 'own trial'"
        ).fetchall()
    jobs = [_parse_job(row) for row in job_rows]
    pauses = read_pauses(database.path.parent)
    for job in jobs:
        if job.source is JobSource.RUN and pauses.covers(job.id):
            job.status = JobStatus.PAUSED
            job.reason = "It runs unchanged until `mrtune resume`."
    jobs += [
        JobSummary(
            id=row["id"],
            last_ms=row["finish_ms"],
            status=JobStatus.ERROR,
            reason=row["reason"],
            needs_attention=True,
        )
        for row in skipped_rows
    ]
    return sorted(jobs, key=lambda job: -job.last_ms)


def find_job(text: str) -> JobSummary:
    """Return the job whose id, name or id prefix is `text`. Raise unless there is exactly one."""
    from simulator.hadoop.redaction import redact_secrets

    jobs = list_jobs()
    names = (text, redact_secrets(text))
    named = [job for job in jobs if job.name in names or sanitize_text(job.name) in names]
    matches = (
        [job for job in jobs if job.id == text]
        or [job for job in named if job.source is JobSource.RUN]
        or named
        or [job for job in jobs if len(text) >= _MIN_ID_PREFIX_LENGTH and job.id.startswith(text)]
    )
    if not matches:
        check_daemon_account()
        raise UsageError(
            f"no job in {get_state_directory()} has the id or name {text!r}", "See `mrtune jobs`."
        )
    if len(matches) > 1:
        listed = matches[:_MAX_LISTED_MATCHES]
        ids = ", ".join(f"{job.id} ({sanitize_text(job.user)})" for job in listed)
        raise UsageError(f"{len(matches)} jobs match {text!r}", f"Give an id: {ids}")
    return matches[0]


def check_daemon_account() -> None:
    """Raise if a daemon is installed under another account, whose state this one cannot see."""
    directory = settings_file.SYSTEM_DIRECTORY
    is_installed = settings_file.get_default_directory() == directory and directory.is_dir()
    if not is_installed or directory.stat().st_uid == os.geteuid():
        return
    if read_recorded_location(get_state_directory()) is None:  # no daemon has used this state
        raise UsageError(
            "the daemon's jobs are stored under its own account",
            f"Put `sudo -Hu {directory.owner()}` before the command.",
        )


def _parse_job(row: sqlite3.Row) -> JobSummary:
    identity = dict(row)
    outcome = identity.pop("outcome")
    identity["source"] = JobSource(identity["source"])
    try:
        job = JobSummary(**identity, **json.loads(outcome))
        job.status = JobStatus(job.status)
    except PARSE_ERRORS:
        job = JobSummary(**identity, reason=CORRUPT_JOB_REASON, needs_attention=True)
        job.status = JobStatus.ERROR
    return job
