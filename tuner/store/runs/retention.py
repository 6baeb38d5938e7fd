"""Deletes old runs, by a clock that a jump of the system's cannot move forward."""

import logging
import time

from connectors.local.clock import get_time_ms
from simulator.units import DAY_MS
from tuner.store.database import Database
from tuner.store.properties import Property, read_property, write_property
from tuner.store.publishing.pauses import read_pauses

_CATCH_UP_RATE = 2  # after downtime, the retention clock runs this much faster than real time

logger = logging.getLogger("mrtune")


class Retention:
    """The retention clock never passes the system clock, and advances only with uptime.

    So a clock that is 100 days ahead deletes nothing early, and hides no history.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._purged_until_ms: int = read_property(database, Property.PURGED_UNTIL_MS) or 0
        self._clock_ms: int = (
            read_property(database, Property.RETENTION_CLOCK_MS)
            or database.fetch_rows("SELECT max(last_ms) FROM jobs")[0][0]
            or get_time_ms()
        )
        self._clock_monotonic_s = time.monotonic()

    def get_horizon_ms(self, keep_days: int) -> int:
        """Return the time before which runs are neither kept nor read, so none is read twice."""
        return max(self._advance_clock() - keep_days * DAY_MS, self._purged_until_ms)

    def purge_expired_data(self, keep_days: int) -> None:
        """Delete what is older than the horizon, except exclusions and one-shot tunings."""
        clock_ms = self._advance_clock()
        horizon_ms = clock_ms - keep_days * DAY_MS
        pauses = read_pauses(self._database.path.parent)
        tunings = "SELECT id FROM jobs WHERE source = 'tune'"
        # A history that is dated in the future stays listed, and would be read as a new run.
        listed_end_ms = "end_ms - min(clock_offset_ms, 0)"
        expired = (
            f"FROM trials WHERE end_ms < :horizon AND {listed_end_ms} < :horizon "
            f"AND job_id NOT IN ({tunings})"
        )
        applications = (
            f"FROM applications WHERE (job_id, trial_id) IN (SELECT job_id, id {expired})"
        )
        parameters = {"horizon": horizon_ms}
        with self._database.open_transaction() as connection:
            (latest_ms,) = connection.execute(
                f"SELECT max({listed_end_ms}) {expired}", parameters
            ).fetchone()
            for statement in (
                f"DELETE FROM application_records WHERE id IN (SELECT id {applications})",
                f"DELETE {applications}",
                "DELETE FROM skipped_histories WHERE finish_ms < :horizon",
                f"DELETE FROM decisions WHERE time_ms < :horizon AND job_id NOT IN ({tunings})",
            ):
                connection.execute(statement, parameters)
            run_count = connection.execute(f"DELETE {expired}", parameters).rowcount
            idle_jobs = connection.execute(
                "SELECT id, source FROM jobs WHERE last_ms < ? AND source != 'tune' "
                "AND id NOT IN (SELECT job_id FROM trials)",
                (horizon_ms,),
            ).fetchall()
            idle_jobs = [job for job in idle_jobs if job["id"] not in pauses.job_ids]
            connection.executemany("DELETE FROM jobs WHERE id = ?", [job[:1] for job in idle_jobs])
            purged_until_ms = max(self._purged_until_ms, (latest_ms or -1) + 1)
            write_property(connection, Property.PURGED_UNTIL_MS, purged_until_ms)
            write_property(connection, Property.RETENTION_CLOCK_MS, clock_ms)
        self._purged_until_ms = purged_until_ms
        if run_count or idle_jobs:
            logger.info(
                "Deleted %d runs and %d jobs older than keep_days (%d)",
                *(run_count, len(idle_jobs), keep_days),
            )
        for job in idle_jobs:
            if job["source"] == "run":
                logger.info("%s: deleted with its settings, as it has not run since", job["id"])

    def _advance_clock(self) -> int:
        """Return the retention clock. Time that it has not needed to catch up is not saved."""
        monotonic_s = time.monotonic()
        elapsed_ms = (monotonic_s - self._clock_monotonic_s) * 1000
        self._clock_monotonic_s = monotonic_s
        self._clock_ms = round(min(get_time_ms(), self._clock_ms + _CATCH_UP_RATE * elapsed_ms))
        return self._clock_ms
