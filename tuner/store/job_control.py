"""`pause`, `resume` and `reset`. A pause is an emergency stop, so it needs no usable database."""

from connectors.local.state_directory import ensure_state_directory, get_state_directory
from simulator.errors import ConfigurationError, UsageError
from tuner.store.connection import open_database
from tuner.store.publishing.location import find_publisher
from tuner.store.publishing.pauses import ALL_JOBS, Pauses, read_pauses, set_paused
from tuner.store.queries import find_job
from tuner.store.records import JobSource, JobSummary


def find_daemon_job(text: str) -> JobSummary:
    job = find_job(text)
    if job.source is JobSource.TUNE or job.is_skipped_history:
        raise UsageError(f"{job.id} is not a job that the daemon tunes")
    return job


def pause_jobs(job_id: str) -> None:
    """Withdraw the settings of `job_id` or ALL_JOBS, and keep the daemon from publishing any."""
    try:
        set_paused(ensure_state_directory(), job_id, paused=True)
    except ConfigurationError as error:
        if not get_state_directory().is_dir() or not _withdraw_settings(job_id):
            raise
        raise ConfigurationError(
            error.cause,
            "The published settings are withdrawn, but the pause is not recorded. Stop the daemon, "
            "or it may publish them again.",
        ) from None
    _withdraw_settings(job_id)


def resume_jobs(job_id: str) -> Pauses:
    """End the pause of `job_id` or ALL_JOBS, and return the pauses that remain."""
    from tuner.store.job_repository import JobRepository  # loads numpy

    database = open_database()
    state_directory = database.path.parent
    jobs = JobRepository(database)
    if job_id in read_pauses(state_directory).job_ids:
        jobs.release_trial_slots(job_id)
        set_paused(state_directory, job_id, paused=False)
    # Also without a pause, since an earlier `resume` may have failed at this step.
    if publisher := find_publisher(state_directory):
        publisher.create_directory()
        jobs.publish_all(publisher)
    return read_pauses(state_directory)


def reset_job(job_id: str) -> None:
    from tuner.store.job_repository import JobRepository

    JobRepository(open_database()).reset_job(job_id)


def _withdraw_settings(job_id: str) -> bool:
    """Return False if the state directory has no published directory of its own."""
    publisher = find_publisher(get_state_directory())
    if publisher is None:
        return False
    if job_id == ALL_JOBS:
        publisher.withdraw_all()
    else:
        publisher.withdraw(job_id)
    return True
