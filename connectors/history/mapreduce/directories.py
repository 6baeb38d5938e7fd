"""Finds and reads history files in the JobHistory Server's directories on HDFS."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import NamedTuple

from connectors.config.reader import SiteConf
from connectors.hdfs import FileStatus, Hdfs
from connectors.history.mapreduce.file_names import (
    HISTORY_SUFFIXES,
    get_conf_file_names,
    redact_file_names,
)
from connectors.history.mapreduce.files import parse_conf, parse_history
from connectors.history.mapreduce.job_conf import JobConf, attach_conf
from connectors.history.mapreduce.limits import COMMAND_LIMITS, ReadLimits
from connectors.http.client import get_user_name
from connectors.http.errors import NotFoundError, RefusedError
from simulator.errors import ClusterError, HistoryError
from simulator.hadoop.mapreduce.records import JobRun
from simulator.units import DAY_MS

_DATE_DIRECTORY = re.compile(r"/(?P<date>\d{4}/\d\d/\d\d)(?:/(?P<serial>\d{6}))?$")
_MAX_DIRECTORY_DEPTH = 100


class UnreadableDirectoryError(HistoryError):
    """The history directory at `path` is missing, or permission to list it is denied."""

    def __init__(self, path: str, cause: str, hint: str = "") -> None:
        super().__init__(cause, hint)
        self.path = path


DirectoryErrorHandler = Callable[[UnreadableDirectoryError], None]


class HistoryFile(NamedTuple):
    """A history file on HDFS. Reading it raises NotFoundError if it has moved or been purged."""

    hdfs: Hdfs
    status: FileStatus

    @property
    def path(self) -> str:
        return self.status.path

    def read(self, limits: ReadLimits = COMMAND_LIMITS) -> JobRun:
        """Return the job, with its configuration if there is one."""
        with _redact_cluster_errors(), self.hdfs.open(self.path) as stream:
            run = parse_history(stream, f"hdfs://{self.path}", limits)
        return attach_conf(run, self.read_conf(run.job_id))

    def read_conf(self, job_id: str) -> JobConf:
        """Return the configuration of `job_id` beside this file, or an empty one."""
        for file_name in get_conf_file_names(job_id):
            conf_path = f"{self.path.rpartition('/')[0]}/{file_name}"
            try:
                with self.hdfs.open(conf_path) as stream:
                    return parse_conf(stream, f"hdfs://{conf_path}")
            except NotFoundError:
                continue
        with _redact_cluster_errors():
            self.hdfs.list(self.path)  # raises if both files have moved to the done directory
        return JobConf({}, {})


def get_history_directories(site: SiteConf) -> tuple[str, str]:
    """Return the intermediate and the done directory. In this order, no moving file is missed."""
    return (
        site.get("mapreduce.jobhistory.intermediate-done-dir"),
        site.get("mapreduce.jobhistory.done-dir"),
    )


def walk_history_directories(
    hdfs: Hdfs,
    site: SiteConf,
    on_error: DirectoryErrorHandler,
    since_ms: int | None,
    serial: int | None = None,
) -> Iterator[HistoryFile]:
    """Yield the files of both history directories, as `walk_histories` does."""
    intermediate_directory, done_directory = get_history_directories(site)
    yield from walk_histories(hdfs, intermediate_directory, on_error, since_ms, serial)
    # The server creates this directory when it starts, but clients' site files often omit the key.
    missing_error = UnreadableDirectoryError(
        done_directory,
        f"{done_directory} does not exist",
        "Set mapreduce.jobhistory.done-dir to the JobHistory Server's value",
    )
    yield from walk_histories(hdfs, done_directory, on_error, since_ms, serial, missing_error)


def walk_histories(
    hdfs: Hdfs,
    directory: str,
    on_error: DirectoryErrorHandler,
    since_ms: int | None,
    serial: int | None = None,
    missing_error: UnreadableDirectoryError | None = None,
) -> Iterator[HistoryFile]:
    """Yield the history files under `directory`, newest first.

    Subdirectories of the form YYYY/MM/DD/SERIAL are skipped if they are older than `since_ms` or
    differ from `serial`. `on_error` gets each denied listing, and `missing_error` if `directory`
    does not exist.
    """
    if directory.count("/") > _MAX_DIRECTORY_DEPTH:
        raise ClusterError(f"the NameNode lists directories over {_MAX_DIRECTORY_DEPTH} deep")
    try:
        entries = hdfs.list(directory)
    except NotFoundError:  # purged meanwhile, or no job has finished yet
        if missing_error:
            on_error(missing_error)
        return
    except RefusedError as error:
        path = hdfs.resolve_path(directory)
        on_error(UnreadableDirectoryError(path, f"hdfs://{path}: {error}"))
        return
    # The user's own directory comes first: it is the most likely to be readable and to be needed.
    user = get_user_name()
    for entry in sorted(reversed(entries), key=lambda entry: entry.name != user):
        if entry.is_directory and _may_contain_jobs(entry, since_ms, serial):
            yield from walk_histories(hdfs, entry.path, on_error, since_ms, serial)
        elif not entry.is_directory and entry.name.endswith(HISTORY_SUFFIXES):
            yield HistoryFile(hdfs, entry)


@contextmanager
def _redact_cluster_errors() -> Iterator[None]:
    """Remove secrets from the job names in the paths that a ClusterError quotes."""
    try:
        yield
    except ClusterError as error:
        error.cause = redact_file_names(error.cause)
        error.args = (error.cause,)
        raise


def _may_contain_jobs(directory: FileStatus, since_ms: int | None, serial: int | None) -> bool:
    match = _DATE_DIRECTORY.search(directory.path)
    if not match:
        return True
    if match["serial"] and serial is not None and int(match["serial"]) != serial:
        return False
    # The date is in the server's time zone, which is less than a day from UTC.
    earliest = datetime.fromtimestamp(max((since_ms or 0) - DAY_MS, 0) / 1000, UTC)
    return match["date"] >= f"{earliest:%Y/%m/%d}"
