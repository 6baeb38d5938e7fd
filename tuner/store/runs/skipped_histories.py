"""The applications whose histories are not stored, and why."""

import json
import sqlite3
from collections.abc import Collection
from enum import StrEnum
from functools import cache
from importlib.metadata import version
from typing import NamedTuple

from tuner.store.database import Database


class SkipCause(StrEnum):
    """Why a history is not stored. The values are stored."""

    TOO_LARGE = "too large"
    UNREADABLE = "unreadable"
    UNAVAILABLE = "unavailable"  # the cluster does not hand it out now, so it is tried again
    OWN_TRIAL = "own trial"  # launched by `tune` or `validate`, so it is no ordinary run


class SkippedHistory(NamedTuple):
    """An application whose history is not stored."""

    id: str
    finish_ms: int
    cause: SkipCause
    reason: str


def insert_skipped_history(
    connection: sqlite3.Connection, skipped: SkippedHistory, trial_key: tuple[str, str] | None
) -> None:
    """Add or replace `skipped`. `trial_key` is its job id and trial id, if its stamp was read."""
    reason = skipped.reason.encode(errors="replace").decode()
    connection.execute(
        "INSERT OR REPLACE INTO skipped_histories VALUES (?, ?, ?, ?, ?, ?, ?)",
        (*skipped._replace(reason=reason), _get_version(), *(trial_key or (None, None))),
    )


def find_unread_ids(database: Database, application_ids: Collection[str]) -> set[str]:
    """Return the ids that are neither stored nor permanently skipped by this release."""
    if not application_ids:
        return set()
    rows = database.fetch_rows(
        "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT id FROM applications) "
        "AND value NOT IN "
        "(SELECT id FROM skipped_histories WHERE cause != ? AND mrtune_version = ?)",
        json.dumps(list(application_ids)),
        SkipCause.UNAVAILABLE,
        _get_version(),
    )
    return {row["value"] for row in rows}


def list_skipped_histories(database: Database, job_id: str) -> dict[str, SkippedHistory]:
    """Return the job's skipped histories by trial id. One that is too large has precedence."""
    rows = database.fetch_rows(
        "SELECT * FROM skipped_histories WHERE job_id = ? ORDER BY cause = ?",
        job_id,
        SkipCause.TOO_LARGE,
    )
    return {
        row["trial_id"]: SkippedHistory(
            row["id"], row["finish_ms"], SkipCause(row["cause"]), row["reason"]
        )
        for row in rows
    }


@cache
def _get_version() -> str:
    return version("mrtune")
