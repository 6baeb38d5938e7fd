"""The jobs and the decisions on them. The published directory follows each change."""

import json
import logging
import sqlite3
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from connectors.local.clock import get_time_ms
from simulator.hadoop.failures import Failure, FailureCause, Role
from tuner.store.database import Database
from tuner.store.job_state import JobState
from tuner.store.publishing.location import find_publisher
from tuner.store.publishing.pauses import ALL_JOBS, read_pauses
from tuner.store.publishing.publisher import SettingsPublisher
from tuner.store.queries import CORRUPT_JOB_REASON, PARSE_ERRORS
from tuner.store.records import JobSource, JobStatus
from tuner.tuning.policy import FailedChanges
from tuner.wrapper.proposal import SettingsProposal

_REJECTION = Failure(Role.AM, FailureCause.UNKNOWN)  # for which every change is a suspect

logger = logging.getLogger("mrtune")


class PendingJob(NamedTuple):
    """A job that needs a decision."""

    id: str
    user: str
    queue: str
    source: JobSource
    pending_changes: int
    state: JobState


class TrialReview(NamedTuple):
    """A decision's note on one trial, and its savings against an untuned run of its input."""

    note: str = ""
    saved_s: float = 0
    saved_gb_s: float = 0


@dataclass(frozen=True)
class Decision:
    """A job's new state, and what the decision has found out about its trials."""

    state: JobState
    reviews: Mapping[str, TrialReview] = field(default_factory=dict)  # by trial id
    ended_trial_ids: Collection[str] = ()  # were RUNNING, and will get no further application
    evicted_trial_ids: Collection[str] = ()  # their full records are no longer needed
    exclusions: Sequence[FailedChanges] = ()


class JobRepository:
    """A file is written before the commit, and is not rolled back. `publish_all` reconciles it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._state_directory = database.path.parent

    def load_state(self, job_id: str) -> JobState:
        rows = self._database.fetch_rows("SELECT outcome, details FROM jobs WHERE id = ?", job_id)
        return _parse_state(rows[0]) if rows else JobState()

    def load_exclusions(self, job_id: str) -> list[FailedChanges]:
        query = "SELECT * FROM exclusions WHERE job_id = ? ORDER BY rowid"
        exclusions = []
        for row in self._database.fetch_rows(query, job_id):
            try:
                failure = Failure(Role(row["role"]), FailureCause(row["cause"]))
                exclusions.append(FailedChanges(json.loads(row["changes"]), failure))
            except PARSE_ERRORS:
                logger.warning("Ignoring a corrupt exclusion of job %s", job_id)
        return exclusions

    def find_pending_job(
        self, source: JobSource, except_queues: Collection[str] = ()
    ) -> PendingJob | None:
        """Return the most recently run job of `source` that needs a decision."""
        condition = (
            "pending_changes > 0 AND source = ? AND queue NOT IN (SELECT value FROM json_each(?)) "
            "ORDER BY last_ms DESC LIMIT 1"
        )
        return self._find_job(condition, source, json.dumps(list(except_queues)))

    def load_pending_job(self, job_id: str) -> PendingJob | None:
        return self._find_job("id = ? AND pending_changes > 0", job_id)

    def count_pending_trials(self, now_ms: int, except_job_id: str = "") -> int:
        """Return how many jobs hold a slot under max_trials. A paused job holds none."""
        rows = self._database.fetch_rows(
            "SELECT id FROM jobs WHERE trial_expires_ms > ? AND id != ?", now_ms, except_job_id
        )
        pauses = read_pauses(self._state_directory)
        return sum(not pauses.covers(row["id"]) for row in rows)

    def wake_waiting_jobs(self, free_slot_count: int) -> None:
        """Request decisions for as many waiting jobs as there are free slots, oldest first."""
        rows = self._database.fetch_rows("SELECT id FROM jobs WHERE is_waiting ORDER BY last_ms")
        pauses = read_pauses(self._state_directory)
        job_ids = [row["id"] for row in rows if not pauses.covers(row["id"])]
        self.request_decisions(job_ids[: max(free_slot_count, 0)])

    def request_decisions(self, job_ids: Collection[str]) -> None:
        if job_ids:
            with self._database.open_transaction() as connection:
                for job_id in job_ids:
                    request_decision(connection, job_id)

    def save_decision(self, job: PendingJob, decision: Decision) -> bool:
        """Store and publish `decision`. Return False if the job has changed since it was loaded."""
        with self._database.open_transaction() as connection:
            is_unchanged = connection.execute(
                "UPDATE jobs SET pending_changes = 0 WHERE id = ? AND pending_changes = ?",
                (job.id, job.pending_changes),
            ).rowcount
            if not is_unchanged:
                return False
            _save_trial_changes(connection, job.id, decision)
            save_exclusions(connection, job.id, decision.exclusions)
            self._save_and_publish(connection, job.id, job.source, decision.state)
        return True

    def update_states(
        self,
        update: Callable[[JobState], JobState | None],
        job_ids: Collection[str],
        needs_decision: bool = False,
    ) -> None:
        """Replace the state of each job by `update(state)`, unless that returns None.

        A decision that is being made for such a job is discarded and made again.
        """
        with self._database.open_transaction() as connection:
            for job_id in job_ids:
                row = connection.execute("SELECT * FROM jobs WHERE id = ?", (job_id,)).fetchone()
                if row and (state := update(_parse_state(row))):
                    self._save_and_publish(connection, job_id, JobSource(row["source"]), state)
                    if needs_decision or row["pending_changes"]:
                        request_decision(connection, job_id)

    def suspend_jobs(self, job_ids: Collection[str], status: JobStatus, reason: str) -> None:
        """Withdraw the settings of those jobs that have any, until their next run has been read."""

        def suspend(state: JobState) -> JobState | None:
            if not (state.best.changes or state.trial.changes):
                return None
            state.suspended_ms = get_time_ms()
            return state.clear_settings().set_status(status, reason, status is JobStatus.ERROR)

        self.update_states(suspend, job_ids)

    def reset_job(self, job_id: str) -> None:
        """Forget the job's settings, exclusions and earlier runs."""
        with self._database.open_transaction() as connection:
            connection.execute("DELETE FROM exclusions WHERE job_id = ?", (job_id,))
            self._restart_job(connection, job_id, "it was reset")

    def reject_settings(self, job_id: str, reason: str) -> None:
        """Exclude the job's best changes until `reset`, and forget its earlier runs.

        `reason` is a clause.
        """
        rejected = FailedChanges(self.load_state(job_id).best.changes, _REJECTION)
        with self._database.open_transaction() as connection:
            save_exclusions(connection, job_id, [rejected])
            self._restart_job(connection, job_id, reason)

    def list_job_ids(self, *sources: JobSource) -> list[str]:
        rows = self._database.fetch_rows("SELECT id, source FROM jobs")
        return [row["id"] for row in rows if row["source"] in sources]

    def publish_all(self, publisher: SettingsPublisher) -> None:
        """Make the directory of `publisher` match the database."""
        query = "SELECT id, outcome, details FROM jobs WHERE source = ?"
        with self._database.open_transaction() as connection:  # keeps out other writers
            rows = connection.execute(query, (JobSource.RUN,)).fetchall()
            publisher.withdraw_all(keep={row["id"] for row in rows})
            for row in rows:
                publisher.publish(row["id"], _parse_state(row))

    def release_trial_slots(self, job_id: str) -> None:
        """Have the pending trials of the paused `job_id` or ALL_JOBS planned again.

        Other jobs may have taken their slots under max_trials during the pause.
        """

        def drop_trial(state: JobState) -> JobState | None:
            if not state.trial.changes:
                return None
            state.trial = SettingsProposal()
            return state.set_status(JobStatus.WAITING, "Its trial waits for the daemon.")

        job_ids = self.list_job_ids(JobSource.RUN) if job_id == ALL_JOBS else [job_id]
        self.update_states(drop_trial, job_ids, needs_decision=True)

    def _restart_job(self, connection: sqlite3.Connection, job_id: str, reason: str) -> None:
        source, last_start_ms = connection.execute(
            "SELECT source, (SELECT coalesce(max(start_ms), 0) FROM trials WHERE job_id = ?1) "
            "FROM jobs WHERE id = ?1",
            (job_id,),
        ).fetchone()
        state = JobState(since_ms=last_start_ms + 1, restart_reason=reason)
        state.set_status(JobStatus.NEW, f"It starts from scratch, because {reason}.")
        connection.execute("UPDATE jobs SET pending_changes = 0 WHERE id = ?", (job_id,))
        self._save_and_publish(connection, job_id, JobSource(source), state)

    def _find_job(self, condition: str, *parameters: str) -> PendingJob | None:
        for row in self._database.fetch_rows(f"SELECT * FROM jobs WHERE {condition}", *parameters):
            return PendingJob(
                row["id"],
                row["user"],
                row["queue"],
                JobSource(row["source"]),
                row["pending_changes"],
                _parse_state(row),
            )
        return None

    def _save_and_publish(
        self, connection: sqlite3.Connection, job_id: str, source: JobSource, state: JobState
    ) -> None:
        query = "SELECT total(saved_s), total(saved_gb_s) FROM trials WHERE job_id = ?"
        saved_s, saved_gb_s = connection.execute(query, (job_id,)).fetchone()
        state.saved_s = round(saved_s, 1)
        state.saved_gb_s = round(saved_gb_s, 1)
        state.to_json()  # raises for a state that cannot be stored, before it is published
        if source is JobSource.RUN and (publisher := find_publisher(self._state_directory)):
            publisher.create_directory()
            publisher.publish(job_id, state)
        save_state(connection, job_id, state)
        if source is not JobSource.HISTORY:
            _log_decision(connection, job_id, state)


def request_decision(connection: sqlite3.Connection, job_id: str) -> None:
    query = "UPDATE jobs SET pending_changes = pending_changes + 1 WHERE id = ?"
    connection.execute(query, (job_id,))


def save_state(connection: sqlite3.Connection, job_id: str, state: JobState) -> None:
    connection.execute(
        "UPDATE jobs SET is_waiting = ?, trial_expires_ms = ?, outcome = ?, details = ? "
        "WHERE id = ?",
        (
            state.status is JobStatus.WAITING,
            state.trial_expires_ms if state.trial.changes else 0,
            *state.to_json(),
            job_id,
        ),
    )


def save_exclusions(
    connection: sqlite3.Connection, job_id: str, exclusions: Sequence[FailedChanges]
) -> None:
    connection.executemany(
        "INSERT OR IGNORE INTO exclusions VALUES (?, ?, ?, ?)",
        [
            (job_id, json.dumps(changes, sort_keys=True), *failure)
            for changes, failure in exclusions
        ],
    )


def _parse_state(row: sqlite3.Row) -> JobState:
    """Return the row's state. A corrupt one has no settings, so it affects only its own job."""
    try:
        return JobState.from_json(row["outcome"], row["details"])
    except PARSE_ERRORS:
        return JobState().set_status(JobStatus.ERROR, CORRUPT_JOB_REASON, needs_attention=True)


def _log_decision(connection: sqlite3.Connection, job_id: str, state: JobState) -> None:
    entry = (state.status, state.reason, json.dumps(state.settings))
    latest = connection.execute(
        "SELECT status, reason, settings FROM decisions WHERE job_id = ? ORDER BY rowid DESC",
        (job_id,),
    ).fetchone()
    if latest is None or tuple(latest) != entry:
        now_ms = get_time_ms()
        connection.execute("INSERT INTO decisions VALUES (?, ?, ?, ?, ?)", (job_id, now_ms, *entry))
        logger.info("%s: %s. %s", job_id, state.status, state.reason)


def _save_trial_changes(connection: sqlite3.Connection, job_id: str, decision: Decision) -> None:
    for trial_id in decision.ended_trial_ids:
        connection.execute(
            "UPDATE trials SET state = 'SUCCEEDED' WHERE job_id = ? AND id = ?", (job_id, trial_id)
        )
        connection.execute(
            "UPDATE jobs SET run_count = run_count + (origin = 'run'), "
            "last_ms = max(last_ms, end_ms) "
            "FROM trials WHERE jobs.id = ?1 AND trials.job_id = ?1 AND trials.id = ?2",
            (job_id, trial_id),
        )
    connection.executemany(
        "UPDATE trials SET needs_review = 0, note = ?, saved_s = ?, saved_gb_s = ? "
        "WHERE job_id = ? AND id = ?",
        [(*review, job_id, trial_id) for trial_id, review in decision.reviews.items()],
    )
    for trial_id in decision.evicted_trial_ids:
        # `tune` resumes from the trials that it launched here, so those stay.
        is_evicted = connection.execute(
            "UPDATE trials SET is_retained = 0 WHERE job_id = ? AND id = ? AND command_id IS NULL",
            (job_id, trial_id),
        ).rowcount
        if is_evicted:
            connection.execute(
                "DELETE FROM application_records WHERE id IN "
                "(SELECT id FROM applications WHERE job_id = ? AND trial_id = ?)",
                (job_id, trial_id),
            )
