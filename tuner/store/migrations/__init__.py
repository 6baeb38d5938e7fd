"""The schema's versions. A change is a new step at the end; a released step is never edited."""

import sqlite3
from pathlib import Path

from tuner.store.database import Migration

_SCHEMA_2 = (
    """CREATE TABLE jobs (
        id TEXT PRIMARY KEY,
        source TEXT NOT NULL,
        name TEXT NOT NULL,
        user TEXT NOT NULL,
        queue TEXT NOT NULL,
        last_ms INTEGER NOT NULL DEFAULT 0,
        run_count INTEGER NOT NULL DEFAULT 0,
        pending_changes INTEGER NOT NULL DEFAULT 0,  -- since the last decision
        is_waiting INTEGER NOT NULL DEFAULT 0,  -- for a slot under max_trials
        trial_expires_ms INTEGER NOT NULL DEFAULT 0,  -- while a trial holds a slot
        outcome TEXT NOT NULL DEFAULT '{}',  -- JobOutcome
        details TEXT NOT NULL DEFAULT '{}'  -- the other fields of JobState
    )""",
    "CREATE INDEX pending_jobs ON jobs (source, last_ms) WHERE pending_changes > 0",
    "CREATE INDEX waiting_jobs ON jobs (last_ms) WHERE is_waiting",
    "CREATE INDEX jobs_by_trial_expiry ON jobs (trial_expires_ms)",
    """CREATE TABLE trials (
        job_id TEXT NOT NULL,
        id TEXT NOT NULL,
        origin TEXT,
        command_id TEXT,  -- set by tune and validate, for the trials that they launched here
        state TEXT NOT NULL,
        start_ms INTEGER NOT NULL,
        end_ms INTEGER NOT NULL,
        clock_offset_ms INTEGER NOT NULL DEFAULT 0,  -- added to its applications' times
        details TEXT NOT NULL,
        is_retained INTEGER NOT NULL DEFAULT 1,  -- decisions still use it
        needs_review INTEGER NOT NULL DEFAULT 0,
        exit_failed INTEGER NOT NULL DEFAULT 0,
        fails_untuned INTEGER NOT NULL DEFAULT 0,
        note TEXT NOT NULL DEFAULT '',
        saved_s REAL NOT NULL DEFAULT 0,
        saved_gb_s REAL NOT NULL DEFAULT 0,
        PRIMARY KEY (job_id, id)
    )""",
    "CREATE INDEX trials_by_job_and_time ON trials (job_id, start_ms)",
    "CREATE INDEX trials_by_end ON trials (end_ms)",
    "CREATE INDEX trials_by_command ON trials (command_id) WHERE command_id IS NOT NULL",
    "CREATE INDEX running_trials ON trials (job_id) WHERE state = 'RUNNING'",
    """CREATE TABLE applications (
        id TEXT PRIMARY KEY,
        job_id TEXT NOT NULL,
        trial_id TEXT NOT NULL,
        engine TEXT NOT NULL,
        name TEXT NOT NULL,
        code_digest TEXT NOT NULL,
        complete INTEGER NOT NULL,
        submit_ms INTEGER NOT NULL,
        finish_ms INTEGER NOT NULL,
        runtime_s REAL,
        queued_s REAL NOT NULL,
        memory_gb_s REAL NOT NULL,
        input_bytes INTEGER NOT NULL,
        task_count INTEGER NOT NULL,
        settings_applied INTEGER NOT NULL,
        failure_counts TEXT NOT NULL,
        peak_memory_mb TEXT NOT NULL
    )""",
    "CREATE INDEX applications_by_trial ON applications (job_id, trial_id)",
    "CREATE TABLE application_records (id TEXT PRIMARY KEY, record BLOB NOT NULL)",
    """CREATE TABLE skipped_histories (
        id TEXT PRIMARY KEY,
        finish_ms INTEGER NOT NULL,
        cause TEXT NOT NULL,
        reason TEXT NOT NULL,
        mrtune_version TEXT NOT NULL,
        job_id TEXT,  -- with trial_id, where the history's stamp could be read
        trial_id TEXT
    )""",
    "CREATE INDEX skipped_histories_by_job ON skipped_histories (job_id)",
    """CREATE TABLE exclusions (
        job_id TEXT NOT NULL,
        changes TEXT NOT NULL,
        role TEXT NOT NULL,
        cause TEXT NOT NULL,
        UNIQUE (job_id, changes, role, cause)
    )""",
    """CREATE TABLE decisions (
        job_id TEXT NOT NULL,
        time_ms INTEGER NOT NULL,
        status TEXT NOT NULL,
        reason TEXT NOT NULL,
        settings TEXT NOT NULL
    )""",
    "CREATE INDEX decisions_by_job ON decisions (job_id)",
    "CREATE TABLE properties (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "INSERT INTO properties VALUES ('salt', json_quote(hex(randomblob(16))))",
)


def _create_schema_1(connection: sqlite3.Connection, directory: Path) -> None:
    """Create nothing: the next step needs schema 1's tables only if they hold data."""


def _migrate_to_schema_2(connection: sqlite3.Connection, directory: Path) -> None:
    has_schema_1 = connection.execute("SELECT 1 FROM sqlite_master").fetchone()
    if has_schema_1:
        connection.execute("ALTER TABLE jobs RENAME TO jobs_1")
    for statement in _SCHEMA_2:
        connection.execute(statement)
    if has_schema_1:
        from tuner.store.migrations.service_1 import convert_service_tables  # loads numpy

        convert_service_tables(connection, directory)


MIGRATIONS: tuple[Migration, ...] = (_create_schema_1, _migrate_to_schema_2)
