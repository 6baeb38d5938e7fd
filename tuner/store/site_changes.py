"""Keeps the status of tuned jobs true when the cluster's site files change."""

import logging
from pathlib import Path

from connectors.config.reader import load_site_conf
from simulator.errors import MrtuneError
from tuner.store import queries
from tuner.store.connection import open_database
from tuner.store.database import Database
from tuner.store.job_repository import JobRepository
from tuner.store.properties import Property, read_property, write_property
from tuner.store.records import JobSource, JobStatus, JobSummary
from tuner.wrapper.fingerprint import compute_site_digest

logger = logging.getLogger("mrtune")


def list_tuned_jobs() -> list[JobSummary]:
    """Return the jobs whose published settings a change of the site files invalidates."""
    try:
        jobs = queries.list_jobs()
    except MrtuneError as error:
        logger.warning("Cannot list the tuned jobs: %s", error)
        return []
    return [job for job in jobs if job.source is JobSource.RUN and job.settings]


def invalidate_tuned_jobs(reason: str) -> None:
    """Withdraw all settings, unless a daemon's site files are unchanged by what `reason` says.

    An error is only logged, because a daemon also notices the change by itself.
    """
    try:
        if any(job.source is JobSource.RUN for job in queries.list_jobs()):
            database = open_database()
            if stored := read_property(database, Property.SITE):
                check_site(database, Path(stored["directory"]), reason)
            else:
                _suspend_managed_jobs(database, reason)
    except MrtuneError as error:
        logger.warning("Cannot update the status of the tuned jobs: %s", error)


def check_site(database: Database, conf_directory: Path, reason: str) -> None:
    """Withdraw all settings if the tunable values in `conf_directory` are not the stored ones."""
    digest = compute_site_digest(load_site_conf(conf_directory).values)
    site = {"directory": str(conf_directory.absolute()), "digest": digest}
    stored = read_property(database, Property.SITE)
    if stored and stored["digest"] != digest:
        _suspend_managed_jobs(database, reason)
    if stored != site:
        with database.open_transaction() as connection:
            write_property(connection, Property.SITE, site)


def _suspend_managed_jobs(database: Database, reason: str) -> None:
    """Withdraw all settings until each job's next run has been read."""
    jobs = JobRepository(database)
    text = f"Its next run is untuned, because {reason.removesuffix('.')}."
    jobs.suspend_jobs(jobs.list_job_ids(JobSource.RUN), JobStatus.LEARNING, text)
