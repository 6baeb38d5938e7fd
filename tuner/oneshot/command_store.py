"""The stored trials and the result of one exact command."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from connectors.config.reader import SiteConf
from connectors.config.writer import render_site_xml
from connectors.local.file_lock import acquire_file_lock
from connectors.local.files import write_atomically
from simulator.errors import ConfigurationError
from simulator.hadoop.mapreduce.keys import redact_settings
from simulator.hadoop.redaction import summarize_diagnostics
from tuner.oneshot.identity import compute_command_id
from tuner.store.connection import open_database
from tuner.store.database import CorruptDatabaseError, Database
from tuner.store.job_repository import JobRepository
from tuner.store.job_state import JobState
from tuner.store.properties import Property, read_property
from tuner.store.queries import list_jobs
from tuner.store.records import JobSource, JobSummary
from tuner.store.runs.run_repository import RunRepository
from tuner.store.runs.run_writer import JobIdentity, RunWriter
from tuner.tuning.engine import get_engine
from tuner.tuning.trial import Trial

logger = logging.getLogger("mrtune")


class CommandStore:
    """Real runs are expensive, so once there is one, a failed write does not end the command.

    The first such error is kept in `write_error`, to be raised after the result has been printed.
    `job_id` is `command_id` unless the command belongs to the managed job `job_name`.
    """

    def __init__(self, database: Database, command_id: str) -> None:
        self.database = database
        self.command_id = command_id
        self.job_id = command_id
        self.job_name = ""
        self.write_error: ConfigurationError | None = None
        self._runs = RunRepository(database)
        self._has_saved_trial = False
        self._stored_application_ids: set[str] = set()  # whose full records need no second write

    @property
    def is_managed(self) -> bool:
        return self.job_id != self.command_id

    def use_last_tuned_job(self) -> None:
        self.job_id = self._runs.find_command_job_id(self.command_id) or self.command_id

    def list_trials(self) -> list[Trial]:
        """Return the trials in the order of their launch, without their full records."""
        return self._runs.list_command_trials(self.job_id, self.command_id)

    def load_runs(self, trials: list[Trial]) -> list[Trial]:
        loaded = self._runs.load_readable_trials(trials)
        self._stored_application_ids.update(run.job_id for trial in loaded for run in trial.runs)
        return loaded

    def load_state(self) -> JobState:
        return JobRepository(self.database).load_state(self.job_id)

    def find_summary(self) -> JobSummary | None:
        """Return the job as `mrtune jobs` lists it, or None if it could not be stored."""
        with self.defer_errors():
            return next((job for job in list_jobs() if job.id == self.job_id), None)
        return None

    def save_trial(self, trial: Trial) -> None:
        """Add `trial`, or replace the one with its id."""
        source = JobSource.RUN if self.is_managed else JobSource.TUNE
        job = JobIdentity(self.job_id, source, self.job_name, "", "")
        for run in trial.runs[:1]:
            owner = get_engine(run.engine).get_owner(run.user, run.conf)
            job = job._replace(name=self.job_name or run.name, user=owner, queue=run.queue)
        application_ids = {run.job_id for run in trial.runs}
        redacted = replace(
            trial,
            runs=() if application_ids <= self._stored_application_ids else trial.runs,
            settings=redact_settings(trial.settings),
            diagnostics=summarize_diagnostics(trial.diagnostics),
        )
        with self.defer_errors():
            RunWriter(self.database).save_command_trial(job, self.command_id, redacted)
            self._has_saved_trial = True
            self._stored_application_ids |= application_ids

    def update_state(self, update: Callable[[JobState], JobState | None]) -> None:
        with self.defer_errors():
            JobRepository(self.database).update_states(update, [self.job_id])

    def export_settings(self, settings: Mapping[str, str]) -> Path | None:
        """Write `settings` as a site file and return its path, or remove it if there are none."""
        path = self.database.path.parent / "settings" / f"{self.job_id}.xml"
        with self.defer_errors():
            try:
                if not settings:
                    path.unlink(missing_ok=True)
                    return None
                path.parent.mkdir(exist_ok=True)
                write_atomically(path, render_site_xml(settings))
                return path
            except OSError as error:
                raise ConfigurationError(f"cannot write {path}: {error.strerror}") from None
        return None

    @contextmanager
    def defer_errors(self) -> Iterator[None]:
        try:
            yield
        except ConfigurationError as error:
            if not self._has_saved_trial and not self.list_trials():
                raise
            if self.write_error is None:
                logger.warning("Continuing, although not all can be stored: %s", error)
                self.write_error = error


@contextmanager
def open_command_store(command: Sequence[str], site: SiteConf) -> Iterator[CommandStore]:
    """Yield the store of `command`, which no other process can open meanwhile."""
    database = open_database()
    salt = read_property(database, Property.SALT)
    if salt is None:
        raise CorruptDatabaseError(database.path, "its salt is missing")
    command_id = compute_command_id(command, site, bytes.fromhex(salt))
    busy_message = (
        "another mrtune is tuning this command right now. Wait for it, or stop it: "
        "two at once would distort each other's timings."
    )
    with acquire_file_lock(database.path.parent / "locks" / command_id, busy_message):
        yield CommandStore(database, command_id)
