"""Converts trials and applications to and from their rows. The JSON keys are stored formats."""

import sqlite3
import zlib
from collections.abc import Sequence
from typing import Any

import orjson

from connectors.launch.digest import OutputDigest
from simulator.errors import HistoryError
from simulator.hadoop.application import ApplicationRun
from simulator.hadoop.failures import Failure, FailureCause, Role
from simulator.hadoop.redaction import redact_secrets
from tuner.store.queries import PARSE_ERRORS
from tuner.tuning.application_summary import ApplicationSummary
from tuner.tuning.engine import parse_stored_run
from tuner.tuning.trial import Trial, TrialState
from tuner.wrapper.launch_metadata import LaunchMetadata, Origin
from tuner.wrapper.proposal import SettingsProposal

_COMPRESSION_LEVEL = 1


class CorruptRecordError(HistoryError):
    """One stored run cannot be parsed."""


def encode_run(run: ApplicationRun) -> bytes:
    return zlib.compress(orjson.dumps(run.to_json()), _COMPRESSION_LEVEL)


def redact_stamp(stamp: str) -> str:
    """Return `stamp` without secrets, which the `run` of 0.4.0 leaves in a job's name."""

    def redact_names(metadata: LaunchMetadata) -> LaunchMetadata:
        failed = metadata.failed and redact_names(metadata.failed)
        return metadata._replace(
            name=redact_secrets(metadata.name), note=redact_secrets(metadata.note), failed=failed
        )

    metadata = LaunchMetadata.from_text(stamp)
    return redact_names(metadata).to_text() if metadata else ""


def decode_run(application: ApplicationSummary, record: bytes) -> ApplicationRun:
    try:
        return parse_stored_run(application.engine, orjson.loads(zlib.decompress(record)))
    except (zlib.error, *PARSE_ERRORS):
        raise CorruptRecordError(f"the stored record of {application.id} is corrupt") from None


def insert_trial(
    connection: sqlite3.Connection, job_id: str, trial: Trial, command_id: str | None = None
) -> None:
    """Add the row of `trial`, or update it in place. Its applications have rows of their own."""
    details = {
        "proposal": list(trial.proposal),
        "settings": dict(trial.settings),
        "context": trial.context,
        "allow": trial.allow,
        "verified": trial.verified,
        "launch_note": trial.launch_note,
        "tuning_context": trial.tuning_context,
        "output": trial.output and trial.output.to_json(),
        "diagnostics": trial.diagnostics,
        "application_ids": trial.application_ids,
        "concludes_tuning": trial.concludes_tuning,
        "is_accepted": trial.is_accepted,
    }
    columns = {
        "job_id": job_id,
        "id": trial.id,
        "origin": trial.origin,
        "command_id": command_id,
        "state": trial.state,
        "start_ms": trial.start_ms,
        "end_ms": trial.end_ms,
        "details": orjson.dumps(details, option=orjson.OPT_SERIALIZE_NUMPY).decode(),
        "needs_review": trial.needs_review,
        "exit_failed": trial.exit_failed,
        "fails_untuned": trial.fails_untuned,
        "note": trial.note,
    }
    _upsert_row(connection, "trials", columns)


def insert_application(
    connection: sqlite3.Connection,
    job_id: str,
    trial_id: str,
    application: ApplicationSummary,
    record: bytes | None,
) -> None:
    """Add the row of `application`, and its full `record` from `encode_run` if there is one."""
    failure_counts = [[*failure, count] for failure, count in application.failure_counts]
    columns = {
        "id": application.id,
        "job_id": job_id,
        "trial_id": trial_id,
        "engine": application.engine,
        "name": application.name,
        "code_digest": application.code_digest,
        "complete": application.complete,
        "submit_ms": application.submit_ms,
        "finish_ms": application.finish_ms,
        "runtime_s": application.runtime_s,
        "queued_s": application.queued_s,
        "memory_gb_s": application.memory_gb_s,
        "input_bytes": application.input_bytes,
        "task_count": application.task_count,
        "settings_applied": application.settings_applied,
        "failure_counts": orjson.dumps(failure_counts).decode(),
        "peak_memory_mb": orjson.dumps(application.peak_memory_mb).decode(),
    }
    _upsert_row(connection, "applications", columns)
    if record is not None:
        _upsert_row(connection, "application_records", {"id": application.id, "record": record})


def parse_trial(row: sqlite3.Row, application_rows: Sequence[sqlite3.Row]) -> Trial:
    """Return the trial without its full records. Raise one of PARSE_ERRORS if it is corrupt."""
    details = orjson.loads(row["details"])
    return Trial(
        id=row["id"],
        origin=row["origin"] and Origin(row["origin"]),
        proposal=SettingsProposal.from_json(details["proposal"]),
        settings=details["settings"],
        state=TrialState(row["state"]),
        start_ms=row["start_ms"],
        end_ms=row["end_ms"],
        applications=tuple(map(_parse_application, application_rows)),
        context=details["context"],
        allow=tuple(details["allow"]),
        verified=tuple(details["verified"]),
        launch_note=details["launch_note"],
        tuning_context=details["tuning_context"],
        output=details["output"] and OutputDigest.from_json(details["output"]),
        diagnostics=details["diagnostics"],
        application_ids=tuple(details["application_ids"]),
        concludes_tuning=details["concludes_tuning"],
        is_accepted=details["is_accepted"],
        needs_review=bool(row["needs_review"]),
        exit_failed=bool(row["exit_failed"]),
        fails_untuned=bool(row["fails_untuned"]),
        note=row["note"],
    )


def _parse_application(row: sqlite3.Row) -> ApplicationSummary:
    return ApplicationSummary(
        id=row["id"],
        engine=row["engine"],
        name=row["name"],
        code_digest=row["code_digest"],
        complete=bool(row["complete"]),
        submit_ms=row["submit_ms"],
        finish_ms=row["finish_ms"],
        runtime_s=row["runtime_s"],
        queued_s=row["queued_s"],
        memory_gb_s=row["memory_gb_s"],
        input_bytes=row["input_bytes"],
        task_count=row["task_count"],
        settings_applied=bool(row["settings_applied"]),
        failure_counts=tuple(
            (Failure(Role(role), FailureCause(cause)), count)
            for role, cause, count in orjson.loads(row["failure_counts"])
        ),
        peak_memory_mb=orjson.loads(row["peak_memory_mb"]),
    )


def _upsert_row(connection: sqlite3.Connection, table: str, columns: dict[str, Any]) -> None:
    names = ", ".join(columns)
    placeholders = ", ".join(f":{name}" for name in columns)
    connection.execute(
        f"INSERT INTO {table} ({names}) VALUES ({placeholders}) "
        f"ON CONFLICT DO UPDATE SET ({names}) = ({placeholders})",
        columns,
    )
