"""Reads a job's stored trials. Task data is loaded only on request."""

import logging
from collections import defaultdict
from dataclasses import replace

from tuner.store.database import Database
from tuner.store.queries import PARSE_ERRORS
from tuner.store.records import JobSource
from tuner.store.runs.trial_rows import CorruptRecordError, decode_run, parse_trial
from tuner.tuning.trial import Trial

logger = logging.getLogger("mrtune")


class RunRepository:
    """Lists of trials are in chronological order, and leave out corrupt rows with a warning."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def list_retained_trials(self, job_id: str) -> list[Trial]:
        """Return the trials whose full records have not been evicted."""
        return self._list_trials(job_id, "is_retained")

    def list_latest_trials(self, job_id: str, max_count: int) -> list[Trial]:
        return self._list_trials(job_id, "true", max_count=max_count)

    def list_command_trials(self, job_id: str, command_id: str) -> list[Trial]:
        """Return the trials that `tune` and `validate` launched here for one exact command."""
        return self._list_trials(job_id, "command_id = ?", command_id, order="rowid")

    def find_command_job_id(self, command_id: str) -> str | None:
        """Return the id of the job under which the command was last tuned."""
        rows = self._database.fetch_rows(
            "SELECT job_id FROM trials WHERE command_id = ? AND origin = 'tune' "
            "ORDER BY rowid DESC LIMIT 1",
            command_id,
        )
        return str(rows[0]["job_id"]) if rows else None

    def is_launched_here(self, job_id: str, trial_id: str) -> bool:
        """Return whether `tune` or `validate` stores this trial in this database itself."""
        query = "SELECT 1 FROM trials WHERE job_id = ? AND id = ? AND command_id IS NOT NULL"
        return bool(self._database.fetch_rows(query, job_id, trial_id))

    def list_stage_names(self, user: str) -> list[tuple[str, str]]:
        """Return (job id, application name) for the retained runs of the user's managed jobs."""
        rows = self._database.fetch_rows(
            "SELECT DISTINCT jobs.id, applications.name FROM jobs "
            "JOIN applications ON job_id = jobs.id "
            "JOIN application_records ON application_records.id = applications.id "
            "WHERE source = ? AND user = ?",
            JobSource.RUN,
            user,
        )
        return [(job_id, name) for job_id, name in rows]

    def list_jobs_with_running_trials(self, ended_before_ms: int) -> list[str]:
        rows = self._database.fetch_rows(
            "SELECT DISTINCT job_id FROM trials "
            "WHERE state = 'RUNNING' AND command_id IS NULL AND end_ms < ?",
            ended_before_ms,
        )
        return [row["job_id"] for row in rows]

    def load_runs(self, trial: Trial) -> Trial:
        """Return `trial` with its full records. Raise CorruptRecordError if one is unusable."""
        runs = []
        for application in trial.applications:
            query = "SELECT record FROM application_records WHERE id = ?"
            rows = self._database.fetch_rows(query, application.id)
            if not rows:
                raise CorruptRecordError(f"the stored record of {application.id} is missing")
            runs.append(decode_run(application, rows[0]["record"]))
        return replace(trial, runs=tuple(runs))

    def load_readable_trials(self, trials: list[Trial]) -> list[Trial]:
        """Return those of `trials` whose full records can be loaded, with the records."""
        loaded = []
        for trial in trials:
            try:
                loaded.append(self.load_runs(trial))
            except CorruptRecordError as error:
                logger.warning("Ignoring a run: %s", error)
        return loaded

    def read_peak_memory_mb(self, job_id: str, since_ms: int) -> dict[str, float]:
        """Return the highest use of each container and heap since `since_ms`, by parameter id."""
        rows = self._database.fetch_rows(
            "SELECT key, max(value) FROM applications, json_each(peak_memory_mb) "
            "WHERE job_id = ? AND finish_ms >= ? AND json_valid(peak_memory_mb) GROUP BY key",
            job_id,
            since_ms,
        )
        return {name: peak_mb for name, peak_mb in rows}

    def read_peak_input_bytes(self, job_id: str, since_ms: int) -> int:
        query = "SELECT max(input_bytes) FROM applications WHERE job_id = ? AND finish_ms >= ?"
        return self._database.fetch_rows(query, job_id, since_ms)[0][0] or 0

    def read_totals(self, job_id: str) -> tuple[float, float]:
        """Return the active seconds and the GB-seconds of the job's complete applications."""
        active_s, memory_gb_s = self._database.fetch_rows(
            "SELECT total(max(runtime_s - queued_s, 0)), total(memory_gb_s) FROM applications "
            "WHERE job_id = ? AND complete",
            job_id,
        )[0]
        return active_s, memory_gb_s

    def _list_trials(
        self,
        job_id: str,
        condition: str,
        *parameters: object,
        order: str = "start_ms",
        max_count: int = -1,
    ) -> list[Trial]:
        selection = (
            f"FROM trials WHERE job_id = ? AND {condition} "
            f"ORDER BY {order} DESC, rowid DESC LIMIT {max_count}"
        )
        application_rows = defaultdict(list)
        with self._database.open_transaction(writes=False) as connection:
            rows = connection.execute(f"SELECT * {selection}", (job_id, *parameters)).fetchall()
            for row in connection.execute(
                "SELECT * FROM applications WHERE job_id = ? "
                f"AND trial_id IN (SELECT id {selection}) ORDER BY submit_ms, length(id), id",
                (job_id, job_id, *parameters),
            ):
                application_rows[row["trial_id"]].append(row)
        trials = []
        for row in reversed(rows):
            try:
                trials.append(parse_trial(row, application_rows[row["id"]]))
            except PARSE_ERRORS:
                logger.warning("Ignoring the corrupt run %s of job %s", row["id"], job_id)
        return trials
