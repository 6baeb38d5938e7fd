"""Reads a cluster's finished jobs from their files on HDFS, or else from the JobHistory Server."""

import re
import time
from collections.abc import Iterator
from functools import partial

from connectors.config.reader import SiteConf
from connectors.hdfs import Hdfs
from connectors.history.mapreduce.directories import (
    get_history_directories,
    walk_history_directories,
)
from connectors.history.mapreduce.event_parser import JOB_ID
from connectors.history.mapreduce.file_names import normalize_job_id
from connectors.history.mapreduce.files import ErrorHandler, JobReference, build_lost_file_error
from connectors.history.mapreduce.server import MAX_REST_TASK_COUNT, HistoryServer
from connectors.http.errors import LoginError, NotFoundError, RefusedError
from simulator.errors import ClusterError, HistoryError, MrtuneError
from simulator.hadoop.mapreduce.records import JobRun

_JOBS_PER_SERIAL_DIRECTORY = 1000
_FIRST_RETRY_DELAY_S = 0.1
_MAX_RETRY_DELAY_S = 5


class HistoryUnavailableError(ClusterError, HistoryError):
    """Neither a job's file nor the JobHistory Server can be read. A retry may succeed."""


def list_cluster_jobs(
    site: SiteConf, on_error: ErrorHandler, since_ms: int | None
) -> Iterator[JobReference]:
    """Yield each history file, then the server's other jobs if a directory was unreadable."""
    directory_errors: list[HistoryError] = []
    hdfs_error = None
    seen_job_ids = set()
    try:
        for file in walk_history_directories(Hdfs(site), site, directory_errors.append, since_ms):
            seen_job_ids.update(JOB_ID.findall(file.path))
            yield JobReference(file.path, file.read)
    except ClusterError as error:
        hdfs_error = error
    if not (directory_errors or hdfs_error):
        return
    try:
        server = HistoryServer(site)
        listed_jobs = server.list_finished_jobs(since_ms or 0)
    except ClusterError as server_error:
        if hdfs_error:
            raise _combine_errors("the history", server_error, hdfs_error) from None
        for directory_error in directory_errors:
            on_error(directory_error)
        return
    for job in listed_jobs:
        if job.job_id not in seen_job_ids:
            yield JobReference(job.job_id, partial(server.fetch_job, job.job_id))


def fetch_job(
    site: SiteConf, job_id: str, wait_s: float = 60, max_task_count: int = MAX_REST_TASK_COUNT
) -> JobRun:
    """Return the job with this job id or application id, waiting up to `wait_s` for it to appear.

    The history file holds more and costs less. If it is unreadable, the JobHistory Server is
    used, for a job of up to `max_task_count` tasks.
    """
    job_id = normalize_job_id(job_id)
    deadline = time.monotonic() + wait_s
    delay_s = _FIRST_RETRY_DELAY_S
    while True:
        file_errors: list[MrtuneError] = []
        run = None
        try:
            run = _read_job_files(site, job_id, file_errors.append)
        except ClusterError as error:  # no WebHDFS, or no route to the DataNodes
            file_errors = [error]
        is_last_try = time.monotonic() >= deadline
        if file_errors and not run:
            try:
                return HistoryServer(site).fetch_job(job_id, max_task_count)
            except NotFoundError:
                pass
            except ClusterError as error:
                # Until the deadline, the file may still appear in the user's own directory.
                if is_last_try or isinstance(file_errors[-1], ClusterError):
                    raise _combine_errors(job_id, error, file_errors[-1]) from None
        if run and (run.conf or is_last_try):
            return run
        if is_last_try:
            raise HistoryError(
                f"{job_id} has no history in {' or '.join(get_history_directories(site))}: "
                "it is still running, was killed before it wrote one, or has been purged"
            )
        time.sleep(max(min(delay_s, deadline - time.monotonic()), 0))
        delay_s = min(delay_s * 2, _MAX_RETRY_DELAY_S)


def _read_job_files(site: SiteConf, job_id: str, on_error: ErrorHandler) -> JobRun | None:
    """Return the job from HDFS, or None. A listed file that cannot be opened goes to `on_error`."""
    _, cluster_start_ms, sequence = job_id.split("_")
    serial = int(sequence) // _JOBS_PER_SERIAL_DIRECTORY
    run = None
    for file in walk_history_directories(Hdfs(site), site, on_error, int(cluster_start_ms), serial):
        if re.search(rf"/{job_id}[-.][^/]*$", file.path):
            try:
                run = file.read()
            except NotFoundError:  # it may have moved to the done directory, which is listed next
                on_error(build_lost_file_error(file.path))
                continue
            if run.conf:
                return run
    return run


def _combine_errors(
    subject: str, server_error: ClusterError, file_error: MrtuneError
) -> MrtuneError:
    """Return one error for a `subject` that neither the server nor the files could provide."""
    error_type: type[MrtuneError] = type(server_error)
    if isinstance(server_error, RefusedError) and server_error.status in (401, 403):
        error_type = HistoryError
    elif isinstance(file_error, HistoryError):
        error_type = HistoryUnavailableError
    if isinstance(file_error, LoginError):  # the server's error says the same
        return error_type(f"cannot read {subject}: {server_error.cause}", server_error.hint)
    return error_type(
        f"cannot read {subject}: {server_error}. Reading from HDFS failed too: {file_error.cause}",
        file_error.hint,
    )
