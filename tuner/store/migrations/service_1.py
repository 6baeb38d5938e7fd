"""Converts the tables of schema 1, which held only the daemon's jobs, up to 0.4.0."""

import json
import logging
import math
import re
import sqlite3
import zlib
from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import orjson

from simulator.hadoop.application import ApplicationRun
from simulator.hadoop.failures import Failure, FailureCause, Role
from simulator.hadoop.redaction import redact_secrets
from tuner.store.job_repository import save_exclusions, save_state
from tuner.store.job_state import JobState
from tuner.store.migrations.released_runs import ENGINE_NAME, parse_released_run
from tuner.store.publishing.location import read_schema_1_location, write_location
from tuner.store.publishing.pauses import ALL_JOBS, set_paused
from tuner.store.queries import CORRUPT_JOB_REASON, PARSE_ERRORS
from tuner.store.records import JobOutcome, JobSource, JobStatus
from tuner.store.runs.skipped_histories import SkipCause
from tuner.store.runs.trial_rows import encode_run, insert_application, insert_trial
from tuner.tuning.application_summary import ApplicationSummary
from tuner.tuning.engine import get_engine
from tuner.tuning.policy import FailedChanges
from tuner.tuning.trial import Trial, TrialState
from tuner.wrapper.launch_metadata import LaunchMetadata

_FAILURE_COUNT = re.compile(r"(\d+) of a (\w+) \(([^)]+)\)")
_PEAK_COLUMNS = ("map_memory_mb", "map_heap_mb", "reduce_memory_mb", "reduce_heap_mb")
# Schema 1's key, to that of schema 2. `cluster` was a digest, so the next decision replaces it.
_STATE_KEYS = {
    "reasons": "reasons",
    "left_alone": "locked_keys",
    "advised": "advised_changes",
    "context": "context",
    "serial": "serial",
    "best": "best",
    "trial": "trial",
    "expires_ms": "trial_expires_ms",
    "failures_seen": "failures_seen",
    "since_ms": "since_ms",
    "restarted": "restart_reason",
    "shape": "stage_signature",
    "decided_ms": "decided_ms",
    "yardstick": "runtime_curves",
    "usual_bytes": "usual_input_bytes",
    "noise": "noise",
}

logger = logging.getLogger("mrtune")


def convert_service_tables(connection: sqlite3.Connection, state_directory: Path) -> None:
    """Fill schema 2's tables from schema 1's, whose `jobs` is `jobs_1` by now, and drop those."""
    for job in connection.execute("SELECT * FROM jobs_1").fetchall():
        state = _convert_job(connection, job)
        _convert_runs(connection, job, state.failures_seen)
        if job["paused"]:
            set_paused(state_directory, job["id"], paused=True)
    if connection.execute("SELECT 1 FROM facts WHERE name = 'paused'").fetchone():
        set_paused(state_directory, ALL_JOBS, paused=True)
    if publisher := read_schema_1_location(connection, state_directory):
        write_location(state_directory, publisher)
    for skipped in connection.execute("SELECT * FROM set_aside").fetchall():
        cause = SkipCause.UNREADABLE if skipped["for_good"] else SkipCause.UNAVAILABLE
        connection.execute(
            "INSERT INTO skipped_histories VALUES (?, ?, ?, ?, '0.4.0', NULL, NULL)",
            (skipped["job_id"], skipped["finish_ms"], cause, redact_secrets(skipped["reason"])),
        )
    for table in ("jobs_1", "runs", "records", "set_aside", "facts"):
        connection.execute(f"DROP TABLE {table}")


def _convert_job(connection: sqlite3.Connection, job: sqlite3.Row) -> JobState:
    """Insert the job. A managed one is checked again, since the guard has become stricter."""
    pending_changes = job["due"] or int(job["source"] == JobSource.RUN)
    connection.execute(
        "INSERT INTO jobs (id, source, name, user, queue, last_ms, run_count, pending_changes) "
        "VALUES (:id, :source, :name, :user, :queue, :last_ms, :runs, :pending_changes)",
        {**job, "name": redact_secrets(job["name"]), "pending_changes": pending_changes},
    )
    try:
        stored = json.loads(job["standing"])
        state = _parse_state(stored)
        exclusions = [
            FailedChanges(changes, Failure(Role(role), FailureCause(cause)))
            for changes, role, cause in stored.get("bans", ())
        ]
        save_exclusions(connection, job["id"], exclusions)
    except PARSE_ERRORS:
        state = JobState().set_status(JobStatus.ERROR, CORRUPT_JOB_REASON, needs_attention=True)
    save_state(connection, job["id"], state)
    return state


def _parse_state(stored: dict[str, Any]) -> JobState:
    outcome = {part.name: stored[part.name] for part in fields(JobOutcome) if part.name in stored}
    details = {name: stored[key] for key, name in _STATE_KEYS.items() if key in stored}
    floors = stored.get("floors", {})
    details["memory_floors"] = {name: mb for name, mb in floors.items() if math.isfinite(mb)}
    return JobState.from_json(json.dumps(outcome), json.dumps(details))


def _convert_runs(
    connection: sqlite3.Connection, job: sqlite3.Row, failures_seen: Sequence[str]
) -> None:
    rows = connection.execute(
        "SELECT runs.*, record FROM runs LEFT JOIN records USING (job_id) "
        "WHERE runs.job = ? ORDER BY launch",
        (job["id"],),
    ).fetchall()
    reported_failures = []
    for launch_id, group in groupby(rows, key=lambda row: row["launch"]):
        launch_rows = list(group)
        metadata = LaunchMetadata.from_text(launch_rows[0]["stamp"])
        trial = Trial.from_metadata(metadata) if metadata else Trial(id=launch_id)
        trial = _convert_launch(connection, job, trial, launch_rows)
        if metadata and metadata.failed:
            reported_failures.append((trial.start_ms, metadata.failed))
    for reporter_start_ms, failed in sorted(reported_failures, key=lambda report: report[0]):
        key = (job["id"], failed.launch)
        query = "SELECT 1 FROM trials WHERE job_id = ? AND id = ?"
        if not connection.execute(query, key).fetchone():
            time_ms = reporter_start_ms - 1
            trial = replace(Trial.from_metadata(failed), start_ms=time_ms, end_ms=time_ms)
            insert_trial(connection, job["id"], replace(trial, note="failed, with no history"))
        connection.execute(
            "UPDATE trials SET state = 'FAILED', exit_failed = 1, "
            "fails_untuned = fails_untuned OR ?, needs_review = needs_review OR ? "
            "WHERE job_id = ? AND id = ?",
            (bool(failed.fails_untuned), failed.launch not in failures_seen, *key),
        )


def _convert_launch(
    connection: sqlite3.Connection, job: sqlite3.Row, trial: Trial, rows: Sequence[sqlite3.Row]
) -> Trial:
    """Insert `trial` with its applications `rows`, and return it with its times."""
    runs = [_parse_record(row) for row in rows]
    for row, run in zip(rows, runs, strict=True):
        summary = _build_summary(row, run, redact_secrets(job["name"]))
        record = encode_run(run) if run else None
        insert_application(connection, job["id"], trial.id, summary, record)
    trial = replace(
        trial,
        settings=trial.proposal.render_settings(runs[0].conf if runs[0] else {}),
        state=TrialState.SUCCEEDED if all(row["complete"] for row in rows) else TrialState.FAILED,
        start_ms=min(row["submit_ms"] for row in rows),
        end_ms=max(row["finish_ms"] for row in rows),
        needs_review=any(row["note"] is None for row in rows),
        note=rows[0]["note"] or "",
    )
    insert_trial(connection, job["id"], trial)
    connection.execute(
        "UPDATE trials SET is_retained = ?, saved_s = ?, saved_gb_s = ? "
        "WHERE job_id = ? AND id = ?",
        (
            all(runs),
            sum(row["saved_s"] for row in rows),
            sum(row["saved_gb_s"] for row in rows),
            job["id"],
            trial.id,
        ),
    )
    return trial


def _parse_record(row: sqlite3.Row) -> ApplicationRun | None:
    if row["record"] is None:
        return None
    try:
        return parse_released_run(orjson.loads(zlib.decompress(row["record"])))
    except (zlib.error, *PARSE_ERRORS):
        logger.warning("Dropping the corrupt record of %s", row["job_id"])
        return None


def _build_summary(row: sqlite3.Row, run: ApplicationRun | None, name: str) -> ApplicationSummary:
    """Return the summary from the full record `run`, or else from the columns of `row`."""
    settings_applied = bool(row["applied"])
    if run:
        summary = get_engine(ENGINE_NAME).summarize_run(run, {})
        return replace(summary, code_digest=row["stage"], settings_applied=settings_applied)
    runtime_s = max(row["finish_ms"] - row["submit_ms"], 0) / 1000
    return ApplicationSummary(
        id=row["job_id"],
        engine=ENGINE_NAME,
        name=name,
        code_digest=row["stage"],
        complete=bool(row["complete"]),
        submit_ms=row["submit_ms"],
        finish_ms=row["finish_ms"],
        runtime_s=runtime_s,
        queued_s=max(runtime_s - row["working_s"], 0),
        memory_gb_s=row["memory_gb_s"],
        input_bytes=row["input_bytes"],
        task_count=0,
        settings_applied=settings_applied,
        failure_counts=tuple(
            (Failure(Role(role), FailureCause(cause)), int(count))
            for count, role, cause in _FAILURE_COUNT.findall(row["failures"])
        ),
        peak_memory_mb={column: row[column] for column in _PEAK_COLUMNS},
    )
