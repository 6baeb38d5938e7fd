"""Imports `runs.sqlite` and `settings/`, in which `tune` kept its runs and results up to 0.4.0."""

import json
import logging
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from connectors.config.reader import read_properties
from connectors.launch.digest import OutputDigest
from simulator.errors import ConfigurationError, HistoryError
from simulator.hadoop.permissions import PERMISSIONS
from simulator.hadoop.redaction import summarize_diagnostics
from tuner.store.database import Database
from tuner.store.job_repository import save_state
from tuner.store.job_state import JobState
from tuner.store.migrations.released_runs import ENGINE_NAME, parse_released_run
from tuner.store.properties import Property, write_property
from tuner.store.queries import PARSE_ERRORS
from tuner.store.records import JobSource
from tuner.store.runs.run_writer import JobIdentity, write_command_trial
from tuner.store.runs.trial_rows import encode_run
from tuner.store.tuning_outcomes import mark_concluded, mark_unfinished
from tuner.tuning.engine import get_engine
from tuner.tuning.objective import Objective
from tuner.tuning.policy import TuningPolicy
from tuner.tuning.state import TuningState
from tuner.tuning.trial import (
    Trial,
    TrialState,
    compute_mean_active_runtime_s,
    compute_mean_memory_gb_s,
    compute_mean_runtime_s,
)
from tuner.tuning.trial_history import is_successful_baseline
from tuner.wrapper.launch_metadata import Origin
from tuner.wrapper.proposal import Purpose, SettingsProposal

_VALIDATION_CONTEXT = "validate"

logger = logging.getLogger("mrtune")


def import_tunings(path: Path, database: Database) -> None:
    """Move the tunings of the file `path` into `database`.

    The file is deleted afterwards, or renamed to `runs.sqlite.unreadable` if any of it is corrupt.
    """
    with database.open_transaction() as connection:
        if not path.exists():  # another process has imported it meanwhile
            return
        try:
            is_complete = _copy_tunings(path, connection)
        except _UnreadableFileError as error:
            logger.warning("Cannot read all of %s: %s", path, error)
            is_complete = False
    with suppress(FileNotFoundError):
        if is_complete:
            path.unlink()
        else:
            kept_path = path.rename(path.with_name(f"{path.name}.unreadable"))
            logger.warning("Kept %s, which holds runs that could not be imported", kept_path)


def parse_released_trial(stored: Mapping[str, Any]) -> Trial:
    """Return the trial whose stored form in schema 1 is `stored`, with its full records."""
    parameters = get_engine(ENGINE_NAME).parameters
    changes = {
        name: type(parameters[name].default)(value) for name, value in stored["changes"].items()
    }
    predicted_s: tuple[float, ...] = ()
    if runtime_s := stored["predicted_runtime_s"]:
        predicted_s = (runtime_s, *(stored.get("predicted_range_s") or (runtime_s, runtime_s)))
    trial = Trial(
        id=stored["tag"].removeprefix("mrtune-"),
        origin=Origin.VALIDATE if stored["context"] == _VALIDATION_CONTEXT else Origin.TUNE,
        proposal=SettingsProposal(Purpose(stored["purpose"]), changes, predicted_s),
        settings=stored["settings"],
        state=TrialState(stored["state"]),
        start_ms=stored["started_ms"],
        end_ms=stored["started_ms"] + round(1000 * stored["wall_s"]),
        tuning_context=stored["context"],
        output=stored["output"] and OutputDigest.from_json(stored["output"]),
        diagnostics=summarize_diagnostics(stored["diagnostics"]),
        application_ids=tuple(stored["job_ids"]),
        concludes_tuning=stored["concludes"],
    )
    return trial.attach_runs([parse_released_run(job) for job in stored["jobs"]])


class _UnreadableFileError(Exception):
    """SQLite cannot read runs.sqlite."""


def _copy_tunings(path: Path, connection: sqlite3.Connection) -> bool:
    """Return whether every record could be parsed. Copying one twice does no harm."""
    is_complete = True
    with closing(sqlite3.connect(path)) as source:
        if not _query_source(source, "SELECT 1 FROM sqlite_master"):
            return True
        if not connection.execute("SELECT 1 FROM trials WHERE command_id IS NOT NULL").fetchone():
            for (salt,) in _query_source(source, "SELECT value FROM salt"):
                write_property(connection, Property.SALT, salt.hex())
        for (command_id,) in _query_source(source, "SELECT DISTINCT command FROM trials"):
            query = "SELECT record FROM trials WHERE command = ? ORDER BY position"
            trials = []
            for (record,) in _query_source(source, query, command_id):
                try:
                    trials.append(parse_released_trial(json.loads(record)))
                except PARSE_ERRORS:
                    is_complete = False
            _write_tuning(connection, command_id, trials, path.with_name("settings"))
    return is_complete


def _query_source(source: sqlite3.Connection, query: str, *parameters: str) -> list[Any]:
    try:
        return source.execute(query, parameters).fetchall()
    except sqlite3.DatabaseError as error:
        raise _UnreadableFileError(error) from None


def _write_tuning(
    connection: sqlite3.Connection,
    command_id: str,
    trials: Sequence[Trial],
    settings_directory: Path,
) -> None:
    job = JobIdentity(command_id, JobSource.TUNE, "", "", "")
    for run in [trial.runs[0] for trial in trials if trial.runs][-1:]:
        job = job._replace(name=run.name, user=run.user, queue=run.queue)
    for trial in trials:
        for application in trial.applications:
            _remove_from_history_job(connection, application.id)
        write_command_trial(connection, job, command_id, trial, list(map(encode_run, trial.runs)))
    try:
        settings = read_properties(settings_directory / f"{command_id}.xml").values
    except ConfigurationError:  # it is missing, or a full disk left it empty
        settings = {}
    save_state(connection, command_id, _build_state(trials, settings))


def _remove_from_history_job(connection: sqlite3.Connection, application_id: str) -> None:
    """Undo the daemon's counting of a trial as a run of an ordinary job."""
    for (job_id,) in connection.execute(
        "DELETE FROM trials WHERE origin IS NULL AND id = ?1 "
        "AND job_id = (SELECT job_id FROM applications WHERE id = ?1) RETURNING job_id",
        (application_id,),
    ).fetchall():
        connection.execute(
            "UPDATE jobs SET run_count = run_count - 1, pending_changes = pending_changes + 1 "
            "WHERE id = ?",
            (job_id,),
        )
        connection.execute("DELETE FROM jobs WHERE id = ? AND run_count <= 0", (job_id,))


def _build_state(trials: Sequence[Trial], settings: dict[str, str]) -> JobState:
    """Return the outcome of the latest tuning, whose confirmed `settings` were kept in a file."""
    tuned = [trial for trial in trials if trial.is_finished and trial.origin is Origin.TUNE]
    context = tuned[-1].tuning_context if tuned else ""
    current = [trial for trial in tuned if trial.tuning_context == context]
    state = JobState(context=context)
    if baselines := list(filter(is_successful_baseline, current)):
        baselines = min(baselines, baselines[-1:], key=compute_mean_active_runtime_s)
        state.baseline_runtime_s = compute_mean_runtime_s(baselines)
        state.baseline_memory_gb_s = compute_mean_memory_gb_s(baselines)
    tuning = _fit_tuning(current)
    if tuning and tuning.confirmed_best and not settings:  # the file was lost
        settings = dict(tuning.confirmed_best.confirmations[-1].settings)
    confirmations = [
        trial
        for trial in current
        if trial.succeeded and trial.proposal.purpose == Purpose.CONFIRMATION
        if settings and trial.settings == settings
    ]
    if confirmations:
        state.settings = settings
        state.best_runtime_s = compute_mean_runtime_s(confirmations)
        state.best_memory_gb_s = compute_mean_memory_gb_s(confirmations)
        # 0.4.0 stored no reasons, and computed them for each `show`.
        if tuning and (best := tuning.space.find_candidate(confirmations[-1].changes)) is not None:
            state.reasons = tuning.explain_candidate(best)
    if confirmations or (current and current[-1].concludes_tuning):
        return mark_concluded(state)
    return mark_unfinished(state)


def _fit_tuning(trials: Sequence[Trial]) -> TuningState | None:
    """Return the state that `trials` give under every permission; None if they cannot be fitted."""
    if not any(map(is_successful_baseline, trials)):
        return None
    runs = [run for trial in trials for run in trial.runs if run.complete]
    cluster = get_engine(ENGINE_NAME).infer_cluster(runs)
    objective = Objective(frozenset(PERMISSIONS))
    try:
        return TuningState(trials, lambda _: cluster, objective, TuningPolicy())
    except HistoryError:
        return None
