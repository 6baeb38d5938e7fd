"""Reads finished jobs into the database, the newest first. One bad job never holds up the rest."""

import logging
import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from connectors.history.finished_application import FinishedApplication
from connectors.http.errors import NotFoundError
from connectors.local.clock import get_time_ms
from simulator.errors import ClusterError, HistoryError, MrtuneError
from simulator.hadoop.application import ApplicationRun
from simulator.hadoop.redaction import redact_secrets
from tuner.service.ingestion.assignment import (
    assign_application,
    identify_managed_job,
    read_trusted_metadata,
)
from tuner.service.limits import MAX_TASK_COUNT
from tuner.store.database import Database
from tuner.store.job_repository import JobRepository
from tuner.store.records import JobStatus
from tuner.store.runs.run_repository import RunRepository
from tuner.store.runs.run_writer import AssignedApplication, RunWriter
from tuner.store.runs.skipped_histories import SkipCause, SkippedHistory, find_unread_ids
from tuner.terminal.formatting import sanitize_text
from tuner.tuning.engine import AnyEngine
from tuner.tuning.trial import Trial
from tuner.wrapper.launch_metadata import LaunchMetadata, Origin

_MAX_ATTEMPTS = 3
_MAX_CONSECUTIVE_OUTAGES = 3
_MAX_RETRY_DELAY_S = 300
_MAX_DOUBLINGS = 20
_BATCH_SIZE = 100
_FILE_NAME = re.compile(r"(job_\d+_\d+)-[^/\s]+\.jhist")  # a Hive job's holds its query
_NOT_LETTERS = re.compile(r"[^a-zA-Z]")

logger = logging.getLogger("mrtune")


class _TooLargeError(HistoryError):
    """The history has more tasks than the daemon reads."""


@dataclass
class _QueueEntry:
    engine: AnyEngine
    job: FinishedApplication
    attempt_count: int = 0
    retry_at_s: float = 0  # on the monotonic clock


class HistoryQueue:
    """The finished jobs that have been listed and are still to be read."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._writer = RunWriter(database)
        self._runs = RunRepository(database)
        self._jobs = JobRepository(database)
        self._entries: dict[str, _QueueEntry] = {}
        self.read_count = 0
        self.skipped_count = 0

    @property
    def backlog(self) -> int:
        return len(self._entries)

    @property
    def has_untried_entries(self) -> bool:
        return any(not entry.attempt_count for entry in self._entries.values())

    def enqueue(self, engine: AnyEngine, jobs: Iterable[FinishedApplication]) -> None:
        """Add `jobs`. A file replaces an earlier entry; the REST API, only a file that failed."""
        for job in jobs:
            entry = self._entries.setdefault(job.job_id, _QueueEntry(engine, job))
            if job.from_file or entry.attempt_count:
                entry.job = job

    def read_entries(self, retry_delay_s: float, should_continue: Callable[[], bool]) -> None:
        """Read and store entries. Raise ClusterError if several in a row fail; none is lost."""
        unread_ids = find_unread_ids(self._database, self._entries.keys())
        self._entries = {job_id: self._entries[job_id] for job_id in unread_ids}
        due = [entry for entry in self._entries.values() if entry.retry_at_s <= time.monotonic()]
        batch: list[AssignedApplication] = []
        outages: list[Exception] = []
        for entry in sorted(due, key=lambda entry: (entry.attempt_count, -entry.job.finish_ms)):
            try:
                run = _read_run(entry)
                parsed = assign_application(run)
            except Exception as error:
                self._handle_error(entry, error, retry_delay_s)
                if _is_outage(error):
                    outages.append(error)
            else:
                outages.clear()
                if self._is_own_trial(read_trusted_metadata(entry.engine, run.user, run.conf)):
                    self._skip_own_trial(entry.job)
                else:
                    batch.append(parsed)
            if len(batch) == _BATCH_SIZE:
                self._store_batch(batch)
                batch = []
            if len(outages) == _MAX_CONSECUTIVE_OUTAGES or not should_continue():
                break
        self._store_batch(batch)
        if len(outages) == _MAX_CONSECUTIVE_OUTAGES:
            raise ClusterError(_describe_error(outages[-1]))

    def _is_own_trial(self, metadata: LaunchMetadata | None) -> bool:
        """Return whether `tune` or `validate` launched it, and it is of no use to the daemon.

        The runs of a `tune --name` under another account are read, to hand its result over.
        """
        if metadata is None or metadata.origin is Origin.RUN:
            return False
        if metadata.origin is Origin.VALIDATE or not metadata.name:
            return True
        return self._runs.is_launched_here(metadata.job_id, metadata.launch)

    def _skip_own_trial(self, job: FinishedApplication) -> None:
        skipped = SkippedHistory(job.job_id, job.finish_ms, SkipCause.OWN_TRIAL, "")
        self._writer.add_skipped_history(skipped, get_time_ms())
        self._entries.pop(job.job_id, None)

    def _store_batch(self, batch: list[AssignedApplication]) -> None:
        if batch:
            self._writer.add_applications(batch, get_time_ms())
        self.read_count += len(batch)
        for run in batch:
            del self._entries[run.application.id]

    def _handle_error(self, entry: _QueueEntry, error: Exception, retry_delay_s: float) -> None:
        entry.attempt_count += 1
        doublings = min(entry.attempt_count - 1, _MAX_DOUBLINGS)
        entry.retry_at_s = time.monotonic() + min(retry_delay_s * 2**doublings, _MAX_RETRY_DELAY_S)
        if isinstance(error, _TooLargeError):
            cause = SkipCause.TOO_LARGE
        elif entry.attempt_count < _MAX_ATTEMPTS:
            return
        elif isinstance(error, ClusterError):
            cause = SkipCause.UNAVAILABLE
        else:
            cause = SkipCause.UNREADABLE
        if _is_outage(error) and entry.attempt_count > _MAX_ATTEMPTS:
            return  # it has been recorded, and stays queued
        job = entry.job
        if not isinstance(error, MrtuneError):
            error = HistoryError(f"{job.job_id}: {redact_secrets(repr(error))}")
        self._skip_history(
            entry, SkippedHistory(job.job_id, job.finish_ms, cause, _describe_error(error))
        )
        if not _is_outage(error):  # a history that has only moved is listed again
            self._entries.pop(job.job_id, None)

    def _skip_history(self, entry: _QueueEntry, skipped: SkippedHistory) -> None:
        """Record `skipped`, and withdraw the settings of the managed job that it belongs to."""
        job = entry.job
        user = job.owner or job.user
        conf = _read_conf(job)
        metadata = read_trusted_metadata(entry.engine, user, conf)
        if self._is_own_trial(metadata):
            self._skip_own_trial(job)
            return
        launch = None
        if metadata:
            owner = entry.engine.get_owner(user, conf)
            identity = identify_managed_job(metadata, job.name, owner, queue="")
            launch = (identity, Trial.from_metadata(metadata))
        elif not conf:
            reason = f"It has no settings, because a run may not have been read: {skipped.reason}"
            self._jobs.suspend_jobs(
                self._find_similar_jobs(user, job.name), JobStatus.ERROR, reason
            )
        self._writer.add_skipped_history(skipped, get_time_ms(), launch)
        self.skipped_count += 1
        logger.warning("Skipped a history: %s", skipped.reason)

    def _find_similar_jobs(self, user: str, application_name: str) -> set[str]:
        """Return the user's managed jobs with a stage of that name, which may be truncated."""
        prefix = _NOT_LETTERS.sub("", application_name)
        return {
            job_id
            for job_id, name in self._runs.list_stage_names(user)
            if _NOT_LETTERS.sub("", name).startswith(prefix)
        }


def _read_run(entry: _QueueEntry) -> ApplicationRun:
    job = entry.job
    if job.task_count > MAX_TASK_COUNT:
        raise _TooLargeError(
            f"{job.job_id} has {job.task_count:,} tasks, and the daemon reads at most "
            f"{MAX_TASK_COUNT:,}",
            f"Use `mrtune advise {job.job_id}`.",
        )
    run = job.read()
    if run.job_id != job.job_id:
        raise HistoryError(f"the history file of {job.job_id} holds {run.job_id}")
    if not run.conf:
        raise HistoryError(f"{job.job_id} has no configuration beside its history")
    # Every user can write a history, and name anyone in it.
    if entry.engine.metadata_key in run.conf and job.owner not in ("", run.user):
        raise HistoryError(f"{job.job_id} names {run.user}, but its file belongs to {job.owner}")
    return run


def _read_conf(job: FinishedApplication) -> Mapping[str, str]:
    """Return the job's configuration, or nothing if that cannot be read either."""
    try:
        return job.read_conf()
    except MrtuneError:
        return {}


def _is_outage(error: Exception) -> bool:
    return isinstance(error, ClusterError) and not isinstance(error, NotFoundError)


def _describe_error(error: Exception) -> str:
    return sanitize_text(_FILE_NAME.sub(r"\1-*.jhist", str(error)))
