"""Reads the jobs that a user names: by file, directory, HDFS path, id, or the word `cluster`."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from connectors.config.reader import load_site_conf
from connectors.history.mapreduce.file_names import (
    HISTORY_SUFFIXES,
    normalize_job_id,
    parse_file_name,
    redact_file_names,
)
from connectors.history.mapreduce.files import (
    ErrorHandler,
    JobReference,
    build_lost_file_error,
    read_job,
)
from connectors.http.errors import NotFoundError, RefusedError
from simulator.errors import ClusterError, HistoryError
from simulator.hadoop.mapreduce.records import JobRun

CLUSTER_SOURCE = "cluster"

_JOB_OR_APPLICATION_ID = re.compile(r"(job|application)_\d+_\d+")
_WAIT_S = 1.0  # the job has finished, so this only covers its move to the done directory
_MAX_CONSECUTIVE_ERRORS = 3  # more than this is an outage, not a problem with single files

_logger = logging.getLogger(__name__)


def _log_error(error: HistoryError) -> None:
    _logger.warning("%s", error)


def is_local_source(source: str) -> bool:
    """Return whether `read_source` reads `source` from the local file system.

    `cluster` never is local. An id is local only if it names a directory with that job's history.
    """
    if source == CLUSTER_SOURCE or source.startswith("hdfs://"):
        return False
    if _JOB_OR_APPLICATION_ID.fullmatch(source):
        return any(Path(source).glob(f"**/{normalize_job_id(source)}[-.]*jhist*"))
    return True


def read_source(
    source: str, since_ms: int | None = None, on_error: ErrorHandler = _log_error
) -> Iterator[JobRun]:
    """Yield each job of `source` once.

    A source of one job raises if that job is unreadable. A source of many passes each unreadable
    job to `on_error`, and skips the jobs that finished before `since_ms`.
    """
    if is_local_source(source):
        yield from _read_local(source, since_ms, on_error)
        return
    # The HTTP client takes longer to import than a local history takes to read.
    from connectors.history.mapreduce import remote

    if os.path.lexists(source):
        _logger.warning("Reading %s from Hadoop. For the local path, write ./%s", source, source)
    if source == CLUSTER_SOURCE:
        references = remote.list_cluster_jobs(load_site_conf(), on_error, since_ms)
        yield from _read_each_once(references, since_ms, on_error)
    elif source.startswith("hdfs://"):
        yield from _read_hdfs(source, since_ms, on_error)
    else:
        yield remote.fetch_job(load_site_conf(), source, _WAIT_S)


def _read_local(source: str, since_ms: int | None, on_error: ErrorHandler) -> Iterator[JobRun]:
    if os.path.isdir(source):
        yield from _read_each_once(_list_local_files(source, on_error), since_ms, on_error)
    elif os.path.lexists(source):
        yield read_job(Path(source))
    else:
        raise HistoryError(
            f"{source}: no such file or directory",
            "A source may also be a job id, an hdfs:// path or the word `cluster`",
        )


def _read_hdfs(source: str, since_ms: int | None, on_error: ErrorHandler) -> Iterator[JobRun]:
    from connectors.hdfs import Hdfs
    from connectors.history.mapreduce.directories import HistoryFile, walk_histories

    hdfs = Hdfs(load_site_conf())
    path = hdfs.resolve_path(source)
    try:
        entries = hdfs.list(path)
        if [entry.path for entry in entries] == [path]:
            yield HistoryFile(hdfs, entries[0]).read()
            return
    except NotFoundError:
        raise HistoryError(f"{source}: no such file or directory") from None
    files = list(walk_histories(hdfs, path, on_error, since_ms))
    if not files and since_ms is None:
        raise HistoryError(f"{source} holds no job history (*.jhist)")
    references = (JobReference(file.path, file.read) for file in files)
    yield from _read_each_once(references, since_ms, on_error)


def _list_local_files(root: str, on_error: ErrorHandler) -> list[JobReference]:
    def report_os_error(error: OSError) -> None:
        on_error(HistoryError(f"{error.filename}: {error.strerror}"))

    paths = sorted(
        Path(directory, name)
        for directory, _, names in os.walk(root, onerror=report_os_error)
        for name in names
        if name.endswith(HISTORY_SUFFIXES) and not name.startswith(".")  # macOS adds ._NAME
    )
    if not paths:
        raise HistoryError(f"{root} holds no job history (*.jhist)")
    return [JobReference(str(path), partial(read_job, path)) for path in paths]


def _read_each_once(
    references: Iterable[JobReference], since_ms: int | None, on_error: ErrorHandler
) -> Iterator[JobRun]:
    since_ms = since_ms or 0
    seen_job_ids: set[str] = set()
    missing_locations: dict[str, str] = {}  # by job id
    consecutive_error_count = 0
    for location, read in references:
        fields = parse_file_name(location)
        # Only a name in Hadoop's full form is trusted to describe the file's content.
        is_skipped = (
            fields
            and fields.finish_ms
            and (fields.job_id in seen_job_ids or fields.finish_ms < since_ms)
        )
        if is_skipped:
            continue
        try:
            run = read()
        except NotFoundError:  # it may have moved to the done directory, which is listed later
            missing_locations[fields.job_id if fields else location] = location
            continue
        except HistoryError as error:
            on_error(error)
            continue
        except ClusterError as error:
            if not isinstance(error, RefusedError):
                consecutive_error_count += 1
            if consecutive_error_count > _MAX_CONSECUTIVE_ERRORS:
                raise
            prefix = f"hdfs://{location}: " if "/" in location else ""
            on_error(HistoryError(redact_file_names(prefix + error.cause), error.hint))
            continue
        consecutive_error_count = 0
        if run.job_id not in seen_job_ids and (run.finish_ms or run.submit_ms) >= since_ms:
            seen_job_ids.add(run.job_id)
            yield run
    for job_id, location in missing_locations.items():
        if job_id not in seen_job_ids:
            on_error(build_lost_file_error(location))
